"""A pooler's configuration, as the operator renders it for the pods."""

from enum import StrEnum
from typing import Literal

from poolwarden.contract.message import Message, Server
from poolwarden.contract.quotas import PRIMARY

PoolMode = Literal["transaction", "session"]
TlsMode = Literal["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]


class LoginKind(StrEnum):
    USER = "user"
    # Clients reach such a role as a ServiceAccount. Its password opens nothing on the pooler.
    IDENTITY = "identity"
    LOOKUP = "lookup"


class Login(Message, frozen=True):
    name: str
    password: bytes
    secret: str
    kind: LoginKind = LoginKind.USER
    pool_mode: PoolMode | None = None
    databases: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Login({self.name!r})"


class Alias(Message, frozen=True):
    name: str
    database: str
    server: Server | None = None
    pool_mode: PoolMode | None = None

    @property
    def quota(self) -> str:
        return str(self.server) if self.server else PRIMARY


class KeyPair(Message, frozen=True):
    certificate: str
    key: str

    def __repr__(self) -> str:
        return "KeyPair()"


class Endpoint(Message, frozen=True):
    """A server, and how it is verified."""

    server: Server
    tls: TlsMode
    ca: str | None


class PoolOptions(Message, frozen=True):
    """spec.pooling, with times in seconds."""

    pool_mode: PoolMode
    max_pool_size: int
    min_pool_size: int
    max_client_connections: int
    max_prepared_statements: int
    client_connection_idle_timeout: int
    server_connection_idle_timeout: int
    query_wait_timeout: int
    server_lifetime: int
    ignore_startup_parameters: tuple[str, ...]
    session_isolation: bool


class Identity(Message, frozen=True):
    """What port 3307 and token logins need. It does not hold the client CA's key."""

    namespace: str
    name: str
    proxy_tls: KeyPair
    client_ca: str
    # The role of each ServiceAccount. Two may share a role, and removing one must shut out only that one.
    accounts: dict[str, str]
    token_login: bool
    api_url: str | None
    api_ca: str | None


class FromSecrets(Message, frozen=True):
    """The part of a bundle that comes from users' Secrets, and stays in force when one of them goes bad.

    Every release has stored these fields under these names.
    """

    server_tls: TlsMode
    server_ca: str | None
    client_tls: KeyPair
    client_tls_ca: str
    logins: tuple[Login, ...]

    def roles(self, kind: LoginKind) -> list[str]:
        return [login.name for login in self.logins if login.kind == kind]


class Bundle(FromSecrets, frozen=True):
    """One revision of a pooler's configuration, the same for every pod."""

    revision: str
    service: str
    primary: Server
    # The primary that the spec named before. Traffic stays there, under its own TLS settings, until a switchover.
    former: Endpoint | None
    health_database: str
    require_tls: bool
    certificate_expiry: int
    aliases: tuple[Alias, ...]
    probe_password: str
    pooling: PoolOptions
    drain_timeout: int
    identity: Identity

    def endpoint(self, server: Server) -> Endpoint:
        return Endpoint(server, self.server_tls, self.server_ca)

    def primary_endpoint(self, in_use: Server) -> Endpoint:
        former = self.former
        return former if former and former.server == in_use != self.primary else self.endpoint(in_use)

    def __repr__(self) -> str:
        return f"Bundle({self.revision!r})"
