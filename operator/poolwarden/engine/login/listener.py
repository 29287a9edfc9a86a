"""Accepts clients, only so many at a time until they have proved who they are."""

import asyncio
import logging
import socket
import ssl
import time
from collections import Counter
from collections.abc import Callable

from poolwarden.contract.message import Server
from poolwarden.contract.names import DIRECT_PORT, PROBE_USER, PROXY_PORT
from poolwarden.engine import silence
from poolwarden.engine.engine import Engine
from poolwarden.engine.login import passwords
from poolwarden.engine.login.admission import Claim, LoginMethod, check_claim, choose_method
from poolwarden.engine.login.cancel import Canceler
from poolwarden.engine.login.greeting import Greeter
from poolwarden.engine.login.lookup import Lookup
from poolwarden.engine.login.tokens import MAX_TOKEN, Tokens
from poolwarden.engine.login.welcome import Arrival, admit
from poolwarden.engine.pools import PoolKey
from poolwarden.engine.stream import Stream
from poolwarden.protocol import errors, messages, startup
from poolwarden.protocol.errors import Refused
from poolwarden.protocol.startup import Cancel, Startup

log = logging.getLogger(__name__)

BACKLOG = 4096
# This holds for each port. More wait in the backlog, so a burst is served late and not refused.
MAX_HANDSHAKES = 1024
HANDSHAKE_SECONDS = 30
_LOGGED_A_SECOND = 20


def listen(host: str, port: int) -> socket.socket:
    """An empty host is every address of the pod."""
    # A node may have IPv6 turned off.
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    sock = socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=both)
    sock.setblocking(False)
    # Accepted sockets inherit this.
    silence.keep_alive(sock, silence.WITH_CLIENTS)
    return sock


