"""From a pgbouncer.ini, and the files that it names."""

from collections.abc import Mapping

from poolwarden.api.base import Json
from poolwarden.api.database import ServerTls
from poolwarden.api.spec import Alias, User
from poolwarden.cli.importers.access import allowed_databases, passwords_in
from poolwarden.cli.importers.draft import Draft, Overrides, number, slug
from poolwarden.cli.importers.ini import Ini, Neighbours, parse_ini
from poolwarden.cli.importers.settings import carry_settings

Entries = Mapping[str, dict[str, str]]

_PORT = 5432
_DATABASE_FIELDS = {
    "pool_mode": "poolMode",
    "pool_size": "maxPoolSize",
    "min_pool_size": "minPoolSize",
    "max_db_connections": "maxServerConnections",
}
# What the entry * sets for every database that is not listed, and PgBouncer's defaults for those that are.
_FOR_ANY_DATABASE = {
    "pool_mode": ("pool_mode", "session"),
    "pool_size": ("default_pool_size", "20"),
    "min_pool_size": ("min_pool_size", "0"),
    "max_db_connections": ("max_db_connections", "0"),
}
_USER_FIELDS = {
    "pool_mode": "poolMode",
    "pool_size": "maxPoolSize",
    "max_user_connections": "maxServerConnections",
    "max_user_client_connections": "maxClientConnections",
    "query_timeout": "queryTimeout",
    "idle_transaction_timeout": "idleTransactionTimeout",
}


def _server(entry: Mapping[str, str]) -> Json:
    """With no host for a server on PgBouncer's own machine."""
    listed = (host.strip() for host in entry.get("host", "").split(","))
    hosts = [h for h in listed if h not in ("", "localhost", "::1") and not h.startswith(("/", "@", "127."))]
    where = {"hosts": hosts} if len(hosts) > 1 else {"host": hosts[0]} if hosts else {}
    return {**where, "port": number(entry.get("port", str(_PORT)))}


def _raise_defaults(entries: Entries, settings: dict[str, str]) -> None:
    """Our defaults are those of the entry *, so each other entry must state what it had from PgBouncer's."""
    for key, (setting, default) in _FOR_ANY_DATABASE.items():
        if (value := entries.get("*", {}).pop(key, None)) is not None:
            for entry in (entry for name, entry in entries.items() if name != "*"):
                entry.setdefault(key, settings.get(setting, default))
            settings[setting] = value


def _alias(draft: Draft, name: str, entry: Mapping[str, str], primary: Json) -> Json:
    alias: Json = {"name": name} | {
        key: value for key, value in _server(entry).items() if value != primary.get(key)
    }
    alias |= {"database": entry["dbname"]} if entry.get("dbname", name) != name else {}
    if not draft.fits(Alias, alias, f"database {name}"):
        return {}
    draft.carry(Alias, alias, entry, _DATABASE_FIELDS, f"database {name}: ")
    return alias


def _databases(draft: Draft, entries: Entries) -> None:
    primary = _server(entries.get("*") or next(iter(entries.values()), {}))
    draft.database |= {key: value for key, value in primary.items() if value != _PORT}
    if "hosts" in primary:
        draft.to_do.append(
            "Check spec.database.hosts: the pods use the one that takes writes, and not each in turn."
        )
    aliases, reachable = [], []
    for name, entry in entries.items():
        if len(primary) > 1 and len(_server(entry)) == 1:
            draft.left_out.append(f"database {name} (a pod cannot reach a server on PgBouncer's own machine)")
            continue
        carried = {"host", "port", "auth_user", "user", "password"}
        if name != "*" and (alias := _alias(draft, name, entry, primary)):
            carried |= {"dbname", *_DATABASE_FIELDS}
            aliases += [alias] if len(alias) > 1 else []
            reachable.append(name)
        if "user" in entry:
            draft.left_out.append(f"database {name}: user (each client logs in to the server as itself)")
        if others := sorted(entry.keys() - carried):
            draft.left_out.append(f"database {name}: {', '.join(others)}")
    if aliases:
        draft.spec["databases"] = aliases
    if reachable and "*" not in entries:
        draft.spec["allowedDatabases"] = reachable


