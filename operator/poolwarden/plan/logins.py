"""Reads roles and passwords from the users' Secrets. A broken Secret affects only itself."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from poolwarden.api.spec import MAX_USERS, LoginSecret, Spec, User
from poolwarden.contract.bundle import Login, LoginKind
from poolwarden.contract.message import Problem
from poolwarden.contract.names import PROBE_USER
from poolwarden.contract.reasons import Reason
from poolwarden.plan.observed import Observed, SecretData

MAX_NAME_BYTES = 63
MAX_PASSWORD_BYTES = 2000
# A cloud's token can be several times as long as any password.
MAX_TOKEN_BYTES = 16000


class BadSecret(Exception):
    def __init__(self, reason: str, message: str) -> None:
        self.problem = Problem(reason, message)


class Logins(NamedTuple):
    logins: tuple[Login, ...]
    # The spec's entry for each role that has one.
    users: Mapping[str, User]
    problems: Sequence[Problem]
    # The role of each ServiceAccount whose Secret is usable.
    accounts: dict[str, str]


def named_secrets(spec: Spec) -> set[str]:
    references = [
        spec.database.tls.ca_secret,
        spec.database.tls.certificate_secret,
        spec.tls.certificate_secret,
        *(user.server_password_secret for user in spec.users),
        *(u.secret for _, u in _named(spec)),
    ]
    return {reference.name for reference in references if reference}


def secret_value(name: str, data: SecretData | None, key: str, *, field: str) -> bytes:
    if data is None:
        raise BadSecret(
            Reason.SECRET_MISSING, f"Secret {name} does not exist. Create it, or correct {field}."
        )
    if not data.get(key):
        keys = ", ".join(sorted(other for other, value in data.items() if value)[:10]) or "none"
        raise BadSecret(
            Reason.SECRET_INVALID, f"Secret {name} has no value under {key} (it has: {keys}). See {field}."
        )
    return data[key]


def role_name(secret: str, raw: bytes) -> str:
    # `echo name | base64` adds a line end, which no real role's name has.
    name = raw.decode("utf-8-sig", errors="replace").rstrip("\r\n")
    if not name or not name.isprintable() or "\ufffd" in name:
        fault = "is not printable UTF-8 text"
    elif len(name.encode()) > MAX_NAME_BYTES:
        fault = f"is longer than PostgreSQL's {MAX_NAME_BYTES} bytes"
    elif name == PROBE_USER:
        fault = f"is {name}, which the pooler reserves. Use a role of another name"
    else:
        return name
    raise BadSecret(Reason.SECRET_INVALID, f"The user name in Secret {secret} {fault}.")


def _password(secret: str, data: SecretData | None, key: str, *, role: str, field: str, most: int) -> bytes:
    password = secret_value(secret, data, key, field=field)
    if b"\0" in password or len(password) > most:
        fault = "holds a NUL byte" if b"\0" in password else f"is longer than {most} bytes"
        raise BadSecret(Reason.SECRET_INVALID, f"The password of {role} in Secret {secret} {fault}.")
    return password


def _read(seen: Observed, user: User, data: SecretData | None, *, field: str) -> Login:
    """The part of a login that comes from Secrets."""
    secret, other = user.secret, user.server_password_secret
    name = role_name(secret.name, secret_value(secret.name, data, secret.username_key, field=field))
    password = _password(
        secret.name, data, secret.password_key, role=name, field=field, most=MAX_PASSWORD_BYTES
    )
    if not other:
        return Login(name, password, _source(secret))
    field = "spec.users[].serverPasswordSecret"
    token = _password(
        other.name, seen.secrets[other.name], other.key, role=name, field=field, most=MAX_TOKEN_BYTES
    )
    return Login(name, token, _source(secret), client_password=password, server_secret=other.name)


def _with_settings(login: Login, kind: LoginKind, user: User) -> Login:
    return replace(
        login,
        kind=kind,
        pool_mode=user.pool_mode,
        databases=tuple(user.databases),
        allowed_databases=tuple(user.allowed_databases) if user.allowed_databases else None,
        max_pool_size=user.max_pool_size,
        max_server_connections=user.max_server_connections,
        query_timeout=user.query_timeout,
        idle_transaction_timeout=user.idle_transaction_timeout,
    )


_FIELDS = {
    LoginKind.LOOKUP: "spec.authQuery.secret",
    LoginKind.USER: "spec.users[].secret",
    LoginKind.IDENTITY: "spec.identity.roles[].secret",
}


def _named(spec: Spec) -> Iterator[tuple[LoginKind, User]]:
    # In order of precedence, should two Secrets name one role.
    if spec.auth_query:
        yield LoginKind.LOOKUP, User(secret=spec.auth_query.secret)
    yield from ((LoginKind.USER, user) for user in spec.users)
    yield from ((LoginKind.IDENTITY, User(secret=role.secret)) for role in spec.identity.roles)


def _source(secret: LoginSecret) -> str:
    return secret.name if secret.username_key == "username" else f"{secret.name} ({secret.username_key})"


def read_logins(seen: Observed, previous: Sequence[Login]) -> Logins:
    entries = [
        (kind, user, seen.secrets[user.secret.name], _FIELDS[kind]) for kind, user in _named(seen.pooler.spec)
    ]
    named = {user.secret.name for _, user, _, _ in entries}
    entries += [
        (LoginKind.USER, User(secret=LoginSecret(name=name)), data, "spec.userSelector")
        for name, data in sorted(seen.selected.items())
        if name not in named
    ]
    last_good = {login.secret: login for login in previous}
    logins: dict[str, Login] = {}
    users: dict[str, User] = {}
    roles: dict[LoginSecret, str] = {}
    problems = []
    for kind, user, data, field in entries:
        source = _source(user.secret)
        try:
            login = _read(seen, user, data, field=field)
        except BadSecret as bad:
            kept = last_good.get(source)
            note = f" Until then {kept.name} keeps its last good password." if kept else ""
            problems.append(Problem(bad.problem.reason, bad.problem.message + note))
            if not kept:
                continue
            login = kept
        name = login.name
        if first := logins.get(name):
            if (first.password, first.client_password, first.kind) != (
                login.password,
                login.client_password,
                kind,
            ):
                message = f"Secrets {first.secret} and {source} both define the role {name}, differently."
                problems.append(Problem(Reason.DUPLICATE_USER, f"{message} The first is in use; remove one."))
        elif len(logins) == MAX_USERS:
            message = f"There are over {MAX_USERS} users; those from Secret {source} on are left out."
            problems.append(Problem(Reason.TOO_MANY_USERS, f"{message} Use spec.authQuery for so many."))
            break
        else:
            users[name] = user
            logins[name] = _with_settings(login, kind, user)
        if kind == logins[name].kind == LoginKind.IDENTITY:
            roles[user.secret] = name
    mapped = seen.pooler.spec.identity.roles
    accounts = {each.service_account: roles[each.secret] for each in mapped if each.secret in roles}
    return Logins(tuple(logins.values()), users, problems, accounts)
