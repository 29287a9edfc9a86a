"""Turns a server connection into this client's: a reset of the last one's session, and a replay of its settings.

Both travel ahead of the client's first message, in one transaction and with no Sync. If any part fails, the
server skips all up to the client's own Sync, simple queries too (ignore_till_sync in PostgreSQL's postgres.c).
So the client's statement never runs in a session that is not its own, and can be sent again elsewhere.
"""

from typing import Final

from poolwarden.engine.session.conversation import HANDOVER, RESTORE, BackendState, Conversation, Request
from poolwarden.engine.session.state import ROLE_SETTINGS, Settings
from poolwarden.engine.session.statements import PREFIX
from poolwarden.protocol import messages

_FROM_BYTES: Final = "pg_catalog.convert_from({}, pg_catalog.getdatabaseencoding())"
# This is DISCARD ALL, less what would drop the copies of prepared statements. RESET ALL comes first because it
# lifts the last client's statement_timeout, and it leaves the role.
_RESET: Final = ("RESET ALL", "RESET ROLE", "CLOSE ALL", "UNLISTEN *", "DISCARD TEMP", "DISCARD SEQUENCES")
_RESET_USER: Final = "SET SESSION AUTHORIZATION DEFAULT"
_UNLOCK: Final = "SELECT pg_catalog.pg_advisory_unlock_all()"
# Nearly every client names itself, and one SELECT costs the server about half as much as two.
_UNLOCK_AND_NAME: Final = f"{_UNLOCK}, pg_catalog.set_config('application_name', $1, false)"
# Values are kept in the server's encoding, so that they do not depend on client_encoding.
_SET: Final = f"SELECT pg_catalog.set_config({_FROM_BYTES.format('$1')}, {_FROM_BYTES.format('$2')}, false)"
_OWN: Final = {
    sql: PREFIX + b"own%d" % number
    for number, sql in enumerate(("BEGIN", "COMMIT", *_RESET, _RESET_USER, _UNLOCK, _UNLOCK_AND_NAME, _SET))
}
OWN_NAMES: Final = list(_OWN.values())

_PREPARE_OWN: Final = b"".join(
    [messages.close(name) + messages.parse(name, sql.encode()) for sql, name in _OWN.items()]
)
_BEGIN: Final = messages.run(_OWN["BEGIN"])
_COMMIT: Final = messages.run(_OWN["COMMIT"])
_RESETS: Final = [messages.run(_OWN[sql]) for sql in _RESET]
_RESETTING: Final = b"".join([messages.close(b""), *_RESETS])
_RESETTING_WITH_USER: Final = b"".join(
    [messages.close(b""), _RESETS[0], messages.run(_OWN[_RESET_USER]), *_RESETS[1:]]
)
# Some settings need the login's rights, and a timeout should not apply to the replay itself.
_LAST: Final = (*ROLE_SETTINGS, "transaction_timeout", "statement_timeout")
_RESTORE_NAME: Final = PREFIX + b"restore"


def literal(value: bytes) -> str:
    """SQL for a text, which no setting can make the server read in another way."""
    return _FROM_BYTES.format(f"pg_catalog.decode('{value.hex()}', 'hex')")


def _setting_all(conversation: Conversation, backend: BackendState, settings: Settings) -> bytes:
    startup = conversation.state.startup
    # Drivers name client_encoding and DateStyle at startup, mostly with the server's own values.
    usual = {name.decode().lower() for name, _ in backend.defaults.items() & conversation.welcome.items()}
    names = [name for name in settings if name not in _LAST] + [name for name in _LAST if name in settings]
    return b"".join(
        [
            messages.run(_OWN[_SET], (name.encode("latin-1"), settings[name]))
            for name in names
            if name not in usual or settings[name] != startup.get(name)
        ]
    )


def _unlocking_and_setting_all(
    conversation: Conversation, backend: BackendState, settings: Settings
) -> bytes:
    client_name = settings.get("application_name", b"")
    if not client_name or not client_name.isascii():
        return messages.run(_OWN[_UNLOCK]) + _setting_all(conversation, backend, settings)
    others = {name: value for name, value in settings.items() if name != "application_name"}
    return messages.run(_OWN[_UNLOCK_AND_NAME], (client_name,)) + _setting_all(conversation, backend, others)


def _replay(conversation: Conversation, backend: BackendState, unlocks: bool = False) -> bytes:
    settings = conversation.state.settings
    if conversation.replay_of is not settings or conversation.replay_for is not backend.defaults:
        conversation.replay = _setting_all(conversation, backend, settings)
        conversation.unlock_and_replay = _unlocking_and_setting_all(conversation, backend, settings)
        conversation.replay_of, conversation.replay_for = settings, backend.defaults
    return conversation.unlock_and_replay if unlocks else conversation.replay


