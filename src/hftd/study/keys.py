"""A study's certificates and the sites' keys."""

import datetime
import ipaddress
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from hftd.errors import InputError

VALID_DAYS = 730
HOW_TO_MAKE = "Make one with `hftd study keygen FOLDER`."


def certificates(hosts: list[str]) -> tuple[bytes, bytes, bytes]:
    """The authority's certificate, the server's, and the server's key.

    The authority's key is never stored, so nobody can sign another certificate with it.
    """
    authority = ec.generate_private_key(ec.SECP384R1())
    server = ec.generate_private_key(ec.SECP384R1())
    signing = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    extensions = [(x509.BasicConstraints(ca=True, path_length=0), True), (signing, True)]
    serving = [
        (x509.SubjectAlternativeName([_host_name(host) for host in hosts]), False),
        (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
    ]
    return (
        _certificate("hftd study", authority, authority, extensions),
        _certificate("hftd coordinator", server, authority, serving),
        _private_bytes(server, formats.PrivateFormat.PKCS8),
    )


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certificate(name: str, key: Any, authority: Any, extensions: list[Any]) -> bytes:
    def common_name(text: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    now = datetime.datetime.now(datetime.UTC)
    issuer_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key())
    builder = (
        x509.CertificateBuilder()
        .subject_name(common_name(name))
        .issuer_name(common_name("hftd study"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=VALID_DAYS))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(issuer_key, False)
    )
    for extension, critical in extensions:
        builder = builder.add_extension(extension, critical)
    return builder.sign(authority, hashes.SHA384()).public_bytes(formats.Encoding.PEM)


def _private_bytes(key: ec.EllipticCurvePrivateKey, kind: formats.PrivateFormat) -> bytes:
    return key.private_bytes(formats.Encoding.PEM, kind, formats.NoEncryption())


def new_site_key() -> tuple[bytes, str]:
    """The private key and the public one, as OpenSSH writes them."""
    key = ec.generate_private_key(ec.SECP384R1())
    public = key.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    return _private_bytes(key, formats.PrivateFormat.OpenSSH), public.decode()


def public_pem(site: str, text: str) -> bytes:
    """An OpenSSH public key in the form that Flower registers."""
    try:
        key = formats.load_ssh_public_key(text.strip().encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise InputError(f"The key of site '{site}' is not a public ECDSA key. {HOW_TO_MAKE}")
    return key.public_bytes(formats.Encoding.PEM, formats.PublicFormat.SubjectPublicKeyInfo)


def check_private_key(name: str, data: bytes) -> None:
    try:
        key = formats.load_ssh_private_key(data, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(f"{name} is not a private ECDSA key without a passphrase. {HOW_TO_MAKE}")
