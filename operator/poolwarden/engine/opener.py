"""Opens the server connections that the scheduler asks for, and stops the queries of those that it closes."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from functools import partial

from poolwarden.engine.backend import Backend
from poolwarden.engine.client import Client
from poolwarden.engine.config import Config
from poolwarden.engine.dispatcher import Dispatcher
from poolwarden.engine.pool.model import Slot
from poolwarden.engine.pools import UserPool
from poolwarden.engine.replicas import Replicas
from poolwarden.engine.server.connection import Connection, cause
from poolwarden.engine.server.dial import Unreachable, send_cancel
from poolwarden.engine.server.gateway import LoginRefused
from poolwarden.engine.server.monitor import Monitor
from poolwarden.engine.session.conversation import BackendState
from poolwarden.protocol import errors
from poolwarden.protocol.startup import printable

log = logging.getLogger(__name__)

# A short statement of a client that has hung up gets this long to finish, as it would with no pooler.
_BEFORE_CANCELING = 0.1
_CANCEL_EVERY = 1


def secrets_of(monitor: Monitor, config: Config, user: str) -> list[bytes]:
    if login := config.logins.get(user):
        # The role may have got the Secret's new password a moment ago.
        return list(dict.fromkeys([monitor.checks.password(login), login.password]))
    learned = monitor.gateway.keyring.learned.get(user)
    return [learned.secret] if learned else []


async def _log_in(monitor: Monitor, config: Config, entry: UserPool) -> Connection:
    user, refusal = (
        entry.key.user,
        errors.Refused(errors.NOT_AUTHORIZED, "this role is no longer a user of the pooler"),
    )
    for secret in secrets_of(monitor, config, user):
        try:
            return await monitor.gateway.log_in(user, secret, entry.database, entry.key.fixed)
        except LoginRefused as error:
            if not error.is_for_password:
                raise
            refusal = error
            if user in config.logins:
                monitor.doubt(user)
    raise refusal


def _is_away(error: OSError) -> bool:
    return not isinstance(error, errors.Refused) or error.sqlstate == errors.TRY_LATER


def _tell_waiters(dispatcher: Dispatcher, entry: UserPool, error: OSError) -> None:
    """Clients go on waiting if a connection of theirs will come free, or if the server is only full."""
    pool = entry.pool
    sqlstate = error.sqlstate if isinstance(error, errors.Refused) else ""
    if sqlstate == errors.TOO_MANY_CONNECTIONS or pool.open > pool.opening:
        return
    if isinstance(error, errors.Refused):
        entry.admitted_at = -math.inf
        # A server that is starting or stopping may be back soon, so those that were in the queue stay there.
        dispatcher.turn_away(pool, error.message, sqlstate == errors.TRY_LATER)
    else:
        is_silent = isinstance(error, TimeoutError) or (isinstance(error, Unreachable) and error.is_silent)
        message = errors.fatal(
            errors.CONNECTION_FAILURE, f"the pooler cannot reach the server: {cause(error)}"
        )
        dispatcher.turn_away(pool, message, not is_silent)


async def open_backend(
    dispatcher: Dispatcher, slot: Slot, entry: UserPool, config: Config, replicas: Replicas
) -> None:
    monitor = entry.upstream.monitor
    try:
        if monitor is None:
            raise ConnectionError("the pod has no share of the budget")
        endpoint = monitor.gateway.endpoint
        connection = await _log_in(monitor, config, entry)
    except OSError as error:
        is_news = entry.pool.retry_at < time.monotonic() - 10
        dispatcher.not_opened(slot)
        if is_news and entry.defaults:
            user, database = (printable(name) for name in entry.key[:2])
            log.warning("cannot connect as %r to %r: %r", user, database, cause(error))
        if _is_away(error) and monitor:
            if monitor.may_be_waking:
                return
            # Those who wait may have another replica to go to.
            entry.upstream.failed_at = time.monotonic()
            replicas.tend(time.monotonic())
        if not slot.is_expired and monitor and not entry.upstream.share.is_paused:
            _tell_waiters(dispatcher, entry, error)
        return
    if connection.reported != entry.defaults:
        entry.defaults, entry.welcomes = connection.reported, {}
    entry.admitted_at = time.monotonic()
    wire = connection.stream.wire
    cancel = partial(send_cancel, endpoint, connection.address, connection.cancel_key)
    pid = int.from_bytes(connection.cancel_key[:4])
    backend = Backend(slot, wire, BackendState(entry.defaults, pid), connection.address, cancel)
    log.debug("opened backend %d as %r on %r", pid, *map(printable, entry.key[:2]))
    if wire.is_closed:
        dispatcher.not_opened(slot)
    else:
        dispatcher.opened(backend, connection.stream.take_unread())


async def cancel_query(client: Client, backend: Backend | None) -> None:
    """`backend` is what the client's `cancel` has returned. This returns when the server has acted."""
    if backend is None:
        return
    is_confirmed = False
    try:
        with suppress(OSError):
            await backend.send_cancel()
            is_confirmed = True
    finally:
        client.canceled(backend, is_confirmed)


async def stop_query(backend: Backend) -> None:
    """A backend does not notice the end of its connection until its query ends, and holds a slot until then."""
    await asyncio.sleep(_BEFORE_CANCELING)
    while not backend.wire.is_closed:
        with suppress(OSError):
            await backend.send_cancel()
        await asyncio.sleep(_CANCEL_EVERY)
