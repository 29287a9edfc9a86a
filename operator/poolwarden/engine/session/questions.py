"""What the pooler asks the server when a transaction has ended, and what it makes of the answers.

The client has its reply by then, and may send its next request at once. Asking leaves rollbacks, savepoints
and failed try-locks to the server. A question that fails keeps the client on its connection and is asked again.
"""

from typing import Final

from poolwarden.engine.session import handover
from poolwarden.engine.session import hints as hinting
from poolwarden.engine.session.conversation import BackendState, Conversation, Question
from poolwarden.engine.session.hints import Hints
from poolwarden.engine.session.watchlist import CHECK_EVERY, CHECK_FOR_A_NEW_CLIENT
from poolwarden.protocol import errors, messages

_STATE: Final = 1
_SUMS: Final = 2
_CATALOG: Final = 3
_ADMISSION: Final = 4
_RETRY_AFTER: Final = 0.2

_HEX: Final = "pg_catalog.encode(pg_catalog.convert_to({}, pg_catalog.getdatabaseencoding()), 'hex')"
# Any role may set these, so their value can be replayed without asking pg_settings, which is 40 times slower,
# whether the client has set them.
_EVERYDAY: Final = frozenset(
    (
        *("application_name", "client_encoding", "client_min_messages", "datestyle", "extra_float_digits"),
        *(
            "idle_in_transaction_session_timeout",
            "intervalstyle",
            "jit",
            "lock_timeout",
            "role",
            "search_path",
        ),
        *(
            "session_authorization",
            "standard_conforming_strings",
            "statement_timeout",
            "timezone",
            "work_mem",
        ),
    )
)
_PINS: Final = {
    hinting.LOCK: "pg_catalog.pg_locks WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid()",
    hinting.TEMPORARY: "pg_catalog.pg_depend WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass "
    "AND refobjid = pg_catalog.pg_my_temp_schema()",
    hinting.LISTEN: "pg_catalog.pg_listening_channels()",
    hinting.CURSOR: "pg_catalog.pg_cursors WHERE is_holdable",
    hinting.PREPARED: "pg_catalog.pg_prepared_statements WHERE from_sql",
}
_ALL_SETTINGS: Final = (
    f"SELECT {_HEX.format('pg_catalog.lower(name)')}, {_HEX.format('pg_catalog.current_setting(name)')} "
    "FROM pg_catalog.pg_settings WHERE source = 'session' AND name !~ '^(transaction_(?!timeout)|statement_timeout)'"
)
_TIMEOUT: Final = "statement_timeout"
_UNTIMED: Final = f"SET LOCAL {_TIMEOUT} = 0"
_PIN_ROW: Final = b"pin"


def admission_sql(pairs: str) -> str:
    """For each (role, database) by id, what would keep a new login out: 0 for nothing, or a number from 1 to 4."""
    return (
        "SELECT r.oid, d.oid, CASE WHEN rolvaliduntil < pg_catalog.now() THEN 1 WHEN NOT rolcanlogin THEN 2 "
        "WHEN NOT datallowconn THEN 3 WHEN NOT pg_catalog.has_database_privilege(r.oid, d.oid, 'CONNECT') THEN 4 "
        f"ELSE 0 END FROM ({pairs}) pair (role, database) "
        "JOIN pg_catalog.pg_roles r ON r.oid = role JOIN pg_catalog.pg_database d ON d.oid = database"
    )


_OWN_ADMISSION: Final = admission_sql(
    "SELECT userid, datid FROM pg_catalog.pg_stat_get_backend_idset() id, "
    "pg_catalog.pg_stat_get_backend_userid(id) userid, pg_catalog.pg_stat_get_backend_dbid(id) datid "
    "WHERE pg_catalog.pg_stat_get_backend_pid(id) = pg_catalog.pg_backend_pid()"
)


def _ask(conversation: Conversation, question: Question, sql: bytes) -> None:
    conversation.expect(question, messages.query(sql))
    # A simple query drops the unnamed statement.
    conversation.is_unnamed_here = False


