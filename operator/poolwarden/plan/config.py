"""What the pods are to run: the bundle.

Where a Secret has gone bad, the part of the previous bundle that came from it stays in force.
"""

import hashlib
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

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
from poolwarden.plan.keys import Keys
from poolwarden.plan.logins import BadSecret, Logins, read_logins, secret_value
from poolwarden.plan.observed import Observed, decode_stored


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


def _own_certificate(seen: Observed, name: str) -> tuple[KeyPair, str]:
    data = seen.secrets[name]
    chain, key = (
        secret_value(name, data, k, field="spec.tls.certificateSecret") for k in ("tls.crt", "tls.key")
    )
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


def _aliases(spec: Spec, primary: Server) -> tuple[Alias, ...]:
    aliases = []
    for alias in spec.databases:
        server = Server((alias.host or primary.host).lower(), alias.port or primary.port)
        aliases.append(
            Alias(
                alias.name,
                alias.database or alias.name,
                None if server == primary else server,
                alias.pool_mode,
            )
        )
    return tuple(aliases)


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


def _former(seen: Observed, primary: Server) -> Endpoint | None:
    """The server that pods use until they switch over, with the TLS settings that it had."""
    before = decode_stored(seen.stored_config.get(BUNDLE_KEY), Bundle)
    standing = decode_stored(seen.stored_config.get(STANDING_KEY), Grant)
    if before and standing and standing.primary != primary:
        return before.primary_endpoint(standing.primary)
    # A pod whose grant lags may still need it.
    return before.former if before else None


def _kept(bad: BadSecret) -> Problem:
    return Problem(bad.problem.reason, f"{bad.problem.message} The last good one stays in use.")


def configure(seen: Observed, keys: Keys, previous: FromSecrets | None) -> Config:
    """Raises BadSecret if a certificate is unusable and there is no earlier one."""
    spec, key = seen.pooler.spec, seen.pooler.key
    problems = []
    try:
        server_tls, server_ca = _server_trust(seen)
    except BadSecret as bad:
        if not previous:
            raise
        server_tls, server_ca = previous.server_tls, previous.server_ca
        problems.append(_kept(bad))
    try:
        own = spec.tls.certificate_secret
        client_tls, client_ca = _own_certificate(seen, own.name) if own else (keys.server, "")
    except BadSecret as bad:
        if not previous:
            raise
        client_tls, client_ca = previous.client_tls, previous.client_tls_ca
        problems.append(_kept(bad))
    logins = read_logins(seen, previous.logins if previous else ())
    primary = Server(spec.database.host.lower(), spec.database.port)
    bundle = Bundle(
        revision="",
        service=f"{key.name}.{key.namespace}.svc",
        primary=primary,
        former=_former(seen, primary),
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
        drain_timeout=spec.drain_timeout,
        identity=_identity(seen, keys, logins),
    )
    trust = certificates.trust_bundle(keys.server_ca) + client_ca
    return Config(replace(bundle, revision=_digest(bundle)), logins, trust, problems)
