"""Connects to a database server step by step, and says which step failed and what mends it."""

import asyncio
import socket
import ssl
from collections.abc import Sequence

from poolwarden.contract.bundle import Endpoint, Login
from poolwarden.contract.message import Problem, Server
from poolwarden.contract.reasons import Reason
from poolwarden.engine import silence
from poolwarden.engine.config import client_context
from poolwarden.engine.server import names
from poolwarden.engine.server.connection import Connection, cause
from poolwarden.engine.stream import Stream, TlsAlert
from poolwarden.protocol import errors, messages, startup

CONNECT_TIMEOUT = 3
LOGIN_TIMEOUT = 10
_MOST_NAMES = 10
_EXPIRED = 10
# These routines of PostgreSQL's miscinit.c and postinit.c refuse for a role's limit and for a database's.
_CHECKS_A_LIMIT = ("InitializeSessionUserId", "CheckMyDatabase")


class Unreachable(ConnectionError):
    def __init__(self, reason: str, message: str, *, is_silent: bool = False) -> None:
        super().__init__(message)
        self.problem = Problem(reason, message)
        self.is_silent = is_silent


async def resolve(server: Server) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(
            server.host, server.port, type=socket.SOCK_STREAM
        )
    except (OSError, UnicodeError) as error:
        message = f"DNS has no address for {server.host} ({error}). Correct the host in the spec."
        raise Unreachable(Reason.DNS_FAILED, message) from None
    return [str(entry[4][0]) for entry in found]


async def _connect(server: Server, addresses: Sequence[str]) -> tuple[Stream, str]:
    is_refused = False
    for address in addresses:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                return await Stream.connect(address, server.port), address
        except OSError as error:
            is_refused |= isinstance(error, ConnectionRefusedError)
    if is_refused:
        failure = "it was refused. Check that the server runs, and the port in the spec"
    else:
        failure = "nothing answers. Check that the server runs, and firewalls and NetworkPolicies on the way"
    raise Unreachable(
        Reason.TCP_FAILED, f"No TCP connection to {server}: {failure}.", is_silent=not is_refused
    )


def _untrusted(endpoint: Endpoint, error: ssl.SSLCertVerificationError) -> Unreachable:
    shows = f"The TLS certificate of {endpoint.server}"
    if error.verify_code == _EXPIRED:
        return Unreachable(Reason.CERTIFICATE_EXPIRED, f"{shows} has expired. Renew it.")
    trusted = "the CA in the caSecret" if endpoint.ca else "a system root"
    cure = "Put the server's CA in a Secret and name it in spec.database.tls.caSecret."
    return Unreachable(
        Reason.CERTIFICATE_UNTRUSTED, f"{shows} does not lead to {trusted} ({error.verify_message}). {cure}"
    )


def _check_name(endpoint: Endpoint, tls: ssl.SSLObject) -> None:
    host = endpoint.server.host
    listed = names.names_of(tls.getpeercert() or {}, host)
    if not any(names.is_for(name, host) for name in listed):
        shown = ", ".join(f"{name!a:.255}" for name in listed[:_MOST_NAMES]) or "no name"
        raise Unreachable(
            Reason.CERTIFICATE_NAME_MISMATCH,
            f"The TLS certificate of {endpoint.server} is for {shown}, and not for {host}. Use one of those as the "
            "host. spec.database.tls.mode verify-ca is safe only if this CA signs for no other server.",
        )


async def _offers_tls(stream: Stream, server: Server) -> bool:
    stream.write(startup.SSL_REQUEST)
    try:
        async with asyncio.timeout(2 * CONNECT_TIMEOUT):
            answer = await stream.read(1)
    except OSError as error:
        message = (
            f"{server} accepts a TCP connection, but no server answers on it: {cause(error)}. "
            "Check that the server runs behind its proxy, mesh or load balancer."
        )
        raise Unreachable(Reason.TCP_FAILED, message, is_silent=isinstance(error, TimeoutError)) from None
    if answer not in (b"S", b"N") or stream.has_unread:
        raise Unreachable(
            Reason.TLS_FAILED, f"TLS with {server} failed: it does not answer as PostgreSQL does."
        )
    return answer == b"S"


