"""From the client to the server."""

from typing import Final

from poolwarden.engine.session import exposure, handover, prepared
from poolwarden.engine.session import hints as hinting
from poolwarden.engine.session.conversation import BackendState, Conversation, Question, Request
from poolwarden.engine.session.hints import Hints
from poolwarden.protocol import messages
from poolwarden.protocol.messages import (
    BIND,
    CLOSE,
    COPY_DATA,
    COPY_DONE,
    COPY_FAIL,
    DESCRIBE,
    EXECUTE,
    FLUSH,
    FUNCTION_CALL,
    HEADER,
    PARSE,
    QUERY,
    SYNC,
    TERMINATE,
    Malformed,
    length_at,
)

# A message up to this size is forwarded whole. Of a larger one only this much is held, unless it is a Parse.
WHOLE: Final = 32768
# These are PostgreSQL's own limits, from libpq.h.
_MOST_IN_A_SMALL: Final = 10001
_MOST_IN_A_LARGE: Final = (1 << 30) - 1
_MOST_UNCONFIRMED: Final = 16
_OVERLAP: Final = 512
_PLAIN_SYNC: Final = Request(SYNC)
_PLAIN_EXECUTE: Final = Request(EXECUTE)


def feed(conversation: Conversation, data: bytes) -> bool:
    """Takes what the client has sent. Returns False if there is no use in calling `forward` yet."""
    conversation.common.stats.received += len(data)
    if conversation.missing > len(data):
        conversation.missing -= len(data)
        conversation.arriving.append(data)
        return False
    conversation.missing = 0
    if conversation.unsent:
        data = b"".join([conversation.unsent, *conversation.arriving, data])
        conversation.arriving = []
    conversation.unsent = data
    return True


def _check(kind: int, size: int) -> None:
    if kind in (QUERY, PARSE, BIND, COPY_DATA, FUNCTION_CALL):
        most = _MOST_IN_A_LARGE
    elif kind in (SYNC, FLUSH):
        most = HEADER
    elif kind in (EXECUTE, DESCRIBE, CLOSE, COPY_DONE, COPY_FAIL, TERMINATE):
        most = _MOST_IN_A_SMALL
    else:
        raise Malformed(f"invalid frontend message type {kind}")
    if not HEADER <= size <= most:
        raise Malformed("invalid message length")


def forward(conversation: Conversation) -> bool:
    """Moves what it can from `unsent` to `to_server`. Returns True if it needs a server connection to go on."""
    data = conversation.unsent
    at = _stream(conversation, data) if conversation.streaming else 0
    if conversation.owes_sync and not conversation.streaming:
        conversation.owes_sync = False
        _sync(conversation)
    end, needs_backend = len(data), False
    while at + HEADER <= end and not (
        conversation.is_blocked or conversation.missing or conversation.has_quit
    ):
        kind, size = data[at], length_at(data, at + 1) + 1
        _check(kind, size)
        if (
            conversation.is_copying
            or conversation.is_skipping
            or kind >= COPY_DONE
            or kind in (FLUSH, TERMINATE)
        ):
            taken = _aside(conversation, data, at, kind, size)
        elif end - at < min(size, WHOLE):
            conversation.missing, taken = min(size, WHOLE) - (end - at), 0
        elif conversation.backend is None:
            needs_backend, taken = True, 0
        else:
            taken = _request(conversation, conversation.backend, data, at, kind, size)
        if not taken:
            break
        at += taken
    if at:
        if conversation.unconfirmed is not None:
            conversation.unconfirmed.append(data[:at])
        conversation.unsent = data[at:]
    return needs_backend


def _stream(conversation: Conversation, data: bytes) -> int:
    part = data[: conversation.streaming]
    conversation.streaming -= len(part)
    if not conversation.is_discarding and part:
        conversation.to_server.append(part)
        if conversation.streamed is not None:
            _look_at_part(conversation, conversation.streamed, part)
    if not conversation.streaming:
        conversation.is_discarding, conversation.streamed, conversation.streamed_tail = False, None, b""
    return len(part)


def _look_at_part(conversation: Conversation, request: Request, part: bytes) -> None:
    sql = conversation.streamed_tail + part
    text = hinting.lowered(sql)
    conversation.streamed_tail = sql[-_OVERLAP:]
    conversation.notice(conversation.common.watchlist.hints(sql, text), sql)
    if request.hints is None:
        request.hints = Hints()
    if "set" in text:
        request.hints.add(hinting.of_sets(text))