def _secret_names(draft: Draft, roles: list[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    taken = {
        f"{draft.name}-{ours}"
        for ours in ("pooler", "pooler-keys", "lookup", "database-ca", "database-client")
    }
    for role in roles:
        name = f"{draft.name}-{slug(role)}"
        while name in taken:
            name += f"-{len(taken)}"
        taken.add(names.setdefault(role, name))
    return names


def _users(draft: Draft, ini: Ini, passwords: Mapping[str, str], hba: str | None) -> None:
    entries = ini.entries["users"]
    on_server = {
        e["user"]: e["password"]
        for e in ini.entries["databases"].values()
        if {"user", "password"} <= e.keys()
    }
    roles = list(dict.fromkeys([*entries, *passwords]))
    allowed, users = allowed_databases(hba, roles) if hba else {}, []
    for role, secret in _secret_names(draft, roles).items():
        if allowed.get(role) == []:
            draft.left_out.append(f"user {role} (auth_hba_file lets it into no database)")
            continue
        user: Json = {"secret": {"name": secret}} | (
            {"allowedDatabases": allowed[role]} if role in allowed else {}
        )
        data = {"username": role, "password": passwords[role]} if passwords.get(role) else {}
        what = f"the username and password of {role}"
        if on_server.get(role, passwords.get(role)) != passwords.get(role):
            user["serverPasswordSecret"] = {"name": secret, "key": "server-password"}
            data |= {"server-password": on_server[role]} if data else {}
            what += ", and its password on the server as server-password"
        draft.needs_secret(secret, data, what)
        draft.carry(User, user, entries.get(role, {}), _USER_FIELDS, f"user {role}: ")
        draft.left_out += [f"user {role}: {key}" for key in entries.get(role, ()) if key not in _USER_FIELDS]
        users.append(user)
    if users:
        draft.spec["users"] = users


def _logins(draft: Draft, ini: Ini, neighbours: Neighbours) -> None:
    settings, databases = ini.settings, ini.entries["databases"]
    auth_file = settings.pop("auth_file", None)
    userlist = neighbours(auth_file) if auth_file else None
    passwords = passwords_in(userlist or "")
    hba = (
        neighbours(settings["auth_hba_file"])
        if settings.get("auth_type") == "hba" and "auth_hba_file" in settings
        else None
    )
    if hba and passwords:
        del settings["auth_hba_file"]
        draft.left_out.append("the addresses and methods of auth_hba_file (see spec.networkPolicy)")
    lookups = [settings.pop("auth_user", None), *(entry.get("auth_user") for entry in databases.values())]
    if role := next(filter(None, lookups), None):
        draft.look_up_users(f"{draft.name}-lookup")
        if password := passwords.pop(role, None):
            draft.secrets[f"{draft.name}-lookup"] = {"username": role, "password": password}
        if database := settings.pop("auth_dbname", None):
            draft.database["name"] = databases.get(database, {}).get("dbname", database)
    _users(draft, ini, passwords, hba if passwords else None)
    if (auth_file and userlist is None) or not (role or "users" in draft.spec):
        draft.select_users()


def _tls(draft: Draft, settings: dict[str, str], neighbours: Neighbours) -> None:
    mode = settings.pop("server_tls_sslmode", "prefer")
    if draft.fits(ServerTls, {"mode": mode}, "server_tls_sslmode"):
        draft.database["tls"] = {"mode": mode}
        if not mode.startswith("verify"):
            draft.to_do.append("Consider spec.database.tls.mode verify-full: the server is not verified.")
        elif authority := settings.pop("server_tls_ca_file", None):
            draft.trust("the content of server_tls_ca_file", neighbours(authority))
        if certificate := settings.pop("server_tls_cert_file", None):
            key = neighbours(settings.pop("server_tls_key_file", certificate))
            draft.show_certificate("server_tls_cert_file and its key", neighbours(certificate), key)
    toward_clients = settings.pop("client_tls_sslmode", "disable")
    if toward_clients in ("disable", "allow", "prefer"):
        draft.spec["tls"] = {"mode": "allow"}
    elif toward_clients != "require":
        draft.left_out.append(
            "client_tls_sslmode (TLS is required, but no client certificate; see spec.identity)"
        )


def from_ini(text: str, neighbours: Neighbours, overrides: Overrides) -> Draft:
    ini = parse_ini(text, neighbours)
    settings, databases = ini.settings, ini.entries["databases"]
    draft = Draft(overrides.name or slug(next((name for name in databases if name != "*"), "")), None)
    draft.left_out += [f"the %include on {place} (paste that file in its place)" for place in ini.missing]
    _raise_defaults(databases, settings)
    _databases(draft, databases)
    _logins(draft, ini, neighbours)
    if ini.entries["peers"]:
        draft.left_out.append("[peers] (the pods are each other's peers already)")
    _tls(draft, settings, neighbours)
    if port := settings.pop("listen_port", None):
        draft.listen_on([number(port)])
    carry_settings(draft, settings)
    stated = [settings, *databases.values(), *ini.entries["users"].values()]
    if any(
        key.startswith(("max_db_", "max_user_")) and value != "0"
        for each in stated
        for key, value in each.items()
    ):
        draft.to_do.append("Check the limits of users and databases: they now hold over all pods together.")
    return draft