class Listener:
    def __init__(self, engine: Engine) -> None:
        # Totals by port, and then by method or by the way in which the login failed.
        self.logins: dict[int, Counter[str]] = {DIRECT_PORT: Counter(), PROXY_PORT: Counter()}
        self.accepted_at = 0.0
        self.lookup = Lookup()
        engine.sleep.on_sleep = self.lookup.close
        self._engine = engine
        self._greeter = Greeter()
        self._tokens = Tokens(lambda: engine.config)
        self._canceler = Canceler(engine)
        self._logged = (0, 0)

    async def serve(self, sock: socket.socket, port: int) -> None:
        """`port` says which of the two protocols the socket is for."""
        room, loop = asyncio.Semaphore(MAX_HANDSHAKES), asyncio.get_running_loop()
        while True:
            await room.acquire()
            try:
                accepted, peer = await loop.sock_accept(sock)
            except OSError as error:
                log.error("cannot accept on port %d: %s", port, error)
                room.release()
                await asyncio.sleep(1)
            else:
                address = str(Server(peer[0].removeprefix("::ffff:"), peer[1]))
                self._engine.spawn(self._receive(accepted, port, address, room.release))

    async def _receive(
        self, sock: socket.socket, port: int, address: str, make_room: Callable[[], None]
    ) -> None:
        client = None
        try:
            try:
                client = await Stream.accepted(sock)
                async with asyncio.timeout(HANDSHAKE_SECONDS):
                    arrival = await self._identify(client, port, address)
            finally:
                make_room()
            if arrival:
                await admit(self._engine, arrival)
                return
        except (Refused, messages.Malformed) as error:
            refusal = error if isinstance(error, Refused) else Refused(errors.PROTOCOL_VIOLATION, str(error))
            self._turn_away(
                port, address, "refused", f"{error} ({error.__cause__})" if error.__cause__ else str(error)
            )
            if client:
                client.write(refusal.message)
        except TimeoutError:
            self._turn_away(port, address, "timeout", f"no login within {HANDSHAKE_SECONDS} s")
        except ssl.SSLError as error:
            self._turn_away(port, address, "tls_failed", str(error))
        except OSError:
            # Health checks, and connectors after a refresh, leave without a word.
            pass
        except Exception:
            log.exception("closing a client after a fault")
        if client:
            client.wire.close()

    def _turn_away(self, port: int, address: str, outcome: str, why: str) -> None:
        self.logins[port][outcome] += 1
        second = int(time.monotonic())
        self._logged = second, self._logged[1] + 1 if second == self._logged[0] else 1
        if self._logged[1] <= _LOGGED_A_SECOND:
            log.warning("turned away %s on port %d: %r", address, port, why)

    async def _identify(self, client: Stream, port: int, address: str) -> Arrival | None:
        """None means that the connection has done its job."""
        engine = self._engine
        served = engine.config.proxy_tls if port == PROXY_PORT else engine.config.direct_tls
        request, claim = await self._greeter.greet(client, served.context, port=port)
        if isinstance(request, Cancel):
            self.logins[port]["cancel"] += 1
            await self._canceler.cancel(request.key)
            return None
        binding = served.end_point if client.tls and port == DIRECT_PORT else b""
        method, key = "", None
        if request.user == PROBE_USER and port == DIRECT_PORT:
            key = await self._identify_probe(client, binding)
        else:
            self.accepted_at = time.monotonic()
            method, claim = await self._authenticate(
                client, request, claim, port=port, address=address, binding=binding
            )
            key = PoolKey(request.user, request.database, request.fixed)
        if key is None:
            return None
        client.write(messages.authentication(messages.AUTHENTICATED))
        return Arrival(client, request, key, address, port, method, claim.account if claim else "")

    async def _identify_probe(self, client: Stream, binding: bytes) -> PoolKey | None:
        engine, bundle = self._engine, self._engine.config.bundle
        if engine.is_draining:
            client.write(errors.fatal(errors.SHUTDOWN, "this pod is stopping"))
            return None
        await self._check_password(client, PROBE_USER, bundle.probe_password.encode(), binding)
        if not (monitor := engine.servers.primary.monitor) or not monitor.connection.role:
            raise Refused(errors.TRY_LATER, "this pod has not reached the database yet")
        return PoolKey(monitor.connection.role, bundle.health_database, is_probe=True)

    async def _check_password(self, client: Stream, user: str, secret: bytes | None, binding: bytes) -> None:
        engine = self._engine
        keyring, seed = engine.servers.keyring, engine.config.bundle.probe_password
        credential = await passwords.check_password(
            client, user, secret, binding=binding, seed=seed, cache=keyring.cache
        )
        if user != PROBE_USER and (credential.keys or user not in engine.config.logins):
            is_news, keyring.learned[user] = keyring.learned.get(user) != credential, credential
            if is_news and user in engine.config.logins:
                engine.servers.look_now()

    async def _authenticate(
        self,
        client: Stream,
        request: Startup,
        claim: Claim | None,
        *,
        port: int,
        address: str,
        binding: bytes,
    ) -> tuple[str, Claim | None]:
        engine, user = self._engine, request.user
        config, login = engine.config, engine.config.logins.get(user)
        method = choose_method(
            user, login, config.bundle, port=port, is_encrypted=bool(client.tls), claim=claim
        )
        engine.roster.check_room(user, config.bundle, engine.grant, time.monotonic())
        if negotiation := startup.negotiation(request):
            client.write(negotiation)
        if method is LoginMethod.TOKEN:
            token = await passwords.ask(client, messages.ASK_CLEARTEXT, limit=MAX_TOKEN)
            claim = await self._tokens.review(token.removesuffix(b"\0"), address.rpartition(":")[0])
        elif method is LoginMethod.PASSWORD:
            secret = engine.servers.password(login) if login else None
            if not login and config.lookup:
                engine.sleep.wake(time.monotonic())
                secret = await self.lookup.secret(engine.servers.primary.monitor, config.lookup, user)
            await self._check_password(client, user, secret, binding)
        # The spec may have changed while the client took its time.
        current = engine.config.logins.get(user)
        if (current and current.kind, bool(engine.config.lookup or login)) != (
            login and login.kind,
            bool(config.lookup or login),
        ):
            raise Refused(errors.TRY_LATER, "the pooler's users changed during the login. Connect again")
        if claim:
            check_claim(claim, user, engine.config.bundle)
        engine.roster.check_room(user, engine.config.bundle, engine.grant, time.monotonic())
        self.logins[port][method.value] += 1
        return method.value, claim