def _aside(conversation: Conversation, data: bytes, at: int, kind: int, size: int) -> int:
    """A message that begins no request. Returns how many bytes it has taken."""
    end = len(data)
    if kind == TERMINATE:
        # What the client sent before it said goodbye still runs.
        conversation.has_quit = (
            conversation.is_copying or not conversation.is_running() or not conversation.block()
        )
        return 0
    if conversation.is_copying and kind == COPY_DATA:
        stop = at + size
        while stop + HEADER <= end and data[stop] == COPY_DATA and 4 <= length_at(data, stop + 1) < WHOLE:
            stop += length_at(data, stop + 1) + 1
        conversation.to_server.append(data[at:stop])
        conversation.streaming = max(0, stop - end)
        return min(stop, end) - at
    taken = min(size, end - at)
    conversation.streaming = size - taken
    if conversation.is_copying and kind not in (SYNC, FLUSH):
        _end_copy(conversation, data[at : at + taken])
    elif conversation.is_skipping and kind == SYNC:
        conversation.is_skipping = False
        _sync(conversation)
    elif (
        kind == FLUSH
        and conversation.is_batch_open
        and not (conversation.is_copying or conversation.is_skipping)
    ):
        conversation.to_server.append(messages.FLUSH_MESSAGE)
    else:
        # The server would ignore it too. Whether it had read a Sync when a COPY failed could not be told.
        conversation.is_discarding = conversation.streaming > 0
    return taken


def _end_copy(conversation: Conversation, data: bytes) -> None:
    assert conversation.backend is not None
    conversation.is_copying = False
    conversation.to_server.append(data)
    # A simple query can hold a second COPY.
    conversation.is_blocked = conversation.backend.pending[0].kind == QUERY


def _sync(conversation: Conversation) -> None:
    if conversation.backend is None:
        conversation.to_client.append(messages.READY_MESSAGE)
        return
    conversation.expect(_PLAIN_SYNC, messages.SYNC_MESSAGE)
    _end_batch(conversation)
    if conversation.is_at_barrier or conversation.must_yield or conversation.unconfirmed is not None:
        conversation.is_blocked = True
    conversation.is_at_barrier = False


def _end_batch(conversation: Conversation) -> None:
    conversation.is_batch_open = conversation.has_bound = conversation.is_unnamed_in_batch = False
    conversation.batch_unnamed = conversation.just_bound = None
    conversation.is_in_doubt = conversation.changes > 0
    conversation.has_begun = True


def _prepare_the_way(conversation: Conversation, backend: BackendState, size: int) -> bool:
    """Sends what the pooler must before a request of the client's. False means that the request must wait."""
    if conversation.is_at_barrier:
        conversation.is_at_barrier = False
        if conversation.block():
            return False
    unconfirmed = conversation.unconfirmed
    if unconfirmed is not None and (size > WHOLE or len(unconfirmed) >= _MOST_UNCONFIRMED):
        return not conversation.block()
    if conversation.state.needs_replay or conversation.state.to_restore:
        if conversation.block():
            return False
        handover.catch_up(conversation)
    if conversation.common.is_timed and backend.pending and backend.pending[-1].kind == EXECUTE:
        # The server would hold the replies of a whole pipeline back until its Sync.
        conversation.to_server.append(messages.FLUSH_MESSAGE)
    if backend.copies.surplus:
        exposure.close_surplus(conversation, backend)
    return True


def _request(
    conversation: Conversation, backend: BackendState, data: bytes, at: int, kind: int, size: int
) -> int:
    if kind == SYNC:
        _sync(conversation)
        return size
    if not _prepare_the_way(conversation, backend, size):
        return 0
    taken = min(size, len(data) - at)
    if kind == PARSE and size > WHOLE:
        is_kept = conversation.statements.has_room(size) and not conversation.is_session
        conversation.statements.reserve(size if is_kept and taken < size else 0)
        if is_kept and taken < size:
            conversation.missing = size - taken
            return 0
    part = data[at : at + taken]
    if kind in (QUERY, FUNCTION_CALL):
        if not _simple(conversation, backend, part, kind, size):
            return 0
    elif _extended(conversation, backend, part, kind, size, data[at + taken : at + taken + 1] == b"B"):
        conversation.is_batch_open = conversation.has_begun = True
    else:
        return 0
    conversation.streaming = size - taken
    return taken


