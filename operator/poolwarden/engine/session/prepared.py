"""Parse, Bind, Describe and Close: from the client's names to the copies on its server connection.

Each Parse really goes to the server, so that errors, locks and columns are those of a direct connection. The
pooler adds a Describe to learn the columns. Where a connection has no copy, the statement is parsed again, and
is used only if its columns are still the same.
"""

import re
from typing import Final

from poolwarden.engine.session import exposure
from poolwarden.engine.session import hints as hinting
from poolwarden.engine.session.conversation import BackendState, Conversation, Request
from poolwarden.engine.session.exposure import close_surplus, read_hints
from poolwarden.engine.session.statements import (
    MIB,
    MOST_FOR_A_CLIENT,
    MOST_FOR_ALL,
    MOST_IN_A_STATEMENT,
    PREFIX,
    Statement,
    shared_key,
)
from poolwarden.protocol import errors, messages
from poolwarden.protocol.messages import BIND, CLOSE, DESCRIBE, PARSE, message

_NAME_BYTES: Final = 63
_MOST_PORTALS: Final = 1000
# An unnamed statement counts toward the limits from this size on.
_LARGE: Final = 32768
_NOTHING: Final = PREFIX + b"nothing"
# Drivers know this error by its routine, and prepare the statement again.
_STALE: Final = errors.error(
    errors.FEATURE_NOT_SUPPORTED, "cached plan must not change result type", "RevalidateCachedQuery"
)
_TOO_MUCH: Final = errors.error(
    errors.LIMIT_EXCEEDED,
    f"the pooler keeps at most {MOST_IN_A_STATEMENT // MIB} MiB of one prepared statement, "
    f"{MOST_FOR_A_CLIENT // MIB} MiB for one client and {MOST_FOR_ALL // MIB} MiB for all. "
    "Close statements, or pass large values as parameters",
)
# These settings decide how the server reads a literal, which it does once, at Parse.
_LITERAL: Final = re.compile(rb"'|\$[^0-9]|=\s*null|null\s*=", re.IGNORECASE)
_REPORTED_CONTEXT: Final = (
    b"client_encoding",
    b"DateStyle",
    b"IntervalStyle",
    b"TimeZone",
    b"standard_conforming_strings",
)
_UNREPORTED_CONTEXT: Final = (
    "array_nulls",
    "backslash_quote",
    "lc_monetary",
    "timezone_abbreviations",
    "transform_null_equals",
    "xmloption",
)
_PLAIN_BIND: Final = Request(BIND)
_PLAIN_DESCRIBE: Final = Request(DESCRIBE)
_PLAIN_CLOSE: Final = Request(CLOSE)
_PLAIN_PARSE: Final = Request(PARSE)


def _request(kind: int, statement: Statement | None, name: bytes, copy_name: bytes, is_own: bool) -> Request:
    request = Request(kind, is_own)
    request.statement, request.name, request.copy_name = statement, name, copy_name
    return request


def fail(conversation: Conversation, error: bytes) -> None:
    """Has the server raise an error, so that it aborts and skips as it would. The client gets this one."""
    request = Request(DESCRIBE)
    request.answer = error
    conversation.expect(request, messages.describe(_NOTHING))


def _must_wait(conversation: Conversation) -> bool:
    return conversation.is_in_doubt and conversation.block()


def _send_copy(
    conversation: Conversation, backend: BackendState, statement: Statement, name: bytes, data: bytes
) -> None:
    """Parses and describes. `data` is the client's own Parse from its name's end on, or empty for a replay."""
    copy_name, earlier_key = b"", statement.key
    exposure.expose_executed(conversation, backend, statement)
    if name:
        copy_name = statement.key = backend.copies.add(len(statement.sql), conversation.common.most_copies)
        close_surplus(conversation, backend)
    parsing = (
        message(b"P", copy_name + data) if data else messages.parse(copy_name, statement.sql, statement.types)
    )
    # The client's ParseComplete waits for the Describe, so that the two succeed or fail as one.
    parse = _request(PARSE, statement, name, copy_name, True)
    describe = _request(DESCRIBE, statement, name, copy_name, True)
    describe.answer = messages.PARSE_COMPLETE_MESSAGE if data else b""
    describe.is_change, describe.earlier_key = True, earlier_key
    conversation.expect(parse, parsing)
    conversation.expect(describe, messages.describe(copy_name))
    conversation.common.stats.server_parses += 1
    conversation.is_batch_open = True


