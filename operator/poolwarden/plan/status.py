"""Assembles the status, by kstatus rules, and the events that mark its transitions."""

from collections.abc import Sequence
from datetime import datetime

from poolwarden.api.base import Json
from poolwarden.api.status import BudgetStatus, Condition, Partner, ServerBudget, Status
from poolwarden.api.status import ConditionType as Type
from poolwarden.contract.message import Problem
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.reasons import Reason
from poolwarden.plan.conditions import capacity, health, rollout
from poolwarden.plan.conditions.verdict import Verdict, failed, timestamp
from poolwarden.plan.observed import Observed
from poolwarden.plan.partners import Place
from poolwarden.plan.wanted import Wanted

# Causes that only an edit mends.
TERMINAL = {
    Reason.INVALID_SPEC,
    Reason.UNKNOWN_MACHINE_TYPE,
    Reason.KIND_NOT_ALLOWED,
    Reason.CONFIG_TOO_LARGE,
    Reason.NAME_TAKEN,
    Reason.OBJECT_REFUSED,
    Reason.CONTAINER_HAS_NO_IMAGE,
}
_UNDER_WAY = {
    Reason.PROGRESSING,
    Reason.APPLYING,
    Reason.CHECKING,
    Reason.SWITCHING_OVER,
    Reason.BUDGET_SHRINKING,
}
_BAD_WHEN_TRUE = {Type.STALLED, Type.SATURATED, Type.PAUSED}
_MAX_MESSAGE = 2048


def _summary(ready: Verdict) -> dict[Type, Verdict]:
    stalled = ready.reason in TERMINAL
    reconciling = not (ready.holds or stalled or ready.reason == Reason.PAUSED)
    return {
        Type.READY: ready,
        Type.RECONCILING: ready._replace(holds=True) if reconciling else Verdict(False, ready.reason, ""),
        Type.STALLED: ready._replace(holds=True) if stalled else Verdict(False, Reason.NOT_STALLED, ""),
    }


def _conditions(
    verdicts: dict[Type, Verdict], before: Status, generation: int, now: datetime
) -> list[Condition]:
    conditions = []
    for kind, (holds, reason, message) in verdicts.items():
        state = "Unknown" if holds is None else "True" if holds else "False"
        last = before.condition(kind)
        conditions.append(
            Condition(
                type=kind,
                status=state,
                reason=reason,
                message=message[:_MAX_MESSAGE],
                observed_generation=generation,
                last_transition_time=(
                    last.last_transition_time if last and last.status == state else timestamp(now.timestamp())
                ),
            )
        )
    return conditions


def _headline(conditions: Sequence[Condition]) -> dict[str, str]:
    """What `kubectl get` shows. Ready is the first condition."""
    ready = conditions[0]
    faults = sorted(filter(is_bad, conditions), key=lambda condition: condition.type != Type.SATURATED)
    shown = faults[0] if faults and ready.status == "True" else ready
    return {"reason": shown.reason, "message": shown.message}


def blocked_status(before: Status, problem: Problem, *, generation: int, now: datetime) -> Status:
    """For a pass that could plan nothing."""
    verdicts = _summary(failed([problem])) | {Type.CONFIG_APPLIED: failed([problem])}
    conditions = _conditions(verdicts, before, generation, now)
    return before.model_copy(
        update={"observed_generation": generation, "conditions": conditions, **_headline(conditions)}
    )


def _verdicts(seen: Observed, wanted: Wanted, refusals: Sequence[Problem]) -> dict[Type, Verdict]:
    verdicts = {
        Type.DATABASE_REACHABLE: health.database_reachable(seen, wanted),
        Type.USERS_VALID: health.users_valid(seen, wanted),
        Type.CONFIG_APPLIED: failed(refusals) if refusals else rollout.config_applied(seen, wanted),
        Type.BUDGET_SUFFICIENT: capacity.budget_sufficient(seen, wanted),
        Type.SATURATED: capacity.saturated(seen),
        Type.SIZED: health.sized(seen, wanted),
        Type.PAUSED: health.paused(seen),
        Type.PODS_STABLE: health.pods_stable(seen),
    }
    if seen.pooler.spec.clients:
        verdicts[Type.CLIENTS_FIT] = capacity.clients_fit(seen, wanted)
    terminal = (verdict for verdict in verdicts.values() if verdict.reason in TERMINAL)
    ready = next(terminal, None) or (failed(refusals) if refusals else rollout.ready(seen, wanted, verdicts))
    return _summary(ready) | verdicts