def _extended(
    conversation: Conversation, backend: BackendState, data: bytes, kind: int, size: int, is_bound_next: bool
) -> bool:
    if kind == BIND:
        return prepared.bind(conversation, backend, data, size)
    if kind == EXECUTE:
        _execute(conversation, data)
        return True
    if kind == PARSE:
        return prepared.parse(conversation, backend, data, size, is_bound_next)
    if kind == DESCRIBE:
        return prepared.describe(conversation, backend, data)
    return prepared.close(conversation, backend, data)


def _execute(conversation: Conversation, data: bytes) -> None:
    request, opening = _PLAIN_EXECUTE, hinting.PLAIN
    if conversation.portals:
        statement = conversation.portals.get(data[5 : messages.string_end(data, 5, len(data))][:63])
        if statement is not None:
            request, opening = Request(EXECUTE), statement.opening
            request.sql = statement.sql
    conversation.expect(request, data)
    conversation.just_bound = None
    if opening == hinting.COPY:
        conversation.is_batch_open = True
        conversation.block()
    elif opening == hinting.BARRIER or conversation.exposed:
        conversation.is_at_barrier = True


def _simple(conversation: Conversation, backend: BackendState, data: bytes, kind: int, size: int) -> bool:
    """A request that ends with its own ReadyForQuery. It is always a barrier, as it may hold any statement."""
    # Behind extended messages it may be skipped, and then no ReadyForQuery comes.
    if conversation.is_batch_open and conversation.block():
        return False
    request = Request(kind)
    if kind == FUNCTION_CALL:
        conversation.notice(hinting.of_function(data[5:9]), b"")
    elif len(data) < size:
        request.sql, conversation.streamed = data[5:], request
        _look_at_part(conversation, request, request.sql)
    else:
        request.sql = data[5:-1]
        hints = conversation.common.watchlist.hints(request.sql, hinting.lowered(request.sql))
        if hints is not hinting.NO_HINTS:
            if hints.flags & (hinting.NAMES_STATEMENTS | hinting.LISTS_STATEMENTS):
                if conversation.is_in_doubt and conversation.block():
                    return False
                exposure.expose(conversation, backend, hints)
            conversation.notice(hints, request.sql)
            if hints.calls:
                # Only PREPARE has parameters here, and their values will not be seen.
                conversation.notice(hinting.with_values(hints, []), request.sql)
    conversation.last_sql = request.sql
    conversation.expect(request, data)
    _end_batch(conversation)
    conversation.is_blocked = True
    return True


def refuse_first(conversation: Conversation, error: bytes) -> None:
    """Fails the request that waits for a server connection, as the server would fail it."""
    data = conversation.unsent
    conversation.to_client.append(error)
    if data[0] in (QUERY, FUNCTION_CALL):
        size = length_at(data, 1) + 1
        conversation.unsent, conversation.streaming = data[size:], max(0, size - len(data))
        conversation.is_discarding = conversation.streaming > 0
        conversation.to_client.append(messages.READY_MESSAGE)
    else:
        conversation.is_skipping = True


def take_back(conversation: Conversation) -> None:
    """After a failed handover: the server has run nothing, and all that the client sent is unsent again."""
    conversation.unsent = b"".join(
        [*(conversation.unconfirmed or []), conversation.unsent, *conversation.arriving]
    )
    conversation.arriving, conversation.missing, conversation.streaming = [], 0, 0
    conversation.unconfirmed, conversation.handover_error = None, b""
    conversation.is_skipping = conversation.is_blocked = conversation.is_at_barrier = False
    conversation.is_discarding = conversation.owes_sync = False
    conversation.to_server, conversation.exposed, conversation.changes = [], [], 0
    conversation.backend = conversation.visit = conversation.admission = None
    conversation.portals.clear()
    _end_batch(conversation)


def end_idle_batch(conversation: Conversation) -> bool:
    """Sends a Sync for a client that has only prepared and gone quiet, as asyncpg does. Returns whether it did."""
    backend = conversation.backend
    if backend is None or backend.pending or conversation.status != messages.IDLE or conversation.unsent:
        return False
    if (
        not conversation.is_batch_open
        or conversation.has_bound
        or conversation.is_skipping
        or conversation.streaming
    ):
        return False
    conversation.expect(Question(0), messages.SYNC_MESSAGE)
    _end_batch(conversation)
    return True
