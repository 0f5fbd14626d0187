"""A site's X25519 key, for its masks. It is made at the site, and lies beside the site's own."""

from pathlib import Path

from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from hftd.errors import InputError
from hftd.storage.files import PRIVATE, write_atomically
from hftd.text.decoding import read_bytes


def path_beside(site_key: Path) -> Path:
    return site_key.with_name(f"{site_key.name}.mask")


def own_key(site_key: Path) -> X25519PrivateKey:
    """It is made if there is none yet."""
    path = path_beside(site_key)
    if not path.exists():
        pem = X25519PrivateKey.generate().private_bytes(
            formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()
        )
        write_atomically(path, pem, PRIVATE)
    try:
        key = formats.load_pem_private_key(read_bytes(path), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, X25519PrivateKey):
        raise InputError(f"{path} is not a private X25519 key. Restore it from a copy.")
    return key