async def _secure(stream: Stream, endpoint: Endpoint) -> None:
    if not await _offers_tls(stream, endpoint.server):
        if endpoint.tls in ("allow", "prefer"):
            return
        cure = "Turn it on there, or set spec.database.tls.mode to disable."
        raise Unreachable(Reason.TLS_UNAVAILABLE, f"{endpoint.server} does not offer TLS. {cure}")
    context = client_context(endpoint.tls, endpoint.ca, endpoint.certificate)
    try:
        async with asyncio.timeout(2 * CONNECT_TIMEOUT):
            # The name goes out in every mode, because hosts such as Neon route by it. RFC 6066 wants no last dot.
            tls = await stream.start_tls(context, endpoint.server.host.removesuffix("."))
    except ssl.SSLCertVerificationError as error:
        raise _untrusted(endpoint, error) from None
    except OSError as error:
        raise Unreachable(Reason.TLS_FAILED, f"TLS with {endpoint.server} failed: {cause(error)}.") from None
    if endpoint.tls == "verify-full":
        _check_name(endpoint, tls)


async def dial(endpoint: Endpoint, addresses: Sequence[str]) -> Connection:
    """A connection on which a login can begin."""
    stream, address = await _connect(endpoint.server, addresses)
    try:
        silence.keep_alive(stream.socket, silence.WITH_SERVERS)
        if endpoint.tls != "disable":
            await _secure(stream, endpoint)
    except BaseException:
        stream.wire.abort()
        raise
    # With `prefer`, somebody on the way could refuse TLS to collect a clear password.
    return Connection(stream, address, may_send_clear=stream.tls is not None or endpoint.tls != "prefer")


async def send_cancel(endpoint: Endpoint, address: str, key: bytes) -> None:
    """Returns once the other side has acted on the request, which it shows by closing. Raises OSError."""
    connection = await dial(endpoint, [address])
    try:
        connection.stream.write(startup.cancel_packet(key))
        async with asyncio.timeout(LOGIN_TIMEOUT):
            await connection.stream.until_closed()
    finally:
        connection.abort()


def _password_hint(login: Login) -> str:
    if login.password.endswith((b"\n", b"\r")):
        return "It ends in a newline: write the Secret with printf or echo -n."
    if login.password != login.password.strip() or login.password.startswith(b"\xef\xbb\xbf"):
        return "It has a space or a byte order mark at one end: remove it."
    if login.password.startswith(b"SCRAM-SHA-256$"):
        return "It is a SCRAM verifier, and the server stores another: copy it again, or store the password itself."
    return "Check that the role exists and has not expired, and set the same password on both."


def login_problem(
    server: Server, login: Login, database: str, error: OSError, *, is_for_password: bool
) -> Problem:
    sqlstate = error.sqlstate if isinstance(error, errors.Refused) else ""
    if is_for_password:
        fault = (
            f"{server} refuses the password of {login.name} in Secret {login.server_secret or login.secret}."
        )
        retry = "The pods try less and less often, and at once after a change of the Secret or `poolwarden reconnect`."
        return Problem(Reason.PASSWORD_REFUSED, f"{fault} {_password_hint(login)} {retry}")
    if isinstance(error, TlsAlert) or (sqlstate == errors.NOT_AUTHORIZED and "certificate" in str(error)):
        cure = "Name a client certificate that it accepts in spec.database.tls.certificateSecret."
        return Problem(Reason.LOGIN_REFUSED, f"{server} refuses {login.name}: {cause(error)}. {cure}")
    if sqlstate == errors.UNKNOWN_DATABASE:
        return Problem(
            Reason.DATABASE_NOT_FOUND, f"{server} has no database {database}. Correct spec.database.name."
        )
    said = f"{server} refuses {login.name}: {cause(error)}."
    if sqlstate in (errors.NOT_AUTHORIZED, errors.NO_PRIVILEGE):
        return Problem(
            Reason.LOGIN_REFUSED, f"{said} Allow that login, or name another database in spec.database.name."
        )
    if isinstance(error, errors.Refused) and sqlstate == errors.TOO_MANY_CONNECTIONS:
        if errors.field(error.message[messages.HEADER :], b"R") in _CHECKS_A_LIMIT:
            return Problem(Reason.AT_CONNECTION_LIMIT, f"{said} Raise that CONNECTION LIMIT.")
        return Problem(Reason.TOO_MANY_CONNECTIONS, f"{said} Find who has them in pg_stat_activity.")
    return Problem(Reason.SERVER_UNAVAILABLE, said)
