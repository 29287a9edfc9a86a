"""Keeps a password that the server has refused from being tried again and again. Some hosts ban an address for that."""

from dataclasses import dataclass

from poolwarden.protocol.errors import Refused

_FIRST_PAUSE = 5
_LONGEST_PAUSE = 600
_KEPT_FOR_A_ROLE = 4
_MOST_ROLES = 4096


@dataclass
class _Refusal:
    error: Refused
    pause: float
    until: float
    at: float


class Backoff:
    def __init__(self) -> None:
        self._by_role: dict[str, dict[bytes, _Refusal]] = {}

    def is_waiting(self, role: str, secret: bytes, now: float) -> bool:
        refusal = self._by_role.get(role, {}).get(secret)
        return refusal is not None and now < refusal.until

    def begin(self, role: str, secret: bytes, now: float) -> Refused | None:
        """Returns the last refusal if it is too soon. Otherwise this attempt has the one turn."""
        if (refusal := self._by_role.get(role, {}).get(secret)) is None:
            return None
        if now < refusal.until:
            return refusal.error
        refusal.until = now + _FIRST_PAUSE
        return None

    def refused(self, role: str, secret: bytes, error: Refused, *, began: float, now: float) -> None:
        refusals = self._by_role.setdefault(role, {})
        if last := refusals.get(secret):
            # Logins that were under way together count once.
            if began > last.at:
                last.pause = min(2 * last.pause, _LONGEST_PAUSE)
            last.error, last.until, last.at = error, now + last.pause, now
            return
        # If this one has just stopped working, the role may have got one of the others.
        for other in refusals.values():
            other.until = now
        refusals[secret] = _Refusal(error, _FIRST_PAUSE, now + _FIRST_PAUSE, now)
        if len(refusals) > _KEPT_FOR_A_ROLE:
            del refusals[next(iter(refusals))]
        if len(self._by_role) > _MOST_ROLES:
            del self._by_role[next(iter(self._by_role))]

    def accepted(self, role: str, secret: bytes) -> None:
        self._by_role.get(role, {}).pop(secret, None)

    def clear(self) -> None:
        self._by_role.clear()