def ask_admission(conversation: Conversation) -> None:
    conversation.admission = Question(_ADMISSION)
    _ask(conversation, conversation.admission, f"{_UNTIMED}; {_OWN_ADMISSION}".encode())


def _setting(name: str) -> str:
    raw = name.encode("latin-1")
    # A name has passed Hints.add_name, or came from the server, so it holds no quote.
    named = f"'{name}'" if raw.isascii() and "'" not in name and "\\" not in name else handover.literal(raw)
    return f"SELECT '{raw.hex()}', " + _HEX.format(f"pg_catalog.current_setting({named}, true)")


def _settings_sql(conversation: Conversation, asked: Hints) -> list[str]:
    if conversation.has_failed or any("." not in name and name not in _EVERYDAY for name in asked.names):
        asked.flags |= hinting.ANY_SETTING
    if not asked.flags & hinting.ANY_SETTING:
        return [" UNION ALL ".join([_setting(name) for name in sorted(asked.names)])]
    # pg_settings lists neither the role nor custom settings, but it does list those of a loaded extension.
    unlisted = [
        f"{_setting(name)} WHERE {handover.literal(name.encode('latin-1'))} NOT IN (SELECT name FROM listed)"
        for name in sorted({*asked.names, *conversation.state.settings})
        if "." in name or name in ("role", "session_authorization")
    ]
    listed = "WITH listed AS (SELECT pg_catalog.lower(name) AS name FROM pg_catalog.pg_settings) "
    # This one can take longer than the client's statement_timeout, which must be read before it is lifted.
    return [_setting(_TIMEOUT), _UNTIMED, " UNION ALL ".join([listed + _ALL_SETTINGS, *unlisted])]


def _ask_state(conversation: Conversation) -> None:
    state, question = conversation.state, Question(_STATE)
    asked, statements = Hints(state.suspected.flags & hinting.VISIBLE_PINS), []
    # A pinned client goes nowhere, so its settings can wait.
    if state.suspected.flags & hinting.SETTINGS and not state.pins:
        asked.add(state.suspected)
        statements += _settings_sql(conversation, asked)
        question.sql, conversation.only_set, state.suspected = conversation.only_set, b"", Hints()
    state.suspected.flags &= ~hinting.VISIBLE_PINS
    if asked.flags & hinting.VISIBLE_PINS:
        checks = [
            f"SELECT 'pin', {flag} WHERE EXISTS (SELECT FROM {_PINS[flag]})"
            for flag in _PINS
            if asked.flags & flag
        ]
        statements += [_UNTIMED, " UNION ALL ".join(checks)]
        conversation.has_run_since_asking = False
    question.hints = asked
    _ask(conversation, question, "; ".join(statements).encode())


def ask_next(conversation: Conversation, now: float) -> bool:
    """Call it between transactions. Returns whether there is something to ask, though perhaps not yet."""
    state, watchlist = conversation.state, conversation.common.watchlist
    flags = state.suspected.flags & (hinting.VISIBLE_PINS if state.pins else hinting.STATE)
    is_check_due = not conversation.has_checked and now - watchlist.checked_at > (
        CHECK_FOR_A_NEW_CLIENT if conversation.is_new else CHECK_EVERY
    )
    conversation.is_new = False
    if not (flags or is_check_due or conversation.owes_catalog):
        conversation.has_failed = conversation.has_failed and state.suspected.flags != 0
        return False
    if now < conversation.ask_again_at:
        return True
    if conversation.owes_catalog:
        _ask(conversation, Question(_CATALOG), watchlist.catalog_query())
    elif is_check_due:
        # While the list is known to be stale, every client's transaction must be judged by the new one.
        if watchlist.sums == watchlist.read_at_sums and watchlist.checked_at > 0:
            watchlist.checked_at = now
        conversation.changes_seen = watchlist.changes
        _ask(conversation, Question(_SUMS), watchlist.sums_query())
    else:
        handover.catch_up(conversation)
        _ask_state(conversation)
    return True


