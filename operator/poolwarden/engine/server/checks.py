"""What one server has said of each role's password, and which role to try next."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from poolwarden.contract.bundle import Login
from poolwarden.contract.message import Problem
from poolwarden.engine.server.backoff import Backoff

# Each check is a login, which the server logs. These bound the rate for any number of roles.
_RETRY_SPACING = 0.5
_ROUTINE_SPACING = 3
_ROUTINE_PERIOD = 15


@dataclass
class Check:
    # The password last tried, and the last that worked. That one stays in use while a Secret is ahead of its role.
    tried: bytes | None = field(default=None, repr=False)
    proven: bytes | None = field(default=None, repr=False)
    tried_at: float = -math.inf
    problem: Problem | None = None
    failing_since: float = 0
    is_doubted: bool = False
    sees_all: bool = False


class Checks:
    def __init__(self) -> None:
        self.backoff = Backoff()
        self._by_role: dict[str, Check] = {}
        self._last_repeat = 0.0

    def __getitem__(self, role: str) -> Check:
        return self._by_role.setdefault(role, Check())

    def is_current(self, login: Login) -> bool:
        return self[login.name].tried == login.password

    def password(self, login: Login) -> bytes:
        return self[login.name].proven or login.password

    def record(self, login: Login, problem: Problem | None, now: float) -> None:
        check = self[login.name]
        if not (check.problem and self.is_current(login)):
            check.failing_since = now
        check.tried, check.tried_at, check.is_doubted, check.problem = login.password, now, False, problem
        check.proven = check.proven if problem else login.password

    def keep_only(self, logins: Sequence[Login]) -> None:
        self._by_role = {login.name: self[login.name] for login in logins}

    def worth_trying(self, login: Login, now: float) -> bytes | None:
        """While a Secret is ahead of its role, the old password shows the change with no failed login."""
        passwords = login.password, self.password(login)
        return next((each for each in passwords if not self.backoff.is_waiting(login.name, each, now)), None)

    def next_due(self, logins: Sequence[Login], now: float, *, limited: Collection[str]) -> Login | None:
        """`limited` roles get no routine check, which would be one connection over their limit."""
        for login in logins:
            check = self[login.name]
            if check.tried != login.password or (check.is_doubted and now - check.tried_at > _RETRY_SPACING):
                return login
        for login in sorted(logins, key=lambda login: self[login.name].tried_at):
            check = self[login.name]
            if self.worth_trying(login, now) is None:
                continue
            if check.problem:
                spacing, period = _RETRY_SPACING, 0.5 if now - check.failing_since < 60 else 3
            else:
                spacing, period = _ROUTINE_SPACING, math.inf if login.name in limited else _ROUTINE_PERIOD
            if now - check.tried_at > period and now - self._last_repeat > spacing:
                self._last_repeat = now
                return login
        return None
