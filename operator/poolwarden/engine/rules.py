"""What holds for one user on one database name. The user's setting comes first, then the name's, then the pooler's."""

from typing import NamedTuple

from poolwarden.contract.bundle import Alias, Login, PoolMode
from poolwarden.engine.config import Config


class Rules(NamedTuple):
    mode: PoolMode
    max_size: int
    # The field of the spec that sets max_size.
    size_field: str
    min_size: int
    query_timeout: int
    idle_transaction_timeout: int
    # These two hold over all pods.
    user_limit: int | None
    name_limit: int | None


def _first(own: int | None, general: int) -> int:
    return general if own is None else own


def rules_of(config: Config, user: str, database: str) -> Rules:
    options = config.bundle.pooling
    login = config.logins.get(user) or Login(user, b"", "")
    alias = config.aliases.get(database) or Alias(database, database)
    max_size = login.max_pool_size or alias.max_pool_size or options.max_pool_size
    where = "users[]" if login.max_pool_size else "databases[]" if alias.max_pool_size else "pooling"
    return Rules(
        mode=login.pool_mode or alias.pool_mode or options.pool_mode,
        max_size=max_size,
        size_field=f"spec.{where}.maxPoolSize",
        min_size=min(max_size, _first(alias.min_pool_size, options.min_pool_size)),
        query_timeout=_first(login.query_timeout, options.query_timeout),
        idle_transaction_timeout=_first(login.idle_transaction_timeout, options.idle_transaction_timeout),
        user_limit=user_limit(config, user),
        name_limit=alias.max_server_connections or options.max_server_connections_per_database,
    )


def user_limit(config: Config, user: str) -> int | None:
    login = config.logins.get(user)
    return (login and login.max_server_connections) or config.bundle.pooling.max_server_connections_per_user


def may_reach(config: Config, user: str, database: str | None) -> bool:
    """None stands for all of them at once, as physical replication reads them."""
    login = config.logins.get(user)
    lists = (config.bundle.allowed_databases, login.allowed_databases if login else None)
    return all(allowed is None or database in allowed for allowed in lists)
