"""A pooled server connection."""

from collections.abc import Callable, Coroutine
from typing import Any, Final

from poolwarden.engine.pool.model import Slot
from poolwarden.engine.session.conversation import BackendState
from poolwarden.engine.wire import Wire
from poolwarden.protocol import messages

_DISCARD_ALL: Final = messages.query(b"DISCARD ALL")
_DISCARDED: Final = messages.message(b"C", b"DISCARD ALL\0")


class Backend:
    def __init__(
        self,
        slot: Slot,
        wire: Wire,
        state: BackendState,
        address: str,
        send_cancel: Callable[[], Coroutine[Any, Any, None]],
    ) -> None:
        self.slot = slot
        self.wire = wire
        self.address = address
        self.send_cancel = send_cancel
        self.state = state
        # The cancel requests on their way. It stays with its client until the server has acted on them.
        self.cancels = 0
        # Whether its last client has gone and has left state that nobody has seen, if any.
        self.is_abandoned = False
        self.is_cleaning = False
        # Whether it was closed while it may have been at work, or in the middle of a message.
        self.was_running = False
        self.is_mid_message = False
        # These tell the client that has it.
        self.on_replies: Callable[[bytes], None] | None = None
        self.on_lost: Callable[[], None] | None = None
        self.on_room: Callable[[], None] | None = None
        self._cleaning_replies = b""

    def clean(self) -> None:
        """Ends the session of a client that has gone, so that its locks and temporary tables go with it."""
        self.is_cleaning, self.is_abandoned, self._cleaning_replies = True, False, b""
        self.wire.write(_DISCARD_ALL)

    def has_been_cleaned(self, data: bytes) -> bool | None:
        """Takes the replies to `clean`. None means that more must come."""
        self._cleaning_replies += data
        replies = self._cleaning_replies
        if not replies.endswith(messages.READY_MESSAGE):
            return None if len(replies) < 65536 else False
        self.is_cleaning, self._cleaning_replies = False, b""
        state = BackendState(self.state.defaults, self.state.pid)
        state.reported = dict(self.state.reported)
        at, has_succeeded = 0, False
        while at < len(replies):
            stop = at + messages.length_at(replies, at + 1) + 1
            has_succeeded = has_succeeded or replies[at:stop] == _DISCARDED
            if replies[at] == messages.PARAMETER_STATUS:
                name, _, value = replies[at + messages.HEADER : stop - 1].partition(b"\0")
                state.reported[name] = value
            at = max(stop, at + messages.HEADER)
        self.state = state
        return has_succeeded
