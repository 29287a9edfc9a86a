"""A pooler's objects and its pods' configuration, with nothing that is secret or made at random."""

import msgspec

from poolwarden.api.base import Json
from poolwarden.cli.offline.documents import dump
from poolwarden.cli.terminal import printable
from poolwarden.contract.bundle import Bundle
from poolwarden.plan.wanted import Wanted

_OF_A_USER = (
    *("name", "kind", "pool_mode", "allowed_databases", "max_pool_size", "max_server_connections"),
    *("query_timeout", "idle_transaction_timeout"),
)
_OF_AN_ALIAS = ("max_pool_size", "min_pool_size", "max_server_connections", "max_lag", "falls_back")


def _plain(value: object) -> object:
    return msgspec.json.decode(msgspec.json.encode(value))


def _masked(manifest: Json) -> Json:
    # The owner's uid does not exist yet.
    metadata = {key: value for key, value in manifest["metadata"].items() if key != "ownerReferences"}
    data = {"data": dict.fromkeys(manifest["data"], "(masked)")} if "data" in manifest else {}
    return manifest | {"metadata": metadata} | data


def _configuration(bundle: Bundle) -> Json:
    options = bundle.pooling
    return {
        "server": str(bundle.primary),
        "standbys": [str(server) for server in bundle.standbys],
        "sleep_after": bundle.sleep_after,
        "allowed_databases": _plain(bundle.allowed_databases),
        "log_level": bundle.log_level,
        "log_connections": bundle.logs_connections,
        "server_tls": bundle.server_tls,
        "health_database": bundle.health_database,
        "require_tls": bundle.require_tls,
        **msgspec.to_builtins(options),
        "ignore_startup_parameters": list(options.ignore_startup_parameters),
        "drain_timeout": bundle.drain_timeout,
        "users": [{name: _plain(getattr(login, name)) for name in _OF_A_USER} for login in bundle.logins],
        "aliases": [
            {
                "name": alias.name,
                "database": alias.database,
                "server": ",".join(map(str, alias.servers or [bundle.primary])),
                "pool_mode": alias.pool_mode or options.pool_mode,
                **{name: getattr(alias, name) for name in _OF_AN_ALIAS},
            }
            for alias in bundle.aliases
        ],
        "token_login": bundle.identity.token_login,
    }


def as_json(wanted: Wanted) -> Json:
    return {
        "objects": [_masked(child.manifest) for child in wanted.children if child.manifest],
        "configuration": _configuration(wanted.config.bundle),
    }


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={part!r}" for name, part in value.items() if part)
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_text(rendered: Json) -> str:
    """The configuration is a comment, so that the whole can be applied."""
    lines = ["The pods' configuration. Times are in seconds."]
    for name, value in rendered["configuration"].items():
        items = value if isinstance(value, list) else [] if value is None else [value]
        lines += [f"{name} = {_shown(item)}" for item in items]
    return dump(rendered["objects"]) + "".join(f"# {printable(line)}".rstrip() + "\n" for line in lines)
