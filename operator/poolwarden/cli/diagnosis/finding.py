"""What a diagnosis is made of."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

_MOST_EVIDENCE = 4


class Cause(StrEnum):
    """In the order in which to deal with them."""

    PAUSED = "Paused"
    DATABASE_UNREACHABLE = "DatabaseUnreachable"
    LOGIN_FAILING = "LoginFailing"
    PODS_DOWN = "PodsDown"
    LOCK_CHAIN = "LockChain"
    IDLE_IN_TRANSACTION = "IdleInTransaction"
    PINNED = "PinnedClients"
    IDLE_SESSIONS = "IdleSessions"
    SLOW_QUERIES = "SlowQueries"
    SERVER_FULL = "ServerFull"
    UNEVEN_PODS = "UnevenPods"
    CORE_SATURATED = "CoreSaturated"
    CLIENT_LIMIT = "ClientLimitReached"
    USER_LIMIT = "UserLimitReached"
    DATABASE_LIMIT = "DatabaseLimitReached"
    BUDGET_SHARED = "BudgetShared"
    BUDGET_REACHED = "BudgetReached"
    POOL_TOO_SMALL = "PoolTooSmall"
    SLOW_CONNECT = "SlowToConnect"
    UNEXPLAINED = "Unexplained"
    NOT_READY = "NotReady"
    CONDITION_FAILING = "ConditionFailing"


class Finding(NamedTuple):
    cause: Cause
    summary: str
    evidence: Sequence[str]
    cure: str
    more_pods_help: bool = False


def some(lines: Sequence[str]) -> list[str]:
    distinct = list(dict.fromkeys(lines))
    left_out = len(distinct) - _MOST_EVIDENCE
    return [*distinct[:_MOST_EVIDENCE], f"And {left_out} more."] if left_out > 1 else distinct
