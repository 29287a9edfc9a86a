"""From a client that has proved who it is to its first ReadyForQuery.

The first login with a set of startup parameters tries them on a server connection. Later ones are answered from
memory, for as long as the server has lately shown that it would let the role into the database.
"""

import asyncio
import math
import re
import time
from functools import partial
from typing import NamedTuple

from poolwarden.engine import connection_log
from poolwarden.engine.client import Client
from poolwarden.engine.engine import Engine
from poolwarden.engine.pools import PoolKey, UserPool
from poolwarden.engine.roster import Member
from poolwarden.engine.rules import may_reach
from poolwarden.engine.session.conversation import Conversation, Reported
from poolwarden.engine.stream import Stream
from poolwarden.protocol import errors, messages
from poolwarden.protocol.errors import Refused
from poolwarden.protocol.startup import MAX_NAME, Parameters, Startup, printable

_ADMISSION_LASTS = 6
_MOST_WELCOMES = 1000
_MOST_FIXED = 16
_APPLICATION = b"application_name"
# The server reports such a name as it is.
_PLAIN_NAME = re.compile(rb"[\x20-\x7e]{0,63}")
_NOT_PLAIN = re.compile(rb"[^\x20-\x7e]")
# These are PostgreSQL's own refusals, by the numbers of admission_sql.
_OBSTACLES = {
    b"1": (errors.BAD_PASSWORD, 'password authentication failed for user "{user}"'),
    b"2": (errors.NOT_AUTHORIZED, 'role "{user}" is not permitted to log in'),
    b"3": ("55000", 'database "{database}" is not currently accepting connections'),
    b"4": (errors.NO_PRIVILEGE, 'permission denied for database "{database}"'),
}


class Arrival(NamedTuple):
    stream: Stream
    startup: Startup
    key: PoolKey
    address: str
    port: int
    # How it has proved who it is, and its ServiceAccount if it has one.
    method: str = ""
    account: str = ""


class _CannotBeReplayed(Exception):
    pass


def _leave(engine: Engine, key: bytes, error: bytes) -> None:
    member = engine.roster.by_key[key]
    engine.roster.remove(key)
    if member.is_logged:
        connection_log.disconnected(member, error)


def _join(engine: Engine, arrival: Arrival, entry: UserPool, settings: dict[bytes, bytes]) -> Member:
    roster, config, startup = engine.roster, engine.config, arrival.startup
    key = roster.new_key(startup.version)
    named = {name.decode("latin-1"): value for name, value in settings.items()}
    conversation = Conversation(entry.common, named, entry.rules.mode == "session", startup.is_replication)
    conversation.pid = int.from_bytes(key[:4])
    client = Client(
        arrival.stream.wire, engine.dispatcher, entry.pool, conversation, partial(_leave, engine, key)
    )
    login = config.logins.get(entry.key.user)
    member = Member(
        client=client,
        entry=entry,
        key=key,
        address=arrival.address,
        port=arrival.port,
        kind=login.kind if login else None,
        is_by_alias=entry.key.database in config.aliases,
        joined_at=time.monotonic(),
        method=arrival.method,
        account=arrival.account,
    )
    roster.add(member)
    return member


def _judge(member: Member) -> None:
    entry, question = member.entry, member.client.conversation.admission
    # Where the catalog is closed to the role, only a new server connection can vouch for a login.
    if question is None or question.error:
        return
    role, database, obstacle = question.rows[0] if question.rows else (b"0", b"0", b"2")
    entry.ids = int(role or 0), int(database or 0)
    entry.admitted_at = -math.inf if obstacle in _OBSTACLES else time.monotonic()
    if obstacle in _OBSTACLES:
        sqlstate, text = _OBSTACLES[obstacle]
        raise Refused(
            sqlstate, text.format(user=printable(entry.key.user), database=printable(entry.database))
        )


