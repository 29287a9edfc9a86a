"""All that the relay knows of one client and of the server connection that it has now.

Every message that gets a reply is entered in `pending`, and leaves it with that reply. The pooler's own
messages are entered too, and their replies are hidden. After an error the server skips all up to the next Sync,
and so does `pending`. A server connection is free when nothing is pending, the server has said that no
transaction is open, and no extended-protocol message has followed the last Sync.

Where the meaning of a message depends on the outcome of an earlier one, the relay does not guess. It blocks
until nothing is pending.
"""

from collections import deque
from typing import Final

from poolwarden.engine.session import hints as hinting
from poolwarden.engine.session.hints import Hints
from poolwarden.engine.session.state import SessionState, Settings
from poolwarden.engine.session.statements import Copies, Statement, Statements, Texts
from poolwarden.engine.session.watchlist import Watchlist
from poolwarden.protocol import messages

# Kinds of request besides a client's message types. Each stands for several messages of the pooler's own.
# HANDOVER ends with the tag of its COMMIT, RESTORE with its one tag, and QUESTION with a ReadyForQuery.
HANDOVER: Final = 1
RESTORE: Final = 2
QUESTION: Final = 3

Reported = dict[bytes, bytes]
Rows = list[list[bytes | None]]


class Request:
    def __init__(self, kind: int, is_own: bool = False) -> None:
        self.kind = kind
        self.is_own = is_own
        self.sql = b""
        self.hints: Hints | None = None
        self.statement: Statement | None = None
        # The statement's name for the client, and for the server.
        self.name = b""
        self.copy_name = b""
        self.earlier_key = b""
        # Whether it changes the client's statements, so that a failure must be undone.
        self.is_change = False
        # What the client gets in place of the server's reply or error.
        self.answer = b""
        # How many command tags it has had, and in which ways its text has been read.
        self.tags = 0
        self.readings = 0
        # For a handover, how many tags come before the replay.
        self.reset_tags = 0


class Question(Request):
    def __init__(self, topic: int) -> None:
        super().__init__(QUESTION, True)
        self.topic = topic
        self.rows: Rows = []
        self.error = b""


class Stats:
    """Totals for one database name."""

    def __init__(self) -> None:
        self.transactions = 0
        self.queries = 0
        self.received = 0
        self.sent = 0
        self.client_parses = 0
        self.server_parses = 0
        self.binds = 0
        self.assignments = 0
        self.transaction_seconds = 0.0
        self.query_seconds = 0.0
        self.wait_seconds = 0.0


class Common:
    """What the clients of one pool have in common."""

    def __init__(self, texts: Texts, watchlist: Watchlist, stats: Stats) -> None:
        self.texts = texts
        self.watchlist = watchlist
        self.stats = stats
        self.most_copies = 0
        self.is_isolated = True
        self.may_unlock = True
        # Whether the end of each statement must be seen as it happens.
        self.is_timed = False


class BackendState:
    """What is known of the session on a server connection."""

    def __init__(self, defaults: Reported, pid: int = 0) -> None:
        self.pid = pid
        self.pending: deque[Request] = deque()
        self.copies = Copies()
        # The server's ParameterStatus values at login and now. A dict is replaced and never changed.
        self.defaults = defaults
        self.reported = defaults
        # Whose session this is. A client gets a new visit whenever it moves, so it never finds an old self.
        self.visit: object = None
        self.settings: Settings | None = None
        self.has_own_statements = False
        # Whether something may have happened to it that no reset undoes.
        self.is_spoiled = False
        # Of a reply that has not all arrived: the part that is kept, or how much is still to pass or to drop.
        self.partial = b""
        self.passing = 0
        self.is_hiding = False