def _replay_after_reset(conversation: Conversation, backend: BackendState) -> bytes:
    """RESET ALL has left the role, which may have changed since the server was last asked."""
    settings = conversation.state.settings
    if "role" not in settings and "session_authorization" not in settings:
        return _replay(conversation, backend)
    others = {name: value for name, value in settings.items() if name not in ROLE_SETTINGS}
    return _setting_all(conversation, backend, others)


def _send(conversation: Conversation, backend: BackendState, work: bytes, reset_tags: int = 0) -> None:
    request, opening = (
        Request(HANDOVER, True),
        _BEGIN if backend.has_own_statements else _PREPARE_OWN + _BEGIN,
    )
    request.reset_tags, backend.has_own_statements = 1 + reset_tags, True
    conversation.expect(request, opening + work + _COMMIT)


def attach(conversation: Conversation, backend: BackendState) -> None:
    conversation.backend, conversation.has_begun, conversation.must_yield = backend, False, False
    conversation.judged_by = conversation.common.watchlist.version
    if backend.visit is conversation.visit and backend.visit is not None:
        return
    common, state, is_used = conversation.common, conversation.state, backend.visit is not None
    conversation.visit = backend.visit = object()
    conversation.is_unnamed_here = state.needs_replay = False
    state.to_restore.clear()
    if conversation.is_session:
        backend.copies.drop_all()
    reset_tags = 0
    if not is_used:
        work = _replay(conversation, backend)
    elif common.is_isolated or common.watchlist.reads_sequences or backend.settings != state.settings:
        # The server reports each change of user, wherever it was made.
        is_other_user = backend.reported.get(b"session_authorization") != backend.defaults.get(
            b"session_authorization", b""
        )
        work = _RESETTING_WITH_USER if is_other_user else _RESETTING
        work += _replay(conversation, backend, common.may_unlock)
        reset_tags = len(_RESET) + is_other_user + common.may_unlock
    else:
        work = b""
        backend.copies.surplus.append(b"")
    if work:
        conversation.unconfirmed = []
        _send(conversation, backend, work, reset_tags)
    if conversation.is_session and backend.has_own_statements:
        drop_own_statements(backend)


def drop_own_statements(backend: BackendState) -> None:
    backend.has_own_statements = False
    backend.copies.surplus += OWN_NAMES


def detach(conversation: Conversation) -> None:
    backend, state = conversation.backend, conversation.state
    assert backend is not None
    backend.settings = None if state.needs_replay or state.to_restore else state.settings
    conversation.backend = None


def _take_restore_sql(conversation: Conversation) -> bytes:
    """Sets each startup parameter that may have been reset, if it has been."""
    state = conversation.state
    statements = []
    for name in sorted(state.to_restore, key=lambda name: name in _LAST):
        named = literal(name.encode("latin-1"))
        # pg_settings lists neither the role nor custom settings.
        statements.append(
            f"CASE WHEN coalesce((SELECT source <> 'session' FROM pg_catalog.pg_settings "
            f"WHERE pg_catalog.lower(name) = {named}), pg_catalog.current_setting({named}, true) IN ('', 'none')) "
            f"THEN pg_catalog.set_config({named}, {literal(state.startup[name])}, false) END"
        )
    state.to_restore.clear()
    return f"SELECT {', '.join(statements)}".encode()


def _run_once(sql: bytes) -> bytes:
    """With names of its own, because the client's unnamed statement and portal must stay."""
    name = _RESTORE_NAME
    close_portal = messages.message(b"C", b"P" + name + b"\0")
    return messages.close(name) + close_portal + messages.parse(name, sql) + messages.run(name, (), name)


def catch_up(conversation: Conversation) -> None:
    """Gives the startup parameters back after a reset, before the client's next message."""
    backend, state = conversation.backend, conversation.state
    assert backend is not None
    if state.needs_replay:
        state.needs_replay = False
        if work := _replay_after_reset(conversation, backend):
            _send(conversation, backend, work)
    if state.to_restore and conversation.status != messages.FAILED:
        untimed = (
            b"" if "statement_timeout" in state.to_restore else _run_once(b"SET LOCAL statement_timeout = 0")
        )
        work = _run_once(_take_restore_sql(conversation))
        if conversation.status == messages.IDLE and not conversation.is_batch_open:
            _send(conversation, backend, untimed + work)
        else:
            conversation.expect(Request(RESTORE, True), work)
        backend.copies.surplus.append(_RESTORE_NAME)
