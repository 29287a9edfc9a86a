"""From the server to the client."""

from typing import Final

from poolwarden.engine.session import hints as hinting
from poolwarden.engine.session import prepared, questions, tags
from poolwarden.engine.session.conversation import (
    HANDOVER,
    QUESTION,
    BackendState,
    Conversation,
    Question,
    Reported,
    Request,
)
from poolwarden.engine.session.hints import Hints
from poolwarden.protocol import errors, messages
from poolwarden.protocol.messages import (
    BIND,
    BIND_COMPLETE,
    CLOSE,
    CLOSE_COMPLETE,
    COMMAND_COMPLETE,
    COPY_BOTH,
    COPY_DATA,
    COPY_IN,
    DATA_ROW,
    DESCRIBE,
    EMPTY_QUERY,
    ERROR,
    EXECUTE,
    FUNCTION_CALL,
    HEADER,
    NO_DATA,
    NOTIFICATION,
    PARAMETER_DESCRIPTION,
    PARAMETER_STATUS,
    PARSE,
    PARSE_COMPLETE,
    PORTAL_SUSPENDED,
    QUERY,
    READY,
    ROW_DESCRIPTION,
    SYNC,
    Malformed,
    length_at,
)

# Rows stream at any size. Of any other message this much is held, and the rest streams behind it.
_MOST_HELD: Final = 4 << 20
_UNSOLICITED: Final = Request(0)
_UNEXPLAINED: Final = Hints(hinting.ANY_SETTING)
_DERIVED: Final = (b"is_superuser", b"in_hot_standby", b"server_version", b"server_encoding")


def _skip_rows(data: bytes, at: int, end: int) -> int:
    while at + HEADER <= end and (data[at] == DATA_ROW or data[at] == COPY_DATA):
        at += length_at(data, at + 1) + 1
    return at


def _pass_on(out: list[bytes], data: bytes, start: int, end: int) -> None:
    if start < end:
        out.append(data[start:end])


def receive(conversation: Conversation, backend: BackendState, data: bytes, now: float) -> None:
    """Moves what the server has sent to `to_client`, less the replies to the pooler's own messages."""
    if backend.partial:
        data, backend.partial = backend.partial + data, b""
    end, at = len(data), backend.passing
    start = at if backend.is_hiding else 0
    pending, out = backend.pending, conversation.to_client
    while at + HEADER <= end and not conversation.handover_error:
        kind, head = data[at], pending[0] if pending else _UNSOLICITED
        if (kind == DATA_ROW or kind == COPY_DATA) and not head.is_own:
            at = _skip_rows(data, at, end)
            continue
        stop = at + length_at(data, at + 1) + 1
        if stop < at + HEADER or (kind == READY and stop != at + HEADER + 1):
            raise Malformed("the server sent a message of a bad length")
        if stop > end and end - at < _MOST_HELD:
            break
        if 0 < head.kind <= QUESTION:
            instead = _own_reply(conversation, backend, head, kind, data, at + HEADER, stop, now)
        else:
            instead = _reply(conversation, backend, head, kind, data, at + HEADER, stop)
        if instead is not None:
            _pass_on(out, data, start, at)
            _pass_on(out, instead, 0, len(instead))
            start = stop
        at = stop
    backend.passing, backend.is_hiding = max(0, at - end), start > end
    if at < end:
        backend.partial, end = data[at:], at
    _pass_on(out, data, start, end)
    if not pending:
        conversation.is_blocked = False


def _pop(conversation: Conversation, backend: BackendState, kind: int) -> Request:
    if not backend.pending or backend.pending[0].kind != kind:
        raise Malformed("the server sent a reply that no request explains")
    request = backend.pending.popleft()
    if request.is_change:
        conversation.changes -= 1
        conversation.is_in_doubt = conversation.is_in_doubt and conversation.changes > 0
    return request


def _reply(
    conversation: Conversation,
    backend: BackendState,
    head: Request,
    kind: int,
    data: bytes,
    at: int,
    stop: int,
) -> bytes | None:
    """Returns what the client gets in place of the message, or None for the message itself."""
    if kind == READY:
        return _ready(conversation, backend, head, data[at])
    if kind == COMMAND_COMPLETE or kind == EMPTY_QUERY or kind == PORTAL_SUSPENDED:
        if head.kind != QUERY:
            _pop(conversation, backend, EXECUTE)
        if kind == COMMAND_COMPLETE:
            conversation.is_copying = False
            tags.note(conversation, backend, head, data[at : stop - 1])
    elif kind == ROW_DESCRIPTION or kind == NO_DATA:
        if head.kind != QUERY:
            return _described(conversation, backend, data[at:stop] if head.statement is not None else b"")
    elif kind == BIND_COMPLETE:
        _pop(conversation, backend, BIND)
    elif kind == PARSE_COMPLETE or kind == CLOSE_COMPLETE:
        return _completed(
            conversation, _pop(conversation, backend, PARSE if kind == PARSE_COMPLETE else CLOSE)
        )
    else:
        return _rare_reply(conversation, backend, head, kind, data[at:stop], stop <= len(data))
    return None


