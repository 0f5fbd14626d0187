"""`keygen`: a site makes its own keys. Only the file with their public halves leaves it."""

import re
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from hftd.errors import InputError
from hftd.storage.files import PRIVATE, write_atomically
from hftd.study.flower.processes import require_flower
from hftd.study.settings import KEY_FILE, PUBLIC_KEY_FILE
from hftd.text.decoding import read_bytes, read_text
from hftd.types import PathLike

_MASK_LINE = re.compile(r"^\s*hftd-x25519-v1\b(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class PublicKeys:
    """A site's key for Flower as OpenSSH writes it, and that for its masks, if it is known."""

    node: str
    mask: str = ""

    @classmethod
    def read(cls, path: Path) -> "PublicKeys":
        """The file that `keygen` wrote, or that of `ssh-keygen`."""
        text = read_text(path)
        masks = [line.strip() for line in _MASK_LINE.findall(text)]
        if len(masks) > 1 or not all(re.fullmatch("[0-9a-f]{64}", mask) for mask in masks):
            raise InputError(f"{path} is damaged. Ask its site to send it again.")
        return cls(_MASK_LINE.sub("", text).strip(), *masks)

    def as_bytes(self) -> bytes:
        return f"{self.node}\nhftd-x25519-v1 {self.mask}\n".encode()


def keygen(folder: PathLike) -> Path:
    """Make a site's private keys, on its own machine.

    Args:
        folder: The site's folder. It is made if need be, and must not have keys yet.

    Returns:
        The file with the public keys, to send to the coordinator for `init` or `enrol`.

    Examples:
        >>> public = hftd.study.keygen("north")
        >>> public.as_posix()
        'north/site.key.pub'
    """
    require_flower()
    from hftd.protocol.masks import public_key
    from hftd.study import keys

    private = Path(folder) / KEY_FILE
    public = private.with_name(PUBLIC_KEY_FILE)
    for path in (private, path_beside(private), public):
        if path.exists():
            raise InputError(f"{path} already exists. For new keys, choose another folder.")
    secret, node = keys.new_site_key()
    write_atomically(private, secret, PRIVATE)
    for_masks = X25519PrivateKey.generate()
    pem = for_masks.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()
    )
    write_atomically(path_beside(private), pem, PRIVATE)
    write_atomically(public, PublicKeys(node, public_key(for_masks)).as_bytes())
    return public


def path_beside(site_key: Path) -> Path:
    return site_key.with_name(f"{site_key.name}.mask")


def own_key(site_key: Path) -> X25519PrivateKey:
    """Return the site's private key for masks."""
    path = path_beside(site_key)
    try:
        key = formats.load_pem_private_key(read_bytes(path), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, X25519PrivateKey):
        raise InputError(f"{path} is not a private X25519 key. Restore it from a copy.")
    return key
