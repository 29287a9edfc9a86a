"""The spec of a ConnectionPooler."""

from typing import Annotated, Literal

from pydantic import Field

from poolwarden.api.base import (
    Count,
    Flag,
    Host,
    Hosts,
    Json,
    ListedSqlName,
    Model,
    ObjectName,
    Port,
    Positive,
    Rule,
    Seconds,
    SecretKey,
    ShortSeconds,
    SqlName,
    keyed_by,
    not_both,
    one_of,
)
from poolwarden.api.database import CertificateSecret, Database
from poolwarden.api.forms import form
from poolwarden.api.selector import Selector
from poolwarden.contract.bundle import LogLevel, PoolMode

MAX_USERS = 1000
MAX_ALIASES = 500
MAX_REPLICAS = 256

Replicas = Annotated[int, Field(strict=True, ge=1, le=MAX_REPLICAS)]
Parameter = Annotated[str, form(r"[A-Za-z_][A-Za-z0-9_.]*", "the name of one parameter", longest=63)]


class LoginSecret(Model):
    name: ObjectName
    """The Secret, in this namespace."""
    username_key: SecretKey = "username"
    """The key that holds the role's name."""
    password_key: SecretKey = "password"
    """The key that holds the role's password."""


class PasswordSecret(Model):
    name: ObjectName
    """The Secret, in this namespace."""
    key: SecretKey = "password"
    """The key that holds the password or token."""


class User(Model):
    secret: LoginSecret
    """The role's name and password. The role needs no special right."""
    server_password_secret: PasswordSecret | None = None
    """What the pods give the server for this role, such as a cloud token. Clients go on using secret."""
    databases: list[ListedSqlName] = Field([], max_length=256)
    """The databases in which minPoolSize keeps this user's pools warm. To limit access, use allowedDatabases."""
    allowed_databases: list[ListedSqlName] | None = Field(None, min_length=1, max_length=256)
    """The only database names that this user may ask for. spec.allowedDatabases applies too."""
    max_pool_size: Positive | None = None
    """Overrides maxPoolSize of the pooler and of any database for this user."""
    query_timeout: ShortSeconds | None = None
    """Overrides pooling.queryTimeout for this user. 0 means never."""
    idle_transaction_timeout: ShortSeconds | None = None
    """Overrides pooling.idleTransactionTimeout for this user. 0 means never."""
    pool_mode: PoolMode | None = None
    """Overrides the pool mode of the pooler and of any alias for this user."""
    max_server_connections: Positive | None = None
    """The most server connections for this user, over all pods. Further clients wait."""
    max_client_connections: Positive | None = None
    """The most clients for this user, over all pods. Further clients are refused."""


class AuthQuery(Model):
    secret: LoginSecret
    """The role that calls the lookup function, which `poolwarden sql` prints. It cannot log in as a client."""


class Alias(Model):
    name: SqlName
    """The database name that clients ask for."""
    database: SqlName | None = None
    """The database on the server. Defaults to name."""
    host: Host | None = None
    """Another server, such as a replica. It has a budget of its own. Defaults to spec.database.host."""
    hosts: Hosts | None = None
    """In place of host: replicas to spread clients over. One that is down or lags is skipped. The primary, if it
    is among them, serves only when no other can."""
    port: Port | None = None
    """Defaults to spec.database.port."""
    max_lag: ShortSeconds = 30
    """With hosts: a standby that is further behind the primary is skipped. 0 means never."""
    fallback_to_primary: Flag = False
    """With hosts: when all of them are down or lag, clients use the primary."""
    pool_mode: PoolMode | None = None
    """Overrides the pooler's mode."""
    max_pool_size: Positive | None = None
    """Overrides pooling.maxPoolSize for this name."""
    min_pool_size: Count | None = None
    """Overrides pooling.minPoolSize for this name."""
    max_server_connections: Positive | None = None
    """The most server connections for this name, over all users and pods. Further clients wait."""

    rules = (
        not_both("host", "hosts"),
        Rule(
            "fallbackToPrimary needs hosts",
            "!self.fallbackToPrimary || has(self.hosts)",
            lambda a: not a.fallback_to_primary or a.hosts is not None,
        ),
        Rule(
            "minPoolSize must not be above maxPoolSize",
            "!has(self.minPoolSize) || !has(self.maxPoolSize) || self.minPoolSize <= self.maxPoolSize",
            lambda a: a.max_pool_size is None or (a.min_pool_size or 0) <= a.max_pool_size,
        ),
    )