def parse(
    conversation: Conversation, backend: BackendState, data: bytes, size: int, is_bound_next: bool
) -> bool:
    """`data` is the message, or its beginning if it is too large to keep. False means that it must wait."""
    name_end = messages.string_end(data, 5, len(data))
    name, is_whole = data[5:name_end][:_NAME_BYTES], len(data) == size
    sql_end = messages.string_end(data, name_end + 1, size) if is_whole else len(data)
    statement = Statement(data[name_end + 1 : sql_end], data[sql_end + 1 :])
    statement.is_whole = is_whole
    if not name:
        _parse_unnamed(conversation, backend, statement, data, is_bound_next)
    elif _must_wait(conversation):
        return False
    elif conversation.is_session:
        _parse_in_session(conversation, statement, name, data)
    else:
        _parse_named(conversation, backend, statement, name, data[name_end:])
    conversation.common.stats.client_parses += 1
    return True


def _parse_unnamed(
    conversation: Conversation, backend: BackendState, statement: Statement, data: bytes, is_bound_next: bool
) -> None:
    conversation.batch_unnamed, conversation.is_unnamed_in_batch = statement, True
    if statement.is_whole and not is_bound_next and not conversation.is_session:
        _send_copy(conversation, backend, statement, b"", data[5:])
        return
    request = Request(PARSE)
    request.statement, request.is_change = statement, True
    conversation.expect(request, data)
    conversation.common.stats.server_parses += 1
    if not statement.is_whole:
        conversation.streamed = request


def _parse_in_session(conversation: Conversation, statement: Statement, name: bytes, data: bytes) -> None:
    """The server keeps the statement. The relay must know only those that it treats in a way of their own."""
    request, statements = _PLAIN_PARSE, conversation.statements
    statement.sql = statement.sql[:_LARGE]
    read_hints(conversation, statement)
    if (
        statement.opening != hinting.PLAIN
        and name not in statements.named
        and statements.has_room(len(statement.sql))
    ):
        statements.add(name, statement)
        request = _request(PARSE, statement, name, b"", False)
        request.is_change = True
    conversation.expect(request, data)


def _parse_named(
    conversation: Conversation, backend: BackendState, statement: Statement, name: bytes, rest: bytes
) -> None:
    if not statement.is_whole or not conversation.statements.has_room(len(rest)):
        conversation.is_discarding = not statement.is_whole
        fail(conversation, _TOO_MUCH)
    elif name in conversation.statements.named:
        # PostgreSQL looks at the name last, so an error in the text comes first.
        spare_name = backend.copies.add(0, conversation.common.most_copies + 1)
        conversation.expect(Request(PARSE, True), message(b"P", spare_name + rest))
        backend.copies.drop(spare_name)
        shown = name.decode(errors="replace")
        fail(conversation, errors.error("42P05", f'prepared statement "{shown}" already exists'))
    else:
        conversation.statements.add(name, statement)
        _send_copy(conversation, backend, statement, name, rest)


def _context(conversation: Conversation, statement: Statement) -> bytes:
    """The settings that the statement was parsed under. If they are not known it is empty, and nothing is shared."""
    state, sql = conversation.state, statement.sql
    if sql.isascii() and _LITERAL.search(sql) is None:
        return b"any"
    # The server reports a new value only at the end of a batch.
    if conversation.has_unreported_set:
        return b""
    if state.suspected.flags & hinting.ANY_SETTING or not state.suspected.names.isdisjoint(
        _UNREPORTED_CONTEXT
    ):
        return b""
    reported = [conversation.told.get(name, b"") for name in _REPORTED_CONTEXT]
    return b"\0".join(reported + [state.settings.get(name, b"") for name in _UNREPORTED_CONTEXT])


