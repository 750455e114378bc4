"""Encrypts messages between two processes that share no secret."""

import os
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_NONCE_BYTES = 12


class KeyPair:
    """A process's keys, never stored. They hide a message from later readers, but prove nobody."""

    def __init__(self) -> None:
        self._private = X25519PrivateKey.generate()
        self.public = self._private.public_key().public_bytes_raw()
        self._cipher = lru_cache(512)(self._agree)

    def encrypt(self, peer: bytes, message: bytes) -> bytes:
        """Encrypt a message for the process whose public key is `peer`."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher(peer).encrypt(nonce, message, None)

    def decrypt(self, peer: bytes, message: bytes) -> bytes:
        try:
            return self._cipher(peer).decrypt(message[:_NONCE_BYTES], message[_NONCE_BYTES:], None)
        except InvalidTag:
            raise ValueError("the message is for another key") from None

    def _agree(self, peer: bytes) -> ChaCha20Poly1305:
        secret = self._private.exchange(X25519PublicKey.from_public_bytes(peer))
        return ChaCha20Poly1305(HKDF(SHA256(), 32, None, b"trueward relay").derive(secret))