def _completed(conversation: Conversation, request: Request) -> bytes | None:
    if request.is_own:
        return b""
    if request.is_change and not request.name:
        if request.statement is None:
            conversation.set_unnamed(None)
        else:
            prepared.confirm_unnamed(conversation, request.statement)
    return request.answer or None


def _described(conversation: Conversation, backend: BackendState, description: bytes) -> bytes | None:
    request = _pop(conversation, backend, DESCRIBE)
    if request.is_own:
        prepared.described(conversation, backend, request, messages.row_shape(description))
        return request.answer
    if request.statement is not None:
        request.statement.seen_columns = description
    return None


def _rare_reply(
    conversation: Conversation, backend: BackendState, head: Request, kind: int, body: bytes, is_whole: bool
) -> bytes | None:
    if kind == ERROR:
        instead = _error(conversation, backend, head, body)
        return instead if is_whole else None
    if kind == PARAMETER_STATUS:
        _note_parameter(backend, body)
        return b""
    if kind == NOTIFICATION:
        return _notification(conversation, backend, body) if is_whole else None
    if kind == COPY_IN or kind == COPY_BOTH:
        if len(backend.pending) != 1:
            raise Malformed("a COPY began where the pooler could not foresee it")
        conversation.is_copying, conversation.is_blocked, conversation.is_at_barrier = True, False, False
    elif head.is_own:
        if kind == PARAMETER_DESCRIPTION and head.statement is not None:
            head.statement.types = body
        # The notices of the client's own Parse are its own.
        is_clients = head.kind == PARSE and len(backend.pending) > 1 and len(backend.pending[1].answer) > 0
        return None if is_clients else b""
    return None


def _notification(conversation: Conversation, backend: BackendState, body: bytes) -> bytes | None:
    """A listener knows its own notifications by the process id that it was told at login."""
    if int.from_bytes(body[:4], "big") != backend.pid:
        return None
    return messages.message(b"A", conversation.pid.to_bytes(4, "big") + body[4:])


def _note_parameter(backend: BackendState, body: bytes) -> None:
    name, _, value = body[:-1].partition(b"\0")
    backend.reported = backend.reported | {name: value}


def _error(conversation: Conversation, backend: BackendState, head: Request, body: bytes) -> bytes | None:
    conversation.has_failed, conversation.has_reset_all, conversation.is_copying = True, False, False
    if errors.is_fatal(body) or head is _UNSOLICITED:
        conversation.has_fatal = True
        return None
    if head.kind not in (QUERY, FUNCTION_CALL, SYNC):
        _skip_to_sync(conversation, backend, head)
    elif head.kind == QUERY and b"do" in head.sql.lower():
        # A DO block that fails has no tag, and a lock that it took is still held.
        conversation.notice(Hints(hinting.LOCK | hinting.PREPARED), head.sql)
    sqlstate = errors.field(body, b"C")
    if conversation.timed_out and sqlstate == errors.CANCELED:
        timed_out, conversation.timed_out = conversation.timed_out, b""
        return timed_out
    if head.answer and not head.is_own and sqlstate == errors.UNKNOWN_STATEMENT:
        return head.answer
    if head.copy_name and head.name:
        if sqlstate == errors.UNKNOWN_STATEMENT and head.copy_name in body:
            # Something that no tag showed has deallocated the copies.
            backend.copies.drop_all()
            backend.is_spoiled = True
        return messages.message(b"E", body.replace(head.copy_name, head.name))
    return None


def _skip_to_sync(conversation: Conversation, backend: BackendState, head: Request) -> None:
    pending, skipped = backend.pending, list[Request]()
    while pending and pending[0].kind != SYNC:
        skipped.append(_pop(conversation, backend, pending[0].kind))
    for index in range(len(skipped) - 1, -1, -1):
        prepared.undo(conversation, backend, skipped[index], index == 0)
    conversation.stale = None
    if pending:
        return
    conversation.is_at_barrier = False
    # If only the pooler's own messages came before a simple query, the client has no reason to send a Sync.
    conversation.owes_sync = head.is_own and skipped[-1].kind in (QUERY, FUNCTION_CALL)
    conversation.is_skipping = not conversation.owes_sync
    conversation.is_batch_open = True


