"""What the pods are to run: the bundle.

Where a Secret has gone bad, the part of the previous bundle that came from it stays in force.
"""

import hashlib
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from poolwarden.api.database import servers_of
from poolwarden.api.spec import Spec
from poolwarden.contract.bundle import (
    Alias,
    Bundle,
    Endpoint,
    FromSecrets,
    Identity,
    KeyPair,
    PoolOptions,
    TlsMode,
)
from poolwarden.contract.grant import Grant
from poolwarden.contract.message import Problem, Server
from poolwarden.contract.names import BUNDLE_KEY, STANDING_KEY
from poolwarden.contract.reasons import Reason
from poolwarden.pki import certificates
from poolwarden.plan.hosts import choose_primary
from poolwarden.plan.keys import Keys
from poolwarden.plan.logins import BadSecret, Logins, read_logins, secret_value
from poolwarden.plan.observed import Observed, decode_stored

T = TypeVar("T")


class Config(NamedTuple):
    bundle: Bundle
    logins: Logins
    client_trust: str
    problems: list[Problem]


def _digest(content: object) -> str:
    # A bundle holds a private key, so the digest tells nothing about a password.
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:12]


def _server_trust(seen: Observed) -> tuple[TlsMode, str | None]:
    tls = seen.pooler.spec.database.tls
    if not tls.ca_secret:
        return tls.mode, None
    name, key = tls.ca_secret.name, tls.ca_secret.key
    pem = secret_value(name, seen.secrets[name], key, field="spec.database.tls.caSecret")
    try:
        # As in libpq, a CA makes `require` check the chain.
        return "verify-ca" if tls.mode == "require" else tls.mode, certificates.read_certificates(pem)
    except ValueError as error:
        raise BadSecret(Reason.CERTIFICATE_INVALID, f"The key {key} of Secret {name} {error}.") from None


def _certificate(seen: Observed, name: str, *, field: str) -> tuple[KeyPair, str]:
    """A user's certificate with its key, and its CA if the Secret has that."""
    data = seen.secrets[name]
    chain, key = (secret_value(name, data, k, field=field) for k in ("tls.crt", "tls.key"))
    try:
        pair = certificates.read_key_pair(chain, key)
        authority = certificates.read_certificates(data["ca.crt"]) if data and data.get("ca.crt") else ""
    except ValueError as error:
        raise BadSecret(Reason.CERTIFICATE_INVALID, f"Secret {name} {error}.") from None
    if (ended := certificates.expiry(pair.certificate)) < seen.now:
        raise BadSecret(
            Reason.CERTIFICATE_EXPIRED, f"The certificate in Secret {name} expired on {ended:%Y-%m-%d}."
        )
    return pair, authority


def _served_certificate(seen: Observed, keys: Keys) -> tuple[KeyPair, str]:
    own = seen.pooler.spec.tls.certificate_secret
    return _certificate(seen, own.name, field="spec.tls.certificateSecret") if own else (keys.server, "")


def _server_certificate(seen: Observed) -> tuple[KeyPair | None]:
    own = seen.pooler.spec.database.tls.certificate_secret
    return (_certificate(seen, own.name, field="spec.database.tls.certificateSecret")[0] if own else None,)


def _aliases(spec: Spec, primary: Server) -> tuple[Alias, ...]:
    aliases = []
    for alias in spec.databases:
        named = servers_of(alias.hosts or [alias.host or primary.host], alias.port or primary.port)
        others = tuple(server for server in named if server != primary)
        aliases.append(
            Alias(
                name=alias.name,
                database=alias.database or alias.name,
                server=others[0] if others else None,
                pool_mode=alias.pool_mode,
                max_pool_size=alias.max_pool_size,
                min_pool_size=alias.min_pool_size,
                max_server_connections=alias.max_server_connections,
                replicas=others if alias.hosts else (),
                max_lag=alias.max_lag if alias.hosts else 0,
                falls_back=bool(alias.hosts) and (alias.fallback_to_primary or primary in named),
            )
        )
    return tuple(aliases)