class Pooling(Model):
    pool_mode: PoolMode = "transaction"
    """When a server connection returns to the pool. A connected client keeps the mode that it logged in with."""
    max_pool_size: Positive = 50
    """The most server connections for each user and database, per pod. The budget may allow fewer."""
    min_pool_size: Count = 0
    """Server connections kept open for each pool that has a client or is listed in users[].databases."""
    max_client_connections: Positive = 5000
    """The most clients per pod, over both ports. Further clients are refused."""
    max_server_connections_per_database: Positive | None = None
    """The maxServerConnections of each database name that sets none."""
    max_server_connections_per_user: Positive | None = None
    """The maxServerConnections of each user that sets none."""
    max_prepared_statements: Count = 200
    """Prepared statements kept on each server connection. Others are parsed again when they are next used."""
    client_connection_idle_timeout: Seconds = 0
    """Closes a client that is idle outside a transaction for this long. 0 means never."""
    server_connection_idle_timeout: Seconds = 600
    """Closes a server connection that is unused for this long. 0 means never."""
    query_wait_timeout: Seconds = 120
    """Fails a client that waits this long for a server connection. 0 waits for ever."""
    query_timeout: Seconds = 0
    """Cancels a statement that runs for this long. The client stays connected. 0 means never."""
    idle_transaction_timeout: Seconds = 0
    """Closes a client that is idle inside a transaction for this long, which rolls it back. 0 means never."""
    server_lifetime: Seconds = 3600
    """Replaces a server connection of this age, between transactions. 0 closes it after each use."""
    ignore_startup_parameters: list[Parameter] = Field([], max_length=64)
    """Startup parameters to drop. All others are applied."""
    address_in_application_name: Flag = False
    """Adds the client's address to the application_name that it logs in with, as "web - 10.0.3.7:51234"."""
    session_isolation: Flag = True
    """Resets a server connection when it changes hands, so that no client meets state that the pooler missed."""

    rules = (
        Rule(
            "minPoolSize must not be above maxPoolSize",
            "self.minPoolSize <= self.maxPoolSize",
            lambda p: p.min_pool_size <= p.max_pool_size,
        ),
    )


class Budget(Model):
    percent: int | None = Field(None, strict=True, ge=1, le=100)
    """The share of each server's max_connections, less its reserved slots. 80 when neither field is set."""
    connections: Positive | None = None
    """A fixed number for each server. It is lowered to what the server allows."""

    rules = (not_both("percent", "connections"),)


class Scaling(Model):
    vcpus_per_pooler: Replicas = 4
    """pods = floor(vCPUs / vcpusPerPooler)."""
    replicas: Replicas = 1
    """What `kubectl scale` and an autoscaler set. It counts only when it is above the vCPU rule and minReplicas."""
    min_replicas: Replicas = 1
    """The fewest pods."""
    max_replicas: Replicas | None = None
    """The most pods."""

    rules = (
        Rule(
            "minReplicas must not be above maxReplicas",
            "!has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",
            lambda s: s.min_replicas <= (s.max_replicas or MAX_REPLICAS),
        ),
    )


class Log(Model):
    level: LogLevel | None = None
    """How much the pods log. Defaults to the chart's log.level."""
    connections: Flag = False
    """Logs each login and disconnection, with user, database, address and identity, at any level."""


class ClientTls(Model):
    mode: Literal["require", "allow"] = "require"
    """Whether clients on 6432 must use TLS."""
    certificate_secret: CertificateSecret | None = None
    """Your own certificate for 6432, in place of the one that the operator issues. Its ca.crt is published."""
    extra_names: list[Host] = Field([], max_length=32)
    """More names or addresses for the operator's certificate, such as a load balancer's."""


class IdentityRole(Model):
    service_account: ObjectName
    """A ServiceAccount in this namespace. It also needs the verb connect on this pooler."""
    secret: LoginSecret
    """The role that it logs in as, and the password that only the pooler uses."""


