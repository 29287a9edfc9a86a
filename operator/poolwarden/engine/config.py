"""A bundle made ready for use. It is checked whole, and then swapped in."""

import ssl
import tempfile
from dataclasses import dataclass, replace
from functools import lru_cache

from msgspec import structs

from poolwarden.contract.bundle import Alias, Bundle, KeyPair, Login, LoginKind
from poolwarden.protocol import scram


@dataclass(frozen=True)
class ServedTls:
    context: ssl.SSLContext
    # What SCRAM binds a login to.
    end_point: bytes


@dataclass(frozen=True, repr=False)
class Config:
    bundle: Bundle
    logins: dict[str, Login]
    aliases: dict[str, Alias]
    lookup: Login | None
    ignored_parameters: frozenset[bytes]
    direct_tls: ServedTls
    proxy_tls: ServedTls
    identity_tls: ssl.SSLContext | None

    def with_access_of(self, rejected: Bundle) -> "Config":
        """A bad certificate must not hold up the removal of a ServiceAccount."""
        kept = self.bundle.identity.accounts.items() & rejected.identity.accounts.items()
        identity = structs.replace(self.bundle.identity, accounts=dict(kept))
        return replace(self, bundle=structs.replace(self.bundle, identity=identity))


def _load(context: ssl.SSLContext, pair: KeyPair) -> None:
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(f"{pair.key}\n{pair.certificate}".encode())
        context.load_cert_chain(file.name)


@lru_cache(maxsize=8)
def client_context(mode: str, ca: str | None, certificate: KeyPair | None) -> ssl.SSLContext:
    """It checks no name. Loading the system's roots takes 27 ms, so `prepare` does it ahead of need."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.check_hostname = False
    if not mode.startswith("verify"):
        context.verify_mode = ssl.CERT_NONE
    elif ca:
        context.load_verify_locations(cadata=ca)
    else:
        context.load_default_certs()
    if certificate:
        _load(context, certificate)
    return context


@lru_cache(maxsize=4)
def _served(pair: KeyPair, client_ca: str | None) -> ServedTls:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # A resumed session would skip the check of the client's certificate.
    context.options |= ssl.OP_NO_TICKET | ssl.OP_NO_RENEGOTIATION
    context.num_tickets = 0
    # libpq insists on it with sslnegotiation=direct.
    context.set_alpn_protocols(["postgresql"])
    _load(context, pair)
    if client_ca:
        context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=client_ca)
    leaf, footer, _ = pair.certificate.partition("-----END CERTIFICATE-----")
    return ServedTls(context, scram.end_point(ssl.PEM_cert_to_DER_cert(leaf + footer)))


def prepare(bundle: Bundle) -> Config:
    """Takes milliseconds, so it must not run on the loop. Raises ValueError with the cause."""
    identity = bundle.identity
    try:
        client_context(bundle.server_tls, bundle.server_ca, bundle.server_certificate)
        if bundle.former:
            client_context(bundle.former.tls, bundle.former.ca, bundle.former.certificate)
        return Config(
            bundle=bundle,
            logins={login.name: login for login in bundle.logins},
            aliases={alias.name: alias for alias in bundle.aliases},
            lookup=next((login for login in bundle.logins if login.kind == LoginKind.LOOKUP), None),
            ignored_parameters=frozenset(
                name.lower().encode() for name in bundle.pooling.ignore_startup_parameters
            ),
            direct_tls=_served(bundle.client_tls, None),
            proxy_tls=_served(identity.proxy_tls, identity.client_ca),
            identity_tls=ssl.create_default_context(cadata=identity.api_ca) if identity.api_ca else None,
        )
    except ssl.SSLError as error:
        raise ValueError(f"OpenSSL refuses a certificate ({error.reason})") from None
