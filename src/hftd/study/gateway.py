"""The nginx configuration through which other machines reach a coordinator.

Flower serves its unauthenticated control interface on the same port as its nodes. So it listens
on loopback alone, and nginx passes on nothing but the nodes' requests.
"""

import re
from dataclasses import dataclass

from hftd.errors import InputError
from hftd.study.flower.processes import LOOPBACK
from hftd.study.settings import host_and_port

_CONFIGURATION = """\
# Lets sites reach the coordinator, and nobody reach Flower's control interface.
# In this folder, run: nginx -p "$PWD" -c nginx.conf
daemon off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path nginx-temp;
    proxy_temp_path nginx-temp;
    fastcgi_temp_path nginx-temp;
    scgi_temp_path nginx-temp;
    uwsgi_temp_path nginx-temp;
    proxy_http_version 1.1;
    proxy_request_buffering off;
    proxy_max_temp_file_size 0;
    server {{
        listen {listen} ssl;
        ssl_certificate certificates/server.crt;
        ssl_certificate_key certificates/server.key;
        client_max_body_size 512m;
        location ~ ^/v1/fleet/([a-z-]+)$ {{ proxy_pass https://{loopback}:{port}/v1/fleet/$1; }}
        location / {{ return 403; }}
    }}
}}
"""


@dataclass(frozen=True)
class Gateway:
    host: str
    port: int
    flower_port: int

    @classmethod
    def at(cls, address: str, flower_port: int) -> "Gateway":
        host, port = host_and_port(address)
        if not re.fullmatch(r"[A-Za-z0-9.-]+", host):
            raise InputError(f"'{host}' must be a host's name or an IPv4 address.")
        if port == flower_port:
            raise InputError(
                f"nginx and Flower cannot both use port {flower_port}. Change --address or --port."
            )
        return cls(host, port, flower_port)

    def configuration(self) -> bytes:
        is_local = self.host in (LOOPBACK, "localhost")
        listen = f"{self.host}:{self.port}" if is_local else self.port
        text = _CONFIGURATION.format(listen=listen, loopback=LOOPBACK, port=self.flower_port)
        return text.encode()
