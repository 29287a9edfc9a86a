"""The settings of a [pgbouncer] section, which CloudNativePG passes on too."""

from collections.abc import Mapping

from poolwarden.cli.importers.draft import Draft, is_on

_POOLING = {
    "pool_mode": "poolMode",
    "default_pool_size": "maxPoolSize",
    "min_pool_size": "minPoolSize",
    "max_client_conn": "maxClientConnections",
    "max_prepared_statements": "maxPreparedStatements",
    "client_idle_timeout": "clientConnectionIdleTimeout",
    "server_idle_timeout": "serverConnectionIdleTimeout",
    "query_wait_timeout": "queryWaitTimeout",
    "query_timeout": "queryTimeout",
    "idle_transaction_timeout": "idleTransactionTimeout",
    "max_db_connections": "maxServerConnectionsPerDatabase",
    "max_user_connections": "maxServerConnectionsPerUser",
    "application_name_add_host": "addressInApplicationName",
    "server_lifetime": "serverLifetime",
    "ignore_startup_parameters": "ignoreStartupParameters",
}
# Where PgBouncer's defaults differ from ours.
_DEFAULTS = {"pool_mode": "session", "default_pool_size": "20", "max_client_conn": "100"}
_INSTEAD = {
    "max_user_client_connections": "set maxClientConnections on each of spec.users",
    "reserve_pool_size": "add it to maxPoolSize",
    "server_reset_query": "see sessionIsolation",
    "server_reset_query_always": "see sessionIsolation",
    "admin_users": "the console is closed; see `poolwarden top` and `pause`",
    "stats_users": "each pod serves metrics",
    "auth_query": "the function is the one that `poolwarden sql` prints",
    "auth_type": "clients log in with a password, by SCRAM unless it is stored as md5",
    "auth_hba_file": "see allowedDatabases of each user, and spec.networkPolicy",
    "client_tls_cert_file": "the operator issues one, or see spec.tls.certificateSecret",
}


_LOGGING = ("log_connections", "log_disconnections", "verbose")
# These concern PgBouncer's own process, and a pod needs none of them.
_NOT_NEEDED = (
    *(
        "listen_addr",
        "listen_backlog",
        "logfile",
        "pidfile",
        "user",
        "so_reuseport",
        "syslog",
        "client_tls_key_file",
    ),
    *("unix_socket_dir", "unix_socket_mode", "unix_socket_group", "track_extra_parameters"),
)


def carry_settings(draft: Draft, settings: Mapping[str, str]) -> None:
    draft.carry_pooling(_DEFAULTS | dict(settings), _POOLING)
    log: dict[str, object] = {"level": "debug"} if settings.get("verbose", "0") != "0" else {}
    if is_on(settings.get("log_connections", "1")) or is_on(settings.get("log_disconnections", "1")):
        log["connections"] = True
    if log:
        draft.spec["log"] = log
    others = sorted(settings.keys() - {*_POOLING, *_LOGGING, *_NOT_NEEDED})
    draft.left_out += [f"{name} ({_INSTEAD[name]})" for name in others if name in _INSTEAD]
    if unmatched := [name for name in others if name not in _INSTEAD]:
        draft.left_out.append(f"{', '.join(unmatched)} (no counterpart)")
    if "max_client_conn" not in settings:
        draft.to_do.append("Consider a higher maxClientConnections: 100 is only PgBouncer's default.")
    if "options" in draft.pooling.get("ignoreStartupParameters", ()):
        draft.to_do.append(
            "Consider not ignoring `options`: a client's statement_timeout in it is dropped silently."
        )