class Conversation:
    def __init__(
        self, common: Common, startup: Settings, is_session: bool, is_replication: bool = False
    ) -> None:
        self.common = common
        # In session mode the client keeps its connection, and its statements keep their names.
        self.is_session = is_session or is_replication
        self.is_replication = is_replication
        self.state = SessionState(startup)
        self.backend: BackendState | None = None
        self.visit: object = None
        # The process id that the client was told at login.
        self.pid = 0

        # From the client: what has not been forwarded, and how long that must grow before it can be.
        self.unsent = b""
        self.arriving: list[bytes] = []
        self.missing = 0
        # How much of a large message is still to come, and whether it is dropped or is SQL to look at.
        self.streaming = 0
        self.is_discarding = False
        self.streamed: Request | None = None
        self.streamed_tail = b""
        self.to_server: list[bytes] = []
        self.to_client: list[bytes] = []

        self.status = messages.IDLE
        # Whether extended-protocol messages have followed the last Sync, and whether any of them is a Bind.
        self.is_batch_open = False
        self.has_bound = False
        self.is_skipping = False
        self.is_copying = False
        self.is_blocked = False
        # Only a Sync may follow the barrier that has just gone.
        self.is_at_barrier = False
        # The next Sync is a barrier, so that a client that always pipelines can be made to let go.
        self.must_yield = False
        self.owes_sync = False
        self.has_begun = False
        self.has_quit = False
        self.has_fatal = False

        # What the client has sent behind a handover that is not yet confirmed, to send again if that fails.
        self.unconfirmed: list[bytes] | None = None
        self.handover_error = b""
        self.is_replay_at_fault = False
        self.replay = b""
        self.unlock_and_replay = b""
        self.replay_of: object = None
        self.replay_for: object = None

        self.statements = Statements(common.texts)
        self.unnamed: Statement | None = None
        self.is_unnamed_here = False
        # The unnamed statement as this batch has left it, if `is_unnamed_in_batch`.
        self.batch_unnamed: Statement | None = None
        self.is_unnamed_in_batch = False
        self.just_bound: Statement | None = None
        # The changes to statements that are pending, and whether some are from a batch before this one.
        self.changes = 0
        self.is_in_doubt = False
        # The statement whose new copy has other columns than the client knows.
        self.stale: Statement | None = None
        # Portals of utility statements, and statements that the server holds under the client's names for now.
        self.portals: dict[bytes, Statement] = {}
        self.exposed: list[bytes] = []
        self.deallocating: list[bytes] = []

        # ParameterStatus values: as of the login, as the client knows them, and as of the last transaction's end.
        self.welcome: Reported = {}
        self.told: Reported = {}
        self.settled: Reported = {}

        # What the open transaction has done, and the one before.
        self.commands = 0
        self.has_failed = False
        self.has_reset_all = False
        self.has_unreported_set = False
        self.has_moved_sequence = False
        self.may_change_watchlist = False
        self.may_need_currval = False
        self.is_in_block = False
        self.was_in_block = False
        self.was_just_reset = False
        self.last_sql = b""
        self.only_set = b""
        self.is_new = True
        self.has_run_since_asking = False
        self.ask_again_at = 0.0
        # The watchlist's version when the transaction began, the catalog's sums as last read, and whether
        # the catalog itself must be read.
        self.judged_by = 0
        self.sums: list[bytes | None] = []
        self.owes_catalog = False
        # The watchlist's count of changes when the sums were asked for, and whether they have been read
        # since the last transaction.
        self.changes_seen = 0
        self.has_checked = False
        # The answer to the question that checks a login.
        self.admission: Question | None = None
        self.has_bad_settings = False

        # How many statements and requests have ended, and the error to give if the pooler has cancelled this one.
        self.finished = 0
        self.timed_out = b""

    def expect(self, request: Request, data: bytes) -> None:
        assert self.backend is not None
        self.backend.pending.append(request)
        self.to_server.append(data)
        if request.is_change:
            self.changes += 1

    def notice(self, hints: Hints, sql: bytes) -> None:
        """A statement with these hints is about to run."""
        if hints.flags & hinting.READS_SEQUENCE:
            self.common.watchlist.reads_sequences = True
        if hints.flags & hinting.NEEDS_EMPTY_DATABASE:
            self.common.watchlist.needs_empty_database = True
        if hints.flags & hinting.MOVES_SEQUENCE:
            self.has_moved_sequence = True
        if hints.flags & (hinting.LIBRARY | hinting.DEALLOCATES) and self.backend is not None:
            self.backend.is_spoiled = True
        if hints.flags & hinting.UNLOCKS:
            self.state.suspected.flags |= self.state.pins & hinting.LOCK
        if hints.flags & (hinting.SETTINGS | hinting.CALLS_SET_CONFIG):
            self.has_unreported_set = True
        if not self.is_session:
            self.state.suspect(hints, sql)

    def block(self) -> bool:
        """Holds the client's messages until nothing is pending. Returns False if nothing is."""
        assert self.backend is not None
        pending = self.backend.pending
        self.is_blocked = len(pending) > 0
        if self.is_blocked and (self.is_batch_open or pending[-1].is_own):
            self.to_server.append(messages.FLUSH_MESSAGE)
        return self.is_blocked

    def is_between_requests(self) -> bool:
        backend = self.backend
        return backend is None or not (
            backend.pending or self.is_batch_open or self.streaming or backend.passing or backend.partial
        )

    def is_between_transactions(self) -> bool:
        return self.status == messages.IDLE and self.is_between_requests()

    def is_running(self) -> bool:
        """Whether the server may be at work on something of the client's."""
        return self.backend is not None and any(request.kind != QUESTION for request in self.backend.pending)

    def is_only_asking(self) -> bool:
        """Whether the server connection is between transactions, or will be when it has answered the pooler."""
        is_mid_request = self.is_batch_open or self.streaming > 0 or self.has_fatal or len(self.to_server) > 0
        if self.backend is None or is_mid_request or self.status != messages.IDLE:
            return False
        return all(request.kind == QUESTION for request in self.backend.pending)

    def set_unnamed(self, statement: Statement | None) -> None:
        if self.unnamed is not None and self.unnamed.is_kept:
            self.statements.forget(self.unnamed)
        self.unnamed, self.is_unnamed_here = statement, True

    def end(self) -> None:
        """Frees what the client has kept."""
        self.set_unnamed(None)
        self.statements.clear()
        self.statements.reserve(0)
        self.unsent, self.arriving = b"", []
