"""PostgreSQL's MD5 passwords."""

import hashlib
import re

_STORED = re.compile(rb"md5[0-9a-f]{32}")


def is_stored(secret: bytes) -> bool:
    return _STORED.fullmatch(secret) is not None


def _hash(data: bytes) -> bytes:
    return b"md5" + hashlib.md5(data).hexdigest().encode()


def answer(secret: bytes, user: bytes, salt: bytes) -> bytes:
    """The body of a PasswordMessage. `secret` is the password or its stored form."""
    stored = secret if is_stored(secret) else _hash(secret + user)
    return _hash(stored[3:] + salt) + b"\0"
