"""A pooler's configuration, as the operator renders it for the pods."""

from enum import StrEnum
from typing import Literal

from poolwarden.contract.message import Message, Server
from poolwarden.contract.quotas import PRIMARY

PoolMode = Literal["transaction", "session"]
LogLevel = Literal["debug", "info", "warning", "error"]
TlsMode = Literal["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]


class LoginKind(StrEnum):
    USER = "user"
    # Clients reach such a role as a ServiceAccount. Its password opens nothing on the pooler.
    IDENTITY = "identity"
    LOOKUP = "lookup"


class Login(Message, frozen=True):
    name: str
    # What the server is given, and the Secret that it comes from.
    password: bytes
    secret: str
    kind: LoginKind = LoginKind.USER
    pool_mode: PoolMode | None = None
    databases: tuple[str, ...] = ()
    # What clients give, where that is another, and the Secret that then holds `password`.
    client_password: bytes | None = None
    server_secret: str = ""
    # None leaves each of these to the pooler.
    allowed_databases: tuple[str, ...] | None = None
    max_pool_size: int | None = None
    max_server_connections: int | None = None
    query_timeout: int | None = None
    idle_transaction_timeout: int | None = None

    def __repr__(self) -> str:
        return f"Login({self.name!r})"


class Alias(Message, frozen=True):
    name: str
    database: str
    server: Server | None = None
    pool_mode: PoolMode | None = None
    max_pool_size: int | None = None
    min_pool_size: int | None = None
    max_server_connections: int | None = None
    # The servers that its clients are spread over. `server` is then the first of them.
    replicas: tuple[Server, ...] = ()
    max_lag: int = 0
    falls_back: bool = False

    @property
    def quota(self) -> str:
        return str(self.server) if self.server else PRIMARY

    @property
    def servers(self) -> tuple[Server, ...]:
        """All but the primary."""
        return self.replicas or ((self.server,) if self.server else ())


class KeyPair(Message, frozen=True):
    certificate: str
    key: str

    def __repr__(self) -> str:
        return "KeyPair()"


class Endpoint(Message, frozen=True):
    """A server, how it is verified, and the certificate that it is shown."""

    server: Server
    tls: TlsMode
    ca: str | None
    certificate: KeyPair | None = None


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
    max_server_connections_per_database: int | None = None
    max_server_connections_per_user: int | None = None
    query_timeout: int = 0
    idle_transaction_timeout: int = 0
    address_in_application_name: bool = False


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


class FromSecrets(Message, frozen=True, kw_only=True):
    """The part of a bundle that comes from users' Secrets, and stays in force when one of them goes bad.

    Every release has stored these fields under these names.
    """

    server_tls: TlsMode
    server_ca: str | None
    client_tls: KeyPair
    client_tls_ca: str
    logins: tuple[Login, ...]
    server_certificate: KeyPair | None = None

    def roles(self, kind: LoginKind) -> list[str]:
        return [login.name for login in self.logins if login.kind == kind]


class Bundle(FromSecrets, frozen=True, kw_only=True):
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
    # The other hosts of spec.database, of which one may come to take the writes.
    standbys: tuple[Server, ...] = ()
    sleep_after: int = 0
    allowed_databases: tuple[str, ...] | None = None
    log_level: LogLevel = "info"
    logs_connections: bool = False

    @property
    def other_servers(self) -> dict[str, Server]:
        """By quota, the servers of the aliases."""
        return {str(server): server for alias in self.aliases for server in alias.servers}

    def endpoint(self, server: Server) -> Endpoint:
        return Endpoint(server, self.server_tls, self.server_ca, self.server_certificate)

    def primary_endpoint(self, in_use: Server) -> Endpoint:
        former = self.former
        return former if former and former.server == in_use != self.primary else self.endpoint(in_use)

    def __repr__(self) -> str:
        return f"Bundle({self.revision!r})"
