"""A client that has logged in: it borrows a server connection for each transaction, and relays both ways."""

import time
from collections.abc import Callable
from typing import Final

from poolwarden.engine.backend import Backend
from poolwarden.engine.dispatcher import Borrower, Dispatcher
from poolwarden.engine.pool.model import Pool
from poolwarden.engine.session import handover, parting, questions, replies, requests
from poolwarden.engine.session.conversation import Common, Conversation, Reported
from poolwarden.engine.wire import NARROW, WIDE, Wire
from poolwarden.protocol import errors, messages
from poolwarden.protocol.messages import Malformed

# While a client cannot go on, this much of what it sends is read, so that its hanging up is seen.
_MOST_HELD: Final = 16384
_KEPT_FOR_CURRVAL: Final = 1.0
_MOST_REPLAYS: Final = 5
_CANCELED: Final = errors.error(errors.CANCELED, "canceling statement due to user request")
_SERVER_LOST: Final = errors.fatal(errors.CONNECTION_FAILURE, "the pooler lost its connection to the server")
_FAULT: Final = errors.fatal(errors.INTERNAL_ERROR, "the pooler has closed this connection after a fault")


class Client(Borrower):
    def __init__(
        self,
        wire: Wire,
        dispatcher: Dispatcher,
        pool: Pool,
        conversation: Conversation,
        on_gone: Callable[[bytes], None],
    ) -> None:
        super().__init__(pool)
        self.wire = wire
        self.conversation = conversation
        self.backend: Backend | None = None
        self.is_gone = False
        self.active_at = time.monotonic()
        # How hard the pooler tries to close it, and what it is then told.
        self.parting = parting.STAYS
        self.farewell = b""
        # Until the login is complete, this hears of the check's outcome: an error for the client, or nothing.
        self.on_checked: Callable[[bytes], None] | None = None
        self._dispatcher = dispatcher
        self._on_gone = on_gone
        # The pool that its next transaction is to use, if that is another.
        self.next_pool: tuple[Pool, Common] | None = None
        self._last_error = b""
        self._is_welcomed = False
        self._is_canceled = False
        self._failed_replays = 0
        self._query_began = 0.0
        self._transaction_began = 0.0
        self._replies = self._on_replies
        self._lost = self._on_lost
        self._room = self._on_room

    def check(self, on_checked: Callable[[bytes], None]) -> None:
        """Tries the login's role and settings on a server connection."""
        self.on_checked = on_checked
        self._borrow(time.monotonic())

    def begin(self, welcome: Reported, unread: bytes) -> None:
        conversation, wire = self.conversation, self.wire
        conversation.welcome = conversation.told = conversation.settled = welcome
        conversation.replay_of = None
        wire.on_data, wire.on_close, wire.on_room = self._on_requests, self.end, self._room
        self._is_welcomed = True
        if wire.is_closed:
            self.end()
        elif unread:
            self._on_requests(unread)

    def _on_requests(self, data: bytes) -> None:
        conversation, now = self.conversation, time.monotonic()
        self.active_at = now
        is_first = not conversation.unsent
        if not requests.feed(conversation, data):
            return
        if self.parting != parting.STAYS and is_first and self._should_part():
            self.turn_away(self.farewell)
        else:
            self._advance(now)

    def _should_part(self) -> bool:
        conversation = self.conversation
        if conversation.is_session or conversation.state.pins or conversation.unsent[0] == messages.TERMINATE:
            return False
        is_busy = conversation.is_running() or conversation.is_batch_open or conversation.streaming
        return not is_busy and parting.is_a_good_moment(conversation, self.parting)

    def _on_room(self) -> None:
        if self.backend is not None:
            self.backend.wire.set_reading(not self.wire.is_full)
        self._advance(time.monotonic())

    def _advance(self, now: float) -> None:
        """Forwards what the client has sent, as far as it can go."""
        conversation, backend = self.conversation, self.backend
        if (
            self.is_waiting
            or (backend is not None and backend.wire.is_full)
            or (backend is None and self.wire.is_full)
        ):
            self._limit_reading()
            return
        try:
            needs_backend = requests.forward(conversation)
        except Malformed as error:
            self.turn_away(errors.fatal(errors.PROTOCOL_VIOLATION, str(error)))
            return
        self._flush()
        if conversation.has_quit:
            self.turn_away(b"")
        elif needs_backend:
            self._borrow(now)
        else:
            self._limit_reading()
            if backend is not None and backend.state.pending:
                self._query_began = self._query_began or now
                self._transaction_began = self._transaction_began or now
            elif backend is not None:
                self._settle(backend, now)

    def _flush(self) -> None:
        conversation = self.conversation
        if conversation.to_client:
            data = b"".join(conversation.to_client)
            conversation.to_client.clear()
            conversation.common.stats.sent += len(data)
            self.wire.write(data)
        if conversation.to_server and self.backend is not None:
            self.backend.wire.write(b"".join(conversation.to_server))
            conversation.to_server.clear()

    def _limit_reading(self) -> None:
        conversation = self.conversation
        self.wire.set_reading(conversation.missing > 0 or len(conversation.unsent) < _MOST_HELD)

    def move(self, pool: Pool, common: Common) -> None:
        self.next_pool = pool, common
        if self.is_waiting:
            self._dispatcher.scheduler.withdraw(self)
            self._borrow(time.monotonic())

    def last_backend(self) -> Backend | None:
        """The connection that it used last, if that still holds its session."""
        last: Backend | None = None if self.home is None else self.home.connection
        return last if last is not None and last.state.visit is self.conversation.visit else None

    def _leave_home(self) -> None:
        last = self.last_backend()
        if last is not None:
            self._dispatcher.abandon(last)
        self.home = None

    def _borrow(self, now: float) -> None:
        if self.next_pool is not None:
            self._leave_home()
            self.pool, self.conversation.common = self.next_pool
            self.next_pool = None
        backend = self._dispatcher.acquire(self, now)
        if backend is None:
            self._limit_reading()
        else:
            self.waiting_since = now
            self.granted(backend, now)

    def granted(self, backend: Backend, now: float) -> None:
        conversation = self.conversation
        self.backend, self.wire.window, self._is_canceled, backend.is_abandoned = backend, WIDE, False, False
        backend.on_replies, backend.on_lost, backend.on_room = self._replies, self._lost, self._room
        stats = conversation.common.stats
        stats.assignments += 1
        stats.wait_seconds += now - self.waiting_since
        handover.attach(conversation, backend.state)
        if self._is_welcomed:
            self._advance(now)
        elif conversation.is_replication:
            self._checked(backend, now)
        else:
            questions.ask_admission(conversation)
            self._flush()

    def _checked(self, backend: Backend, now: float) -> None:
        on_checked, self.on_checked = self.on_checked, None
        self.conversation.welcome = backend.state.reported
        if not self.conversation.is_replication:
            self._release(backend, now)
        if on_checked is not None:
            on_checked(b"")

    def _on_replies(self, data: bytes) -> None:
        conversation, backend, now = self.conversation, self.backend, time.monotonic()
        assert backend is not None
        replies.receive(conversation, backend.state, data, now)
        if conversation.handover_error:
            self._hand_over_again(backend, now)
            return
        self._flush()
        if self.wire.is_full:
            backend.wire.set_reading(False)
        if not backend.state.pending:
            self.active_at = now
            self._settle(backend, now)
        if (conversation.unsent or conversation.owes_sync) and self._is_welcomed and not self.is_gone:
            self._advance(now)

    def _settle(self, backend: Backend, now: float) -> None:
        """With nothing pending: counts the time, and lets the connection go if nothing ties the client to it."""
        conversation, stats = self.conversation, self.conversation.common.stats
        if self._query_began:
            stats.query_seconds += now - self._query_began
            self._query_began = 0.0
        if not conversation.is_between_transactions() or conversation.has_fatal or backend.cancels:
            return
        if self._transaction_began:
            stats.transaction_seconds += now - self._transaction_began
            self._transaction_began = 0.0
        if self.is_gone:
            self._give_up(backend)
        elif not self._is_welcomed:
            self._checked(backend, now)
        elif self.parting == parting.AT_ONCE and conversation.has_begun:
            self.turn_away(self.farewell)
        elif conversation.has_begun and not conversation.is_session and not self.wire.is_full:
            self._failed_replays = 0
            if questions.ask_next(conversation, now):
                # The client may pipeline behind the question, unless others wait for its connection.
                is_wanted = conversation.must_yield or len(self.pool.waiters) > 0
                is_wanted = is_wanted or self._dispatcher.scheduler.is_due_to_close(backend.slot, now)
                conversation.is_blocked = is_wanted and len(backend.state.pending) > 0
                self._flush()
            elif not conversation.state.pins and not self._may_need_currval(now):
                self._release(backend, now)

    def _may_need_currval(self, now: float) -> bool:
        conversation = self.conversation
        if conversation.may_need_currval and conversation.common.watchlist.reads_sequences:
            return now - self.active_at < _KEPT_FOR_CURRVAL
        return False

    def _release(self, backend: Backend, now: float) -> None:
        handover.detach(self.conversation)
        self.backend, self.wire.window = None, NARROW
        self._dispatcher.release(backend, now)

    def _hand_over_again(self, backend: Backend, now: float) -> None:
        conversation = self.conversation
        error, can_retry = conversation.handover_error, conversation.unconfirmed is not None
        sqlstate = errors.field(error, b"C")
        is_refused = conversation.is_replay_at_fault and not sqlstate.startswith("57")
        self._failed_replays += conversation.is_replay_at_fault
        requests.take_back(conversation)
        self.backend = self.home = None
        backend.is_mid_message = True
        self._dispatcher.discard(backend)
        if self.is_gone:
            return
        if is_refused and not self._is_welcomed:
            conversation.has_bad_settings = True
            self.turn_away(b"")
        elif not can_retry or self._failed_replays > (1 if is_refused else _MOST_REPLAYS):
            cause = errors.field(error, b"M")
            self.turn_away(
                errors.fatal(sqlstate, f"the pooler cannot restore this session's settings: {cause}")
            )
        elif not self._is_welcomed:
            self._borrow(now)
        else:
            if self._is_canceled:
                requests.refuse_first(conversation, _CANCELED)
            self._advance(now)

    def _on_lost(self) -> None:
        conversation, backend = self.conversation, self.backend
        assert backend is not None
        self.backend = conversation.backend = None
        if questions.may_go_unanswered(conversation, backend.state) and not self.is_gone:
            conversation.is_blocked = False
            self._advance(time.monotonic())
        else:
            self.turn_away(b"" if conversation.has_fatal else _SERVER_LOST)

    def cancel(self) -> Backend | None:
        """Returns the server connection that must get a cancel request, if one must. `canceled` follows."""
        backend = self.backend
        if self._is_welcomed and (self.is_waiting or self._waits_for_an_answer()):
            self._dispatcher.scheduler.withdraw(self)
            requests.refuse_first(self.conversation, _CANCELED)
            self._advance(time.monotonic())
        elif backend is not None and self.conversation.is_running():
            self._is_canceled = True
            backend.cancels += 1
            return backend
        return None

    def _waits_for_an_answer(self) -> bool:
        conversation = self.conversation
        return (
            conversation.is_blocked
            and conversation.is_only_asking()
            and len(conversation.unsent) >= messages.HEADER
        )

    def canceled(self, backend: Backend, is_confirmed: bool) -> None:
        backend.cancels -= 1
        # A request that the server has not confirmed may still strike, so no other client may come next.
        backend.state.is_spoiled = backend.state.is_spoiled or not is_confirmed
        if backend is self.backend and not backend.state.pending:
            self._settle(backend, time.monotonic())

    def tend(self, now: float, is_wanted: bool) -> None:
        """For a client that holds a connection, a few times a second. `is_wanted`: it should let go if it can."""
        conversation, backend = self.conversation, self.backend
        assert backend is not None
        conversation.must_yield = is_wanted and not conversation.state.pins and not conversation.is_session
        if backend.state.pending or not self._is_welcomed:
            return
        if now - self.active_at > _KEPT_FOR_CURRVAL and not conversation.is_session:
            requests.end_idle_batch(conversation)
        questions.recheck_pins(conversation)
        self._flush()
        self._settle(backend, now)

    def is_idle(self) -> bool:
        """Whether it is between transactions, and has no request under way."""
        conversation = self.conversation
        is_asking = self.is_waiting or len(conversation.unsent) > 0 or conversation.is_skipping
        return self._is_welcomed and not is_asking and conversation.is_between_transactions()

    def turn_away(self, error: bytes) -> None:
        on_checked, self.on_checked = self.on_checked, None
        if on_checked is not None:
            self._dispatcher.scheduler.withdraw(self)
            on_checked(error or _SERVER_LOST)
            return
        backend = self.backend
        # An error cannot be put into the middle of a row.
        if error and (backend is None or not backend.state.passing):
            self.wire.write(error)
        self._last_error = error
        self.wire.close()
        self.end()

    def break_off(self) -> None:
        if self.backend is not None:
            self.backend.state.is_spoiled = True
        self.turn_away(_FAULT)

    def end(self) -> None:
        if self.is_gone:
            return
        self.is_gone, self.on_checked = True, None
        conversation, backend = self.conversation, self.backend
        self._dispatcher.scheduler.withdraw(self)
        if backend is None:
            self._leave_home()
        elif conversation.is_only_asking() and not backend.state.is_spoiled:
            backend.wire.set_reading(True)
            self._settle(backend, time.monotonic())
        else:
            backend.was_running, backend.is_mid_message = (
                len(backend.state.pending) > 0,
                conversation.streaming > 0,
            )
            self.backend = conversation.backend = None
            self._dispatcher.discard(backend)
        conversation.end()
        self._on_gone(self._last_error)

    def _give_up(self, backend: Backend) -> None:
        conversation = self.conversation
        if conversation.is_session or conversation.state.pins or conversation.state.suspected.flags:
            self.backend = conversation.backend = None
            if conversation.is_replication or backend.state.is_spoiled:
                self._dispatcher.discard(backend)
            else:
                self._dispatcher.clean(backend)
        else:
            backend.is_abandoned = True
            self._release(backend, time.monotonic())
            if backend.is_abandoned:
                self._dispatcher.abandon(backend)