def _primary(seen: Observed, before: Bundle | None) -> Server:
    # After a new revision, a report may still be about the primary before.
    reports = [
        pod.report
        for pod in seen.staying
        if before and pod.report and pod.report.revision == before.revision and pod.report.servers
    ]
    return choose_primary(seen.pooler.spec.database.servers, before.primary if before else None, reports)


def _identity(seen: Observed, keys: Keys, logins: Logins) -> Identity:
    api = seen.install.identity
    return Identity(
        namespace=seen.pooler.key.namespace,
        name=seen.pooler.key.name,
        proxy_tls=keys.server,
        client_ca=certificates.trust_bundle(keys.client_ca),
        accounts=logins.accounts,
        token_login=seen.pooler.spec.identity.token_login,
        api_url=api.url if api else None,
        api_ca=api.ca if api else None,
    )


def _former(seen: Observed, before: Bundle | None, primary: Server) -> Endpoint | None:
    """The server that pods use until they switch over, with the TLS settings that it had."""
    standing = decode_stored(seen.stored_config.get(STANDING_KEY), Grant)
    if before and standing and standing.primary != primary:
        return before.primary_endpoint(standing.primary)
    # A pod whose grant lags may still need it.
    return before.former if before else None


def _read_or_keep(read: Callable[[], T], last_good: T | None, problems: list[Problem]) -> T:
    try:
        return read()
    except BadSecret as bad:
        if last_good is None:
            raise
        problems.append(Problem(bad.problem.reason, f"{bad.problem.message} The last good one stays in use."))
        return last_good


def configure(seen: Observed, keys: Keys, previous: FromSecrets | None) -> Config:
    """Raises BadSecret if a certificate is unusable and there is no earlier one."""
    spec, key = seen.pooler.spec, seen.pooler.key
    problems: list[Problem] = []
    server_tls, server_ca = _read_or_keep(
        lambda: _server_trust(seen), (previous.server_tls, previous.server_ca) if previous else None, problems
    )
    (server_certificate,) = _read_or_keep(
        lambda: _server_certificate(seen), (previous.server_certificate,) if previous else None, problems
    )
    client_tls, client_ca = _read_or_keep(
        lambda: _served_certificate(seen, keys),
        (previous.client_tls, previous.client_tls_ca) if previous else None,
        problems,
    )
    logins = read_logins(seen, previous.logins if previous else ())
    before = decode_stored(seen.stored_config.get(BUNDLE_KEY), Bundle)
    primary = _primary(seen, before)
    bundle = Bundle(
        revision="",
        service=f"{key.name}.{key.namespace}.svc",
        primary=primary,
        former=_former(seen, before, primary),
        standbys=tuple(server for server in spec.database.servers if server != primary),
        sleep_after=spec.database.sleep_after,
        server_certificate=server_certificate,
        require_tls=spec.tls.mode == "require",
        health_database=spec.database.name,
        server_tls=server_tls,
        server_ca=server_ca,
        client_tls=client_tls,
        client_tls_ca=client_ca,
        certificate_expiry=int(certificates.expiry(client_tls.certificate).timestamp()),
        logins=logins.logins,
        aliases=_aliases(spec, primary),
        probe_password=keys.probe_password,
        pooling=msgspec.convert(spec.pooling.model_dump(), PoolOptions),
        allowed_databases=tuple(spec.allowed_databases) if spec.allowed_databases else None,
        log_level=spec.log.level or seen.install.log_level,
        logs_connections=spec.log.connections,
        drain_timeout=spec.drain_timeout,
        identity=_identity(seen, keys, logins),
    )
    trust = certificates.trust_bundle(keys.server_ca) + client_ca
    return Config(replace(bundle, revision=_digest(bundle)), logins, trust, problems)
