"""What follows from a session's id, and only in this direction.

    id ─→ token ─→ the name of its record in the store
     │      └───→ the key that encrypts the backend's reference
     └──→ private key ─→ public key, which seals the result

The backend holds the id and the browser the token. The store holds neither.
"""

import base64
import hmac
import secrets

from nacl.public import PrivateKey, PublicKey, SealedBox
from nacl.secret import SecretBox


class Keys:
    """The API key goes into every step, so servers with different keys cannot serve each other's sessions."""

    def __init__(self, api_key: str | None) -> None:
        self._api_key = (api_key or "").encode()

    def token(self, session_id: str) -> str:
        return self._derive("token", session_id).hex()

    def record_name(self, token: str) -> str:
        return self._derive("record", token).hex()

    def public_key(self, session_id: str) -> str:
        return bytes(self._private_key(session_id).public_key).hex()

    def unseal(self, sealed: str, session_id: str) -> bytes:
        return SealedBox(self._private_key(session_id)).decrypt(base64.b64decode(sealed))

    def encrypt(self, text: str, token: str) -> str:
        return SecretBox(self._derive("reference", token)).encrypt(text.encode()).hex()

    def decrypt(self, encrypted: str, token: str) -> str:
        return SecretBox(self._derive("reference", token)).decrypt(bytes.fromhex(encrypted)).decode()

    def _private_key(self, session_id: str) -> PrivateKey:
        return PrivateKey(self._derive("private key", session_id))

    def _derive(self, purpose: str, secret: str) -> bytes:
        return hmac.digest(self._api_key, f"{purpose}:{secret}".encode(), "sha256")


def new_id() -> str:
    return secrets.token_hex(24)


def seal(content: bytes, public_key: str) -> str:
    return base64.b64encode(SealedBox(PublicKey(bytes.fromhex(public_key))).encrypt(content)).decode()
