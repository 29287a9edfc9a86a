"""Who may log in as whom, and by which method. Nothing else decides it."""

from enum import StrEnum
from typing import NamedTuple

from poolwarden.contract.bundle import Bundle, Login, LoginKind
from poolwarden.contract.names import DIRECT_PORT, PROXY_PORT
from poolwarden.protocol.errors import NOT_AUTHORIZED, Refused


class LoginMethod(StrEnum):
    PASSWORD = "password"
    CERTIFICATE = "certificate"
    TOKEN = "token"


class Claim(NamedTuple):
    """What a certificate or a reviewed token says of its holder."""

    account: str
    role: str


def check_claim(claim: Claim, user: str, bundle: Bundle) -> None:
    if user != claim.role:
        raise Refused(
            NOT_AUTHORIZED,
            f"ServiceAccount {claim.account!r} logs in as {claim.role!r}, not as {user!r}. Use that one",
        )
    if bundle.identity.accounts.get(claim.account) != claim.role:
        raise Refused(
            NOT_AUTHORIZED,
            f"spec.identity.roles no longer maps {claim.account!r} to {claim.role!r}. Add it there",
        )


def choose_method(
    user: str, login: Login | None, bundle: Bundle, *, port: int, is_encrypted: bool, claim: Claim | None
) -> LoginMethod:
    """`login` is the user's, if the bundle has one. Raises Refused if there is no method."""
    if bundle.require_tls and not is_encrypted:
        raise Refused(NOT_AUTHORIZED, "SSL required. Connect with sslmode=verify-full")
    if claim:
        check_claim(claim, user, bundle)
        return LoginMethod.CERTIFICATE
    if login and login.kind == LoginKind.LOOKUP:
        raise Refused(
            NOT_AUTHORIZED, f"{user!r} is the role of spec.authQuery, and cannot log in as a client"
        )
    if not login or login.kind == LoginKind.USER:
        return LoginMethod.PASSWORD
    if port != DIRECT_PORT:
        cure = "Turn on the connector's automatic IAM login"
    elif not bundle.identity.token_login:
        cure = f"Use a connector on port {PROXY_PORT}, or set spec.identity.tokenLogin"
    elif not is_encrypted:
        cure = "Its token needs TLS: connect with sslmode=verify-full"
    else:
        return LoginMethod.TOKEN
    raise Refused(NOT_AUTHORIZED, f"{user!r} logs in only as a ServiceAccount. {cure}")