def _own_reply(
    conversation: Conversation,
    backend: BackendState,
    head: Request,
    kind: int,
    data: bytes,
    at: int,
    stop: int,
    now: float,
) -> bytes | None:
    if kind == COMMAND_COMPLETE and head.kind != QUESTION:
        head.tags += 1
        if head.kind != HANDOVER or data[at : stop - 1] == b"COMMIT":
            backend.pending.popleft()
            conversation.unconfirmed = None
    elif kind == PARAMETER_STATUS:
        _note_parameter(backend, data[at:stop])
    elif kind == ERROR:
        return _own_error(conversation, backend, head, data[at:stop])
    elif kind == NOTIFICATION:
        # Behind a reset this is one that the last client listened for.
        if conversation.unconfirmed is None:
            return _notification(conversation, backend, data[at:stop]) if stop <= len(data) else None
    elif isinstance(head, Question):
        if kind == DATA_ROW and stop > len(data):
            head.error = b"C54000\0"
        elif kind == DATA_ROW:
            head.rows.append(messages.values_at(data[at:stop], 0))
        elif kind == READY:
            backend.pending.popleft()
            questions.answered(conversation, head, now)
    return b""


def _own_error(conversation: Conversation, backend: BackendState, head: Request, body: bytes) -> bytes | None:
    if head.kind == HANDOVER:
        conversation.is_replay_at_fault = head.tags >= head.reset_tags
        # Where no role may free advisory locks in this way, the rest of the reset must still work.
        if errors.field(body, b"C") == errors.NO_PRIVILEGE and b"pg_advisory_unlock_all" in body:
            conversation.common.may_unlock = False
        _skip_to_sync(conversation, backend, head)
        conversation.handover_error = body
        return b""
    if isinstance(head, Question) and (
        not errors.is_fatal(body) or questions.may_go_unanswered(conversation, backend)
    ):
        head.error = body
        return b""
    return _error(conversation, backend, head, body)


def _ready(conversation: Conversation, backend: BackendState, head: Request, status: int) -> bytes | None:
    _pop(conversation, backend, head.kind if head.kind in (QUERY, FUNCTION_CALL) else SYNC)
    if head.kind == QUERY:
        conversation.set_unnamed(None)
    conversation.status, conversation.has_unreported_set = status, False
    conversation.common.stats.queries += 1
    conversation.finished += 1
    if conversation.exposed and not backend.pending:
        backend.copies.surplus += conversation.exposed
        conversation.exposed = []
    if status == messages.IDLE:
        _end_transaction(conversation, backend)
    else:
        conversation.is_in_block = True
    if backend.reported is conversation.told:
        return None
    news = _tell(conversation, backend)
    return news + messages.message(b"Z", bytes([status])) if news else None


def _end_transaction(conversation: Conversation, backend: BackendState) -> None:
    state = conversation.state
    conversation.common.stats.transactions += 1
    if conversation.has_reset_all:
        conversation.has_reset_all = False
        state.reset_all()
    if conversation.commands != 1 or conversation.has_failed or conversation.is_in_block:
        conversation.only_set = b""
    conversation.was_in_block, conversation.is_in_block = conversation.is_in_block, False
    conversation.commands, conversation.has_run_since_asking = 0, True
    conversation.may_need_currval, conversation.has_moved_sequence = conversation.has_moved_sequence, False
    conversation.has_checked = False
    if conversation.may_change_watchlist:
        # Not sooner, because other connections could not yet see the change.
        conversation.may_change_watchlist = False
        conversation.common.watchlist.changed()
    if conversation.portals and not backend.pending and not conversation.is_batch_open:
        conversation.portals.clear()
    if backend.reported is not conversation.settled:
        if backend.reported != conversation.settled and not state.needs_replay:
            _suspect_changes(conversation, backend.reported)
        conversation.settled = conversation.welcome if state.needs_replay else backend.reported


def _suspect_changes(conversation: Conversation, reported: Reported) -> None:
    """A setting that has changed with no hint of it was set inside a function, or by the server's configuration."""
    for name, value in reported.items():
        setting = hinting.lowered(name)
        is_explained = name in _DERIVED or setting in conversation.state.suspected.names
        if conversation.settled.get(name) != value and not is_explained:
            conversation.notice(_UNEXPLAINED, conversation.last_sql)
            conversation.state.suspected.add_name(setting)


def _tell(conversation: Conversation, backend: BackendState) -> bytes:
    """The server reports what has changed on its connection, and the client must hear what has changed for it."""
    state, shown = conversation.state, backend.reported
    if state.needs_replay or state.to_restore:
        due = state.startup.keys() if state.needs_replay else state.to_restore
        shown = shown | {
            name: value
            for name, value in conversation.welcome.items()
            if hinting.lowered(name) in due and shown.get(name) == backend.defaults.get(name)
        }
    told, conversation.told = conversation.told, shown
    if shown == told:
        return b""
    return b"".join(
        [messages.parameter_status(name, value) for name, value in shown.items() if told.get(name) != value]
    )
