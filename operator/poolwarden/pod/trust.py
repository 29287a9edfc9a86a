"""Whether the pod's grant still holds. It is pure, with the time as an argument.

The operator gives a pod's share away once the pod neither reports nor shows on the server. So a pod that has
just started, or has been out of touch with the server, waits to hear from the operator before it opens more.
"""

import secrets

from poolwarden.engine.server.allowance import Backing

# Other pods take this one for gone after 3 s without its beacon, and the operator after longer without a report.
_OUT_OF_TOUCH = 5
_OPERATOR_ANSWERS_IN = 2


class Trust:
    def __init__(self, now: float) -> None:
        self.challenge = secrets.token_hex(8)
        self.doubts_since: float | None = now
        self._in_touch_at = now

    def vouch(self, now: float) -> None:
        """The operator has sent a grant that answers the challenge."""
        self.doubts_since, self._in_touch_at = None, now

    def observe(self, now: float, *, server_answered_at: float) -> Backing:
        if self.doubts_since is None and now - self._in_touch_at > _OUT_OF_TOUCH:
            self.challenge, self.doubts_since = secrets.token_hex(8), now
        self._in_touch_at = max(self._in_touch_at, server_answered_at)
        if self.doubts_since is None:
            return Backing.VOUCHED
        return Backing.ASKING if now - self.doubts_since < _OPERATOR_ANSWERS_IN else Backing.ALONE