async def _check(member: Member) -> Reported:
    client, outcome = member.client, asyncio.get_running_loop().create_future()

    def finish(error: bytes | None) -> None:
        if not outcome.done():
            outcome.set_result(error)

    client.wire.on_close = partial(finish, None)
    client.check(finish)
    error = None if client.wire.is_closed else await outcome
    if error is None:
        raise ConnectionError("the client has hung up")
    if client.conversation.has_bad_settings:
        raise _CannotBeReplayed
    if error:
        raise errors.refusal(error[messages.HEADER :])
    _judge(member)
    return client.conversation.welcome


async def _enter(engine: Engine, arrival: Arrival, key: PoolKey, settings: dict[bytes, bytes]) -> None:
    if not (key.is_probe or may_reach(engine.config, key.user, key.reaches)):
        what = f'database "{printable(key.database)}"' if key.reaches else "physical replication"
        raise Refused(
            errors.NO_PRIVILEGE, f"permission denied for {what}: it is not in the pooler's allowedDatabases"
        )
    entry, now = engine.pools.get(engine.replicas.place(key)), time.monotonic()
    name = settings.get(_APPLICATION)
    is_plain = name is not None and _PLAIN_NAME.fullmatch(name) is not None
    kind: Parameters = tuple((n, b"" if is_plain and n == _APPLICATION else v) for n, v in settings.items())
    if kind in entry.fixed_kinds:
        raise _CannotBeReplayed
    member, entry.logged_in_at = _join(engine, arrival, entry, settings), now
    welcome = entry.welcomes.get(kind)
    try:
        if welcome is None or now - entry.admitted_at > _ADMISSION_LASTS or arrival.startup.is_replication:
            welcome = await _check(member)
            _remember(entry, kind, welcome)
    except BaseException as error:
        member.client.end()
        if isinstance(error, _CannotBeReplayed):
            entry.fixed_kinds = [*entry.fixed_kinds[-_MOST_FIXED:], kind]
        raise
    if name is not None and is_plain and welcome.get(_APPLICATION) != name:
        welcome = welcome | {_APPLICATION: name}
    told = b"".join(messages.parameter_status(*pair) for pair in welcome.items())
    arrival.stream.write(told + messages.message(b"K", member.key) + messages.READY_MESSAGE)
    if engine.config.bundle.logs_connections and not key.is_probe:
        member.is_logged, member.client.conversation.told = True, welcome
        connection_log.logged_in(member)
    member.client.begin(welcome, arrival.stream.take_unread())


def _remember(entry: UserPool, kind: Parameters, welcome: Reported) -> None:
    if len(entry.welcomes) >= _MOST_WELCOMES:
        del entry.welcomes[next(iter(entry.welcomes))]
    entry.welcomes[kind] = welcome


def _with_address(settings: dict[bytes, bytes], address: str) -> dict[bytes, bytes]:
    """The name is cut short so that the address survives, and is plain so that the server keeps its length."""
    ending = f" - {address}".encode()
    name = _NOT_PLAIN.sub(b"?", settings.get(_APPLICATION) or b"app")
    return settings | {_APPLICATION: name[: MAX_NAME - len(ending)] + ending}


async def admit(engine: Engine, arrival: Arrival) -> None:
    """Raises Refused. Otherwise the connection is a Client's from here on."""
    startup, key = arrival.startup, arrival.key
    settings = {
        n: value for n, value in startup.settings.items() if n not in engine.config.ignored_parameters
    }
    if not startup.is_replication:
        adds_address = engine.config.bundle.pooling.address_in_application_name and not key.is_probe
        try:
            await _enter(
                engine, arrival, key, _with_address(settings, arrival.address) if adds_address else settings
            )
        except _CannotBeReplayed:
            pass
        else:
            return
    # Some parameters work only in a startup packet, and for a bad one the server has the right words.
    await _enter(engine, arrival, key._replace(fixed=(*key.fixed, *settings.items())), {})