def _with_parts(server: ServerBudget, place: Place) -> ServerBudget:
    # The names of another namespace's poolers are not this one's readers' business.
    near = [each for each in place.other_poolers if each.pooler.namespace == place.stake.pooler.namespace]
    parts = {
        "granted": place.stake.claim.share,
        "partners": [Partner(name=each.pooler.name, granted=each.claim.share) for each in near],
        "granted_elsewhere": sum(each.claim.share for each in place.other_poolers if each not in near),
        "outsiders": place.outsiders,
    }
    return server.model_copy(update=parts)


def status_of(seen: Observed, wanted: Wanted | Problem, refusals: Sequence[Problem]) -> Status:
    before, generation = seen.pooler.status, seen.pooler.metadata.generation
    if isinstance(wanted, Problem):
        return blocked_status(before, wanted, generation=generation, now=seen.now)
    servers = {
        name: _with_parts(server, wanted.grants.places[name])
        for name, server in wanted.quotas.servers.items()
    }
    primary = servers.pop(PRIMARY, None)
    conditions = _conditions(_verdicts(seen, wanted, refusals), before, generation, seen.now)
    headline = _headline(conditions)
    return Status(
        observed_generation=generation,
        reason=headline["reason"],
        message=headline["message"],
        waiting_clients=sum(wait.clients for report in seen.reports for wait in report.waits),
        server=str(wanted.config.bundle.primary),
        selector=seen.pooler.key.selector,
        vcpus=seen.size.vcpus,
        replicas=wanted.replicas,
        ready_replicas=sum(pod.ready for pod in seen.staying),
        revision=wanted.config.bundle.revision,
        budget=BudgetStatus(**dict(primary), others=list(servers.values())) if primary else None,
        conditions=conditions,
    )


def differs_only_in_load(before: Status, after: Status) -> bool:
    """Such a change can wait: the figures move all the time."""
    figures: Json = dict.fromkeys(("in_use", "granted", "granted_elsewhere", "outsiders"), True)
    figures["partners"] = {"__all__": {"granted"}}
    in_use = figures | {"others": {"__all__": figures}}

    def steady(status: Status) -> object:
        conditions = [
            (c.status, c.reason == Reason.CLIENTS_PINNED, c.observed_generation)
            if c.type == Type.SATURATED
            else c
            for c in status.conditions
        ]
        # These follow from the conditions.
        derived = dict.fromkeys(("conditions", "reason", "message", "waiting_clients"), True)
        return status.model_dump(exclude={**derived, "budget": in_use}), conditions

    return steady(before) == steady(after)


def is_bad(condition: Condition) -> bool:
    bad = "True" if condition.type in _BAD_WHEN_TRUE else "False"
    return (
        condition.type != Type.RECONCILING and condition.status == bad and condition.reason not in _UNDER_WAY
    )


def transitions(before: Status, after: Status) -> list[Condition]:
    """What deserves an event: becoming ready, and a fault that begins, changes or ends. One for each cause."""
    noted: dict[str, Condition] = {}
    for condition in after.conditions:
        last = before.condition(Type(condition.type))
        if condition.type in (Type.RECONCILING, Type.STALLED) or condition.reason in (
            Reason.PROGRESSING,
            Reason.APPLYING,
            Reason.CHECKING,
            Reason.SLEEPING,
        ):
            continue
        changed = last is None or (last.status, last.reason) != (condition.status, condition.reason)
        if changed and (condition.type == Type.READY or is_bad(condition) or (last and is_bad(last))):
            noted.setdefault(condition.reason, condition)
    return list(noted.values())
