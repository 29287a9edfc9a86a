"""What a command tag says of the session."""

import re
from typing import Final

from poolwarden.engine.session import hints as hinting
from poolwarden.engine.session.conversation import BackendState, Conversation, Request
from poolwarden.engine.session.hints import Hints

_ENDS_IN_RESET_ALL: Final = re.compile(r"(?:^|;)\s*+reset\s++all[\s;]*+\Z")
# One SET of a value, which has the same effect each time.
_ONLY_A_SET: Final = re.compile(r"\s*+set\s(?![^;]*\b(?:default|local|current)\b)[^;]*+;?\s*+")
_SUSPICIONS: Final = {
    b"LISTEN": Hints(hinting.LISTEN),
    b"PREPARE": Hints(hinting.PREPARED),
    b"LOAD": Hints(hinting.LIBRARY),
}
# These may end a pin.
_RELEASES: Final = {
    b"UNLISTEN": hinting.LISTEN,
    b"CLOSE CURSOR": hinting.CURSOR,
    b"CLOSE CURSOR ALL": hinting.CURSOR,
    b"DEALLOCATE": hinting.PREPARED,
    b"DEALLOCATE ALL": hinting.PREPARED,
    b"DISCARD TEMP": hinting.TEMPORARY,
}
# A query with many statements is read once for each of these, and not once for each tag.
_READ_FOR_SETS: Final = 1
_READ_AS_CODE: Final = 2
_READ_FOR_HOLD: Final = 4
_READ_FOR_DEFINITIONS: Final = 8
_QUIET: Final = (b"SELECT", b"BEGIN", b"COMMIT", b"ROLLBACK", b"DELETE", b"FETCH", b"SHOW")
_WRITES: Final = (b"INSERT", b"UPDATE", b"MERGE", b"COPY", b"CALL")
_MAY_BE_TEMPORARY: Final = Hints(hinting.TEMPORARY)
_MAY_BE_HELD: Final = Hints(hinting.CURSOR)
_UNREADABLE: Final = Hints(hinting.UNREADABLE_SETTING)
_ANY_STATE: Final = Hints(hinting.VISIBLE_PINS | hinting.ANY_SETTING)


def note(conversation: Conversation, backend: BackendState, request: Request, tag: bytes) -> None:
    conversation.commands += 1
    conversation.finished += 1
    conversation.has_reset_all = False
    if tag.startswith(_QUIET):
        return
    if tag.startswith(_WRITES):
        conversation.has_moved_sequence = True
    elif tag in (b"SET", b"RESET"):
        _set(conversation, request, tag)
    elif tag == b"DO":
        _do(conversation, request)
    elif tag.startswith((b"CREATE", b"ALTER", b"DROP")):
        _define(conversation, request)
        # A search_path that begins with pg_temp makes any new object temporary.
        conversation.notice(_MAY_BE_TEMPORARY, request.sql)
    elif tag == b"DECLARE CURSOR":
        _declare(conversation, request)
    elif tag in _SUSPICIONS:
        conversation.notice(_SUSPICIONS[tag], request.sql)
    else:
        _release(conversation, backend, tag)


def _set(conversation: Conversation, request: Request, tag: bytes) -> None:
    state = conversation.state
    conversation.has_unreported_set = True
    if request.sql == state.repeated_set and request.sql:
        return
    if not request.readings & _READ_FOR_SETS and request.sql:
        request.readings |= _READ_FOR_SETS
        hints = request.hints or hinting.of_sets(hinting.lowered(request.sql))
        conversation.notice(hints, request.sql)
        state.note_resets(hints.resets)
    elif not request.sql:
        conversation.notice(_UNREADABLE, b"")
    if tag == b"RESET":
        is_last = _ENDS_IN_RESET_ALL.search(hinting.lowered(request.sql[-100:])) is not None
        conversation.has_reset_all = is_last and request.hints is None and b"--" not in request.sql
    elif conversation.commands == 1 and _ONLY_A_SET.fullmatch(hinting.lowered(request.sql)):
        conversation.only_set = request.sql


def _declare(conversation: Conversation, request: Request) -> None:
    if request.sql and not request.readings & _READ_FOR_HOLD:
        request.readings |= _READ_FOR_HOLD
        if request.hints is not None or b"hold" in request.sql.lower():
            conversation.notice(_MAY_BE_HELD, request.sql)


def _define(conversation: Conversation, request: Request) -> None:
    if conversation.may_change_watchlist or (request.sql and request.readings & _READ_FOR_DEFINITIONS):
        return
    request.readings |= _READ_FOR_DEFINITIONS
    watchlist = conversation.common.watchlist
    # A client in session mode does not wait for the catalog to be read, so the list may lack what it has just made.
    is_ahead = conversation.is_session and watchlist.checked_at < 0
    conversation.may_change_watchlist = is_ahead or watchlist.may_change_by(request.sql)


def _do(conversation: Conversation, request: Request) -> None:
    _define(conversation, request)
    conversation.has_moved_sequence = True
    conversation.notice(_ANY_STATE, request.sql)
    if not request.readings & _READ_AS_CODE:
        request.readings |= _READ_AS_CODE
        if b"execute" in request.sql.lower():
            # It may put a definition together at run time.
            conversation.may_change_watchlist = True
        hints = hinting.of_code(request.sql)
        hints.add(request.hints or hinting.NO_HINTS)
        conversation.notice(hints, request.sql)
        conversation.state.note_resets(hints.resets)


def _release(conversation: Conversation, backend: BackendState, tag: bytes) -> None:
    state = conversation.state
    state.suspected.flags |= state.pins & _RELEASES.get(tag, 0)
    if tag == b"DEALLOCATE" and conversation.deallocating:
        name = conversation.deallocating.pop(0)
        if name in conversation.exposed:
            conversation.exposed.remove(name)
            conversation.statements.remove(name)
        elif conversation.is_session:
            conversation.statements.remove(name)
    elif tag in (b"DEALLOCATE ALL", b"DISCARD ALL"):
        conversation.statements.clear()
        conversation.exposed = []
        backend.copies.were_deallocated()
        backend.has_own_statements = False
        if tag == b"DISCARD ALL":
            state.discard_all()