class Identity(Model):
    roles: Annotated[list[IdentityRole], keyed_by("service_account")] = Field([], max_length=MAX_USERS)
    """ServiceAccounts that log in with no password."""
    token_login: Flag = False
    """Also accepts a ServiceAccount token as the password of these roles on 6432, over TLS."""


class Workload(Model):
    name: ObjectName
    """A name for messages."""
    containers: Count | None = None
    """The most containers that run at once."""
    deployment: ObjectName | None = None
    """A Deployment in this namespace. Its replicas count, or its autoscaler's maximum."""
    workers: Positive = 1
    """Processes in each container, each with a pool of its own."""
    pool_size: Positive = 5
    """SQLAlchemy's pool_size, or the size of another driver's pool."""
    max_overflow: Count = 10
    """SQLAlchemy's max_overflow. 0 for a pool of fixed size."""
    user: SqlName | None = None
    """The role that it logs in as, to check that user's maxClientConnections too."""

    rules = (one_of("containers", "deployment"),)


class Service(Model):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"
    """The Service's type."""
    extra_ports: list[Port] = Field([], max_length=8)
    """More ports of the Service that lead to the same place, such as 5432."""
    annotations: dict[str, Annotated[str, Field(max_length=4096)]] = Field({}, max_length=64)
    """Annotations of the Service, such as those for an internal load balancer."""
    load_balancer_source_ranges: list[Annotated[str, Field(max_length=49)]] = Field([], max_length=256)
    """The address ranges that a load balancer admits."""


class Services(Model):
    direct: Service = Service()
    """The Service NAME, on 6432."""
    proxy: Service = Service()
    """The Service NAME-proxy, on 3307."""


class NetworkPolicy(Model):
    clients: list[Json] = Field([{"podSelector": {}}], min_length=1, max_length=64)
    """Who may reach 6432 and 3307, as the `from` of a NetworkPolicy. By default, this namespace."""
    monitoring: list[Json] = Field([], max_length=64)
    """Who may read metrics, in the same form."""


class Spec(Model):
    database: Database
    """The PostgreSQL server."""
    users: list[User] = Field([], max_length=MAX_USERS)
    """Roles that log in with a password from a Secret."""
    user_selector: Selector | None = None
    """Every matching Secret in this namespace, with the keys username and password, is a user."""
    auth_query: AuthQuery | None = None
    """Lets any role log in, looked up in the database."""
    databases: Annotated[list[Alias], keyed_by("name")] = Field([], max_length=MAX_ALIASES)
    """Settings for one database, or another name for it. The server's own databases need no entry."""
    allowed_databases: list[SqlName] | None = Field(None, min_length=1, max_length=2 * MAX_ALIASES)
    """The only database names that clients may ask for, those of spec.databases included. By default, any."""
    pooling: Pooling = Pooling()
    """Pool options, applied per pod as in Cloud SQL."""
    budget: Budget = Budget()
    """The most connections that all pods together open to each server."""
    scaling: Scaling = Scaling()
    """How many pods run."""
    tls: ClientTls = ClientTls()
    """TLS toward clients on 6432."""
    identity: Identity = Identity()
    """Login as a ServiceAccount."""
    clients: Annotated[list[Workload], keyed_by("name")] = Field([], max_length=256)
    """The applications that connect. ClientsFit says whether they fit the client limits with one pod down."""
    log: Log = Log()
    """What the pods log."""
    drain_timeout: Seconds = 60
    """How long a transaction may run on once its pod is stopping or its user or alias is removed."""
    pod_template: Json = Field({})
    """Merged over the pod template, with the merge keys of `kubectl patch`. The container is named pooler."""
    services: Services = Services()
    """The two Services."""
    network_policy: NetworkPolicy | None = None
    """When set, a NetworkPolicy admits only these peers, the operator and the pooler's own pods."""

    rules = (
        Rule(
            "nobody could log in: set users, userSelector, authQuery or identity.roles",
            "size(self.users) > 0 || has(self.userSelector) || has(self.authQuery) || size(self.identity.roles) > 0",
            lambda s: bool(s.users or s.user_selector or s.auth_query or s.identity.roles),
        ),
    )
