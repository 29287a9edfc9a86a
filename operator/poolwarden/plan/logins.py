"""Reads roles and passwords from the users' Secrets. A broken Secret affects only itself."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from poolwarden.api.spec import MAX_USERS, LoginSecret, Spec, User
from poolwarden.contract.bundle import Login, LoginKind
from poolwarden.contract.message import Problem
from poolwarden.contract.names import PROBE_USER
from poolwarden.contract.reasons import Reason
from poolwarden.plan.observed import Observed, SecretData

MAX_NAME_BYTES = 63
MAX_PASSWORD_BYTES = 2000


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
        spec.tls.certificate_secret,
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


def _read(secret: LoginSecret, data: SecretData | None, *, field: str) -> tuple[str, bytes]:
    name = role_name(secret.name, secret_value(secret.name, data, secret.username_key, field=field))
    password = secret_value(secret.name, data, secret.password_key, field=field)
    if b"\0" in password or len(password) > MAX_PASSWORD_BYTES:
        fault = "holds a NUL byte" if b"\0" in password else f"is longer than {MAX_PASSWORD_BYTES} bytes"
        raise BadSecret(Reason.SECRET_INVALID, f"The password of {name} in Secret {secret.name} {fault}.")
    return name, password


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
            name, password = _read(user.secret, data, field=field)
        except BadSecret as bad:
            kept = last_good.get(source)
            note = f" Until then {kept.name} keeps its last good password." if kept else ""
            problems.append(Problem(bad.problem.reason, bad.problem.message + note))
            if not kept:
                continue
            name, password = kept.name, kept.password
        if first := logins.get(name):
            if (first.password, first.kind) != (password, kind):
                message = f"Secrets {first.secret} and {source} both define the role {name}, differently."
                problems.append(Problem(Reason.DUPLICATE_USER, f"{message} The first is in use; remove one."))
        elif len(logins) == MAX_USERS:
            message = f"There are over {MAX_USERS} users; those from Secret {source} on are left out."
            problems.append(Problem(Reason.TOO_MANY_USERS, f"{message} Use spec.authQuery for so many."))
            break
        else:
            users[name] = user
            logins[name] = Login(name, password, source, kind, user.pool_mode, tuple(user.databases))
        if kind == logins[name].kind == LoginKind.IDENTITY:
            roles[user.secret] = name
    mapped = seen.pooler.spec.identity.roles
    accounts = {each.service_account: roles[each.secret] for each in mapped if each.secret in roles}
    return Logins(tuple(logins.values()), users, problems, accounts)