def described(conversation: Conversation, backend: BackendState, request: Request, shape: bytes) -> None:
    """The server has answered the pooler's Describe."""
    statement = request.statement
    assert statement is not None
    if not request.name:
        confirm_unnamed(conversation, statement)
    if statement.shape is not None and statement.shape != shape:
        conversation.stale = statement
        conversation.is_unnamed_here = len(request.name) > 0 and conversation.is_unnamed_here
        backend.copies.drop(request.copy_name)
        return
    statement.shape = shape
    if request.name:
        statement.key = shared_key(statement, _context(conversation, statement) or request.copy_name)
        backend.copies.rekey(request.copy_name, statement.key)


def confirm_unnamed(conversation: Conversation, statement: Statement) -> None:
    if conversation.unnamed is not statement:
        conversation.set_unnamed(statement)
        if len(statement.sql) > _LARGE and statement.is_whole:
            conversation.statements.keep(statement)
    conversation.is_unnamed_here = True


def undo(conversation: Conversation, backend: BackendState, request: Request, has_run: bool) -> None:
    """The server has refused this request, or has skipped it."""
    statement = request.statement
    if request.kind == CLOSE:
        if request.is_own:
            backend.copies.surplus.append(request.copy_name)
        elif request.name and statement is not None:
            conversation.statements.add(request.name, statement)
    elif request.kind == PARSE and request.name and not request.is_own:
        conversation.statements.remove(request.name)
    elif request.kind == PARSE and statement is not None and not request.name and has_run:
        # PostgreSQL drops the unnamed statement before it parses the next. A failed replay is no Parse of the client's.
        if conversation.unnamed is not statement:
            conversation.set_unnamed(None)
    elif request.kind == DESCRIBE and request.is_own and statement is not None:
        if request.name:
            backend.copies.drop(request.copy_name)
            statement.key = request.earlier_key
            if request.answer:
                conversation.statements.remove(request.name)
        elif has_run and request.answer:
            conversation.set_unnamed(None)
            backend.copies.surplus.append(b"")


def _find(conversation: Conversation, name: bytes) -> Statement | None:
    if name:
        return conversation.statements.named.get(name)
    return conversation.batch_unnamed if conversation.is_unnamed_in_batch else conversation.unnamed


def _locate(
    conversation: Conversation, backend: BackendState, statement: Statement, name: bytes
) -> bytes | None:
    """The server's name for the statement. With None the message must wait, or has been failed if not blocked."""
    if conversation.stale is statement:
        conversation.stale = None
        fail(conversation, _STALE)
        return None
    if conversation.is_session or name in conversation.exposed:
        return name
    if not name and (conversation.is_unnamed_in_batch or conversation.is_unnamed_here):
        return name
    copy = backend.copies.find(statement.key) if name else None
    if copy is not None:
        return copy.name
    if not statement.is_whole:
        fail(conversation, _TOO_MUCH)
        return None
    if statement.shape is None and statement.seen_columns is not None:
        statement.shape = messages.row_shape(statement.seen_columns)
    _send_copy(conversation, backend, statement, name, b"")
    if statement.shape:
        conversation.block()
        return None
    if not name:
        conversation.batch_unnamed, conversation.is_unnamed_in_batch = statement, True
    return statement.key if name else name


