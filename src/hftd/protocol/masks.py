"""Pairwise masks, after Bonawitz et al. (2017). They cancel in the total of a whole roster.

Each pair of sites derives a stream from its X25519 secret. One adds it, and the other subtracts
it. There is no recovery from a dropout: without one site, the others' total stays masked.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import Field

from hftd.protocol.fixed_point import LIMB, Integers, by_columns
from hftd.types import Ints

KEY_BYTES = 32
FINGERPRINT_GROUPS = 8

# A key or a nonce, in hexadecimal.
Token = Annotated[str, Field(pattern=f"^[0-9a-f]{{{2 * KEY_BYTES}}}$")]


@dataclass(frozen=True)
class Peer:
    """A site's public key, and a nonce that it draws anew whenever the coordinator starts.

    The first site by name also has the `common_secret`, sealed for each of the others.
    """

    key: Token
    nonce: Token
    sealed: dict[str, Token] = field(default_factory=dict)


def public_key(private: X25519PrivateKey) -> str:
    return private.public_key().public_bytes_raw().hex()


def fingerprint(keys: Mapping[str, str]) -> str:
    """Return 128 bits of the sites' names and keys, to be read out on the telephone."""
    digits = hashlib.sha256(json.dumps(sorted(keys.items())).encode()).hexdigest()
    return "-".join(digits[4 * group : 4 * group + 4] for group in range(FINGERPRINT_GROUPS))


def sealed_for_peers(
    name: str, private: X25519PrivateKey, nonce: str, keys: Mapping[str, str]
) -> dict[str, str]:
    """Return the `common_secret` for each other site, if this site is the one that makes it."""
    if name != min(keys):
        return {}
    secret = _drawn_secret(private, nonce)
    return {
        peer: _stream(private, key, _sealing(nonce)).update(secret).hex()
        for peer, key in keys.items()
        if peer != name
    }


def common_secret(name: str, private: X25519PrivateKey, roster: Mapping[str, Peer]) -> bytes:
    """Return what all sites of the roster know, and the coordinator does not."""
    maker = roster[min(roster)]
    if name == min(roster):
        return _drawn_secret(private, maker.nonce)
    sealed = bytes.fromhex(maker.sealed[name])
    return _stream(private, maker.key, _sealing(maker.nonce)).update(sealed)


def _drawn_secret(private: X25519PrivateKey, nonce: str) -> bytes:
    context = f"hftd secret {nonce}".encode()
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=context).derive(private.private_bytes_raw())


def _sealing(nonce: str) -> bytes:
    return f"hftd seal {nonce}".encode()


def masked(
    arrays: Sequence[Integers],
    name: str,
    private: X25519PrivateKey,
    roster: Mapping[str, Peer],
    occasion: Sequence[str | int],
) -> list[Integers]:
    """The arrays of the site with this `name`, each under its masks.

    The masks cancel only if all sites have the same `roster` and `occasion`. A site must never
    mask other numbers for the same two.
    """
    peers = sorted((peer, key.key, key.nonce) for peer, key in roster.items())
    context = hashlib.sha256(json.dumps(["hftd masks", peers, occasion]).encode()).digest()
    streams = [
        (np.add if name < peer else np.subtract, _stream(private, key, context))
        for peer, key, _ in peers
        if peer != name
    ]

    def under_masks(integers: Integers) -> Integers:
        def signed_limbs(some: slice) -> Ints:
            limbs = integers[:, some].astype(np.int64)
            zeros = bytes(limbs.size * LIMB.itemsize)
            for operation, stream in streams:
                mask = np.frombuffer(stream.update(zeros), LIMB).reshape(limbs.shape)
                operation(limbs, mask, out=limbs)
            return limbs

        return by_columns(integers.shape, signed_limbs)

    return [under_masks(integers) for integers in arrays]


def _stream(private: X25519PrivateKey, peer_key: str, context: bytes) -> CipherContext:
    secret = private.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(peer_key)))
    key = HKDF(SHA256(), KEY_BYTES, salt=None, info=context).derive(secret)
    # Each key makes one stream, so ChaCha20's own nonce need not vary.
    return Cipher(algorithms.ChaCha20(key, bytes(16)), mode=None).encryptor()
