"""Where an API server is, and how to be known to it."""

import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from yarl import URL

Headers = Sequence[tuple[str, str]]


class Unusable(OSError):
    """A setting or a credential that cannot work. The message never quotes a credential."""


@dataclass(frozen=True)
class Credential:
    tls: ssl.SSLContext
    authorization: str = field(default="", repr=False)


class Login(Protocol):
    def credential(self) -> Credential: ...

    def replace(self, refused: Credential) -> bool:
        """Takes note that the server has refused a credential, and says whether the next may differ."""


@dataclass(frozen=True)
class Access:
    server: str
    login: Login
    headers: Headers = ()
    proxy: URL | None = field(default=None, repr=False)
    proxy_tls: ssl.SSLContext | None = None


@dataclass(frozen=True)
class FixedLogin:
    fixed: Credential

    def credential(self) -> Credential:
        return self.fixed

    def replace(self, refused: Credential) -> bool:
        return False


@dataclass(frozen=True)
class TokenFileLogin:
    """Reads the file for each request, because whoever wrote it also rotates it."""

    tls: ssl.SSLContext
    path: Path

    def token(self) -> str:
        return read(self.path, "the token").decode(errors="replace").strip()

    def credential(self) -> Credential:
        return Credential(self.tls, bearer(self.token(), str(self.path)))

    def replace(self, refused: Credential) -> bool:
        return self.credential() != refused


def read(path: Path, what: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Unusable(f"cannot read {what} at {path}: {error.strerror}") from None


def bearer(token: str, source: str) -> str:
    if not (token and token.isascii() and token.isprintable()):
        raise Unusable(f"the token from {source} is not one line of ASCII text")
    return f"Bearer {token}"