def may_go_unanswered(conversation: Conversation, backend: BackendState) -> bool:
    """Whether the client has lost nothing with a connection that was only reading the catalog."""
    state = conversation.state
    is_tied = conversation.is_session or state.pins != 0 or state.suspected.flags != 0
    asked = [request.topic for request in backend.pending if isinstance(request, Question)]
    return (
        not is_tied
        and asked in ([_SUMS], [_CATALOG])
        and len(backend.pending) == 1
        and not conversation.is_batch_open
    )


def recheck_pins(conversation: Conversation) -> None:
    """A pin can end in ways that no tag shows, such as DROP … CASCADE or a function that unlocks."""
    if conversation.has_run_since_asking:
        conversation.state.suspected.flags |= conversation.state.pins & hinting.VISIBLE_PINS


def _text(value: bytes | None) -> bytes:
    return bytes.fromhex((value or b"").decode())


def _take_state(conversation: Conversation, question: Question, asked: Hints) -> None:
    state = conversation.state
    state.pins &= ~(asked.flags & hinting.VISIBLE_PINS)
    settings = dict(state.startup if asked.flags & hinting.ANY_SETTING else state.settings)
    for row in question.rows:
        if row[0] == _PIN_ROW and len(row) == 2:
            state.pins |= int(row[1] or b"0")
        elif len(row) == 2 and row[1] is not None:
            settings[_text(row[0]).decode("latin-1")] = _text(row[1])
    if settings.get(_TIMEOUT) == b"0" and _TIMEOUT not in asked.names and _TIMEOUT not in state.settings:
        del settings[_TIMEOUT]
    if asked.flags & hinting.SETTINGS:
        state.settings = state.settings if settings == state.settings else settings
        if not state.suspected.flags & hinting.SETTINGS:
            state.repeated_set = question.sql
        if (
            settings.get("search_path", b"").lstrip(b'" ').startswith(b"pg_temp")
            or "temp_buffers" in asked.names
        ):
            # Such a session can make temporary objects with no word for it, or cannot move to one that had some.
            state.suspect(Hints(hinting.UNREADABLE_SETTING), conversation.last_sql)


def _take_catalog(conversation: Conversation, question: Question, now: float) -> None:
    watchlist = conversation.common.watchlist
    if question.topic == _CATALOG:
        watchlist.read(question.rows, conversation.sums)
        conversation.owes_catalog = False
    else:
        conversation.sums = watchlist.sums = question.rows[0] if question.rows else []
        conversation.owes_catalog = watchlist.sums != watchlist.read_at_sums
    conversation.has_checked = True
    # A change that came while the question was under way is left to the next transaction that ends.
    is_stale = conversation.owes_catalog or conversation.changes_seen != watchlist.changes
    watchlist.checked_at = -1e9 if is_stale else now
    if not conversation.owes_catalog and watchlist.words and conversation.judged_by != watchlist.version:
        # The transaction that has just ended was judged by an older list.
        anything = Hints()
        for hints in watchlist.words.values():
            anything.names |= hints.names
            anything.flags |= hints.flags & (hinting.VISIBLE_PINS | hinting.SETTINGS)
        conversation.state.suspect(anything, conversation.last_sql)
        conversation.judged_by = watchlist.version
        sql = conversation.last_sql
        conversation.notice(watchlist.hints(sql, hinting.lowered(sql)), sql)


def answered(conversation: Conversation, question: Question, now: float) -> None:
    asked = question.hints
    if not question.error:
        if asked is not None:
            _take_state(conversation, question, asked)
        elif question.topic in (_SUMS, _CATALOG):
            _take_catalog(conversation, question, now)
        return
    is_passing = errors.field(question.error, b"C")[:2] in ("57", "55", "40")
    if asked is not None:
        conversation.state.suspected.add(asked)
        conversation.ask_again_at = now + _RETRY_AFTER
        if not is_passing:
            # The server will never tell, so the client stays where its state is.
            conversation.state.suspected = Hints()
            conversation.notice(Hints(hinting.LIBRARY), conversation.last_sql)
    elif question.topic in (_SUMS, _CATALOG):
        conversation.ask_again_at = now + _RETRY_AFTER
        if not is_passing:
            conversation.owes_catalog = False
            conversation.common.watchlist.forbidden(now)