def bind(conversation: Conversation, backend: BackendState, data: bytes, size: int) -> bool:
    portal_end = messages.string_end(data, 5, len(data))
    name_end = messages.string_end(data, portal_end + 1, len(data))
    name = data[portal_end + 1 : name_end][:_NAME_BYTES]
    if (name or not conversation.is_unnamed_in_batch) and _must_wait(conversation):
        return False
    statement = _find(conversation, name)
    request = _PLAIN_BIND
    if statement is not None:
        hints = read_hints(conversation, statement)
        if hints.flags & (hinting.NAMES_STATEMENTS | hinting.LISTS_STATEMENTS):
            if _must_wait(conversation):
                return False
            exposure.expose(conversation, backend, hints, name)
        copy_name = _locate(conversation, backend, statement, name)
        if copy_name is None:
            conversation.is_discarding = not conversation.is_blocked and len(data) < size
            return not conversation.is_blocked
        if hints is not hinting.NO_HINTS:
            _notice_bound(conversation, statement, data[name_end + 1 :] if len(data) == size else b"")
        if copy_name != name:
            request = _request(BIND, statement, name, copy_name, False)
            length = size - 1 + len(copy_name) - (name_end - portal_end - 1)
            data = b"".join(
                [b"B", length.to_bytes(4, "big"), data[5 : portal_end + 1], copy_name, data[name_end:]]
            )
        conversation.last_sql = statement.sql
    if conversation.portals or (statement is not None and statement.opening != hinting.PLAIN):
        _note_portal(conversation, data[5:portal_end][:_NAME_BYTES], statement)
    conversation.expect(request, data)
    conversation.has_bound = True
    conversation.just_bound = None if name else statement
    conversation.common.stats.binds += 1
    return True


def _note_portal(conversation: Conversation, portal: bytes, statement: Statement | None) -> None:
    if statement is None or statement.opening == hinting.PLAIN:
        conversation.portals.pop(portal, None)
        return
    if len(conversation.portals) >= _MOST_PORTALS:
        del conversation.portals[next(iter(conversation.portals))]
    conversation.portals[portal] = statement


def _notice_bound(conversation: Conversation, statement: Statement, values: bytes) -> None:
    hints = statement.hints
    conversation.notice(hints, statement.sql)
    if hints.calls:
        bound = hinting.with_values(hints, messages.bound_values(values) if values else [])
        conversation.notice(bound, statement.sql)


def describe(conversation: Conversation, backend: BackendState, data: bytes) -> bool:
    request = _PLAIN_DESCRIBE
    if data[5:6] != b"S":
        bound = conversation.just_bound
        if bound is not None and bound.shape is None and data[6:7] == b"\0":
            # The client's own Describe shows the columns of the unnamed statement, at no cost.
            request = _request(DESCRIBE, bound, b"", b"", False)
        conversation.expect(request, data)
        return True
    name = data[6 : messages.string_end(data, 6, len(data))][:_NAME_BYTES]
    if (name or not conversation.is_unnamed_in_batch) and _must_wait(conversation):
        return False
    statement = _find(conversation, name)
    if statement is not None and statement.shape == b"" and not conversation.is_session:
        # The server answers this even in a failed transaction, where a new copy could not be made.
        request = Request(CLOSE)
        request.answer = message(b"t", statement.types) + messages.NO_DATA_MESSAGE
        data = messages.close(_NOTHING)
    elif statement is not None and conversation.stale is statement:
        conversation.stale = None
        fail(conversation, message(b"t", statement.types) + _STALE)
        return True
    elif statement is not None:
        exposure.expose_executed(conversation, backend, statement)
        copy_name = _locate(conversation, backend, statement, name)
        if copy_name is None:
            return not conversation.is_blocked
        request, data = _request(DESCRIBE, None, name, copy_name, False), messages.describe(copy_name)
    conversation.expect(request, data)
    return True


def close(conversation: Conversation, backend: BackendState, data: bytes) -> bool:
    request = _PLAIN_CLOSE
    if data[5:6] == b"S":
        name = data[6 : messages.string_end(data, 6, len(data))][:_NAME_BYTES]
        if not name:
            request = Request(CLOSE)
            request.is_change = conversation.is_unnamed_in_batch = True
            conversation.batch_unnamed = None
        elif _must_wait(conversation):
            return False
        elif name in conversation.statements.named:
            request = _request(CLOSE, conversation.statements.named[name], name, name, False)
            request.is_change = True
            conversation.statements.remove(name)
            if name in conversation.exposed:
                conversation.exposed.remove(name)
                backend.copies.surplus.append(name)
        elif conversation.state.pins & hinting.PREPARED:
            conversation.state.suspected.flags |= hinting.PREPARED
    conversation.expect(request, data)
    return True
