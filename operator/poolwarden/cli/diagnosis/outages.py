"""Causes that stop clients whatever the load: a pause, a database that is away, a refused login, no pod."""

from collections.abc import Iterator

from poolwarden.api.advice import cure_for
from poolwarden.api.status import ConditionType
from poolwarden.cli import words
from poolwarden.cli.diagnosis.finding import Cause, Finding, some
from poolwarden.cli.diagnosis.scene import Queue, Scene, waiting
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.reasons import Reason
from poolwarden.plan.conditions.verdict import counted, timestamp
from poolwarden.plan.status import is_bad

# An outage with one of these reasons is over as soon as no pod reports it.
_PASSING = (
    Reason.DNS_FAILED,
    Reason.TCP_FAILED,
    Reason.TLS_FAILED,
    Reason.SERVER_UNAVAILABLE,
    Reason.TOO_MANY_CONNECTIONS,
)
# The pods know these at first hand, or they only repeat Ready.
_NOT_FROM_STATUS = (ConditionType.SATURATED, ConditionType.RECONCILING, ConditionType.STALLED)


def _failing(scene: Scene, kind: ConditionType, *reasons: str) -> str:
    condition = scene.pooler.status.condition(kind)
    fails = condition and condition.status == "False" and (not reasons or condition.reason in reasons)
    return condition.message if condition and fails else ""


def _paused_until(scene: Scene) -> int:
    return max((snapshot.report.pause_until for snapshot in scene.snapshots.values()), default=0)


def _is_switching(scene: Scene) -> bool:
    # Pods hold their clients only once the new server answers.
    return bool(_failing(scene, ConditionType.CONFIG_APPLIED, Reason.SWITCHING_OVER)) and not _failing(
        scene, ConditionType.DATABASE_REACHABLE
    )


def is_stopped(scene: Scene, queue: Queue) -> bool:
    """Whether an outage explains the queue."""
    report = scene.snapshots[queue.pod].report
    state = report.servers.get(queue.quota)
    return bool(
        report.pause_until
        or (queue.quota == PRIMARY and _is_switching(scene))
        or (not queue.pool.active and ((state and state.problem) or queue.pool.user in report.login_problems))
    )


def _pause(scene: Scene) -> Iterator[Finding]:
    key = scene.pooler.key
    if until := _paused_until(scene):
        left = words.duration(max(0, until - scene.now))
        yield Finding(
            Cause.PAUSED,
            f"The pooler is paused for another {left}, until {timestamp(until)}.",
            some(waiting(scene.queues)),
            f"If the work is done: `poolwarden resume -n {key.namespace} {key.name}`.",
        )
    elif _is_switching(scene):
        yield Finding(
            Cause.PAUSED,
            "The pooler holds clients while it switches over to a new spec.database.host.",
            [_failing(scene, ConditionType.CONFIG_APPLIED), *some(waiting(scene.queues))],
            "Promote the new server if it is a standby. Otherwise wait: the hold ends by itself.",
        )


def _databases(scene: Scene) -> Iterator[Finding]:
    reports = [snapshot.report for snapshot in scene.snapshots.values()]
    refused = {problem for report in reports for problem in report.login_problems.values()}
    for quota in sorted({quota for report in reports for quota in report.servers}):
        states = [report.servers[quota] for report in reports if quota in report.servers]
        # When its only role is refused, a server has that same problem.
        problems = [state.problem for state in states if state.problem and state.problem not in refused]
        if problems := [problem for problem in problems if problem.reason != Reason.AWAITING_FIRST_CLIENT]:
            yield Finding(
                Cause.DATABASE_UNREACHABLE,
                f"{len(problems)} of {counted(len(states), 'pod')} cannot use {scene.server(quota)}.",
                [
                    *some([problem.message for problem in problems]),
                    *some(waiting([queue for queue in scene.queues if queue.quota == quota])),
                ],
                cure_for(problems[0].reason),
            )
    stated = scene.pooler.status.condition(ConditionType.USERS_VALID)
    faults = sorted((problem.message, problem.reason) for problem in refused)
    if faults or (stated and is_bad(stated) and (faults := [(stated.message, stated.reason)])):
        evidence = some([message for message, _ in faults])
        yield Finding(Cause.LOGIN_FAILING, "Not every user can log in.", evidence, cure_for(faults[0][1]))


def outages(scene: Scene) -> Iterator[Finding]:
    yield from _pause(scene)
    yield from _databases(scene)
    key = scene.pooler.key
    # Pods that come and go in a rollout are silent too, but then the others still make up the number.
    if len(scene.snapshots) < (wanted := scene.pooler.status.replicas or 1):
        silent = [f"Pod {pod} {why}" for pod, why in scene.silent.items()]
        yield Finding(
            Cause.PODS_DOWN,
            f"{len(scene.snapshots)} of {counted(wanted, 'pod')} answer.",
            some(
                silent or [_failing(scene, ConditionType.READY) or "The operator has not created the pods."]
            ),
            f"See `kubectl describe -n {key.namespace} deployment,pods -l {key.selector}`, "
            "and that the operator is running.",
        )


def failing_conditions(scene: Scene) -> Iterator[Finding]:
    """What the operator says is wrong, once for each cause, with Ready first."""
    told = set()
    reports = [snapshot.report for snapshot in scene.snapshots.values()]
    has_problem = any(state.problem for r in reports for state in (*r.servers.values(), *r.standbys.values()))
    for condition in scene.pooler.status.conditions:
        if condition.type in _NOT_FROM_STATUS or not is_bad(condition) or condition.reason in told:
            continue
        told.add(condition.reason)
        if condition.reason in (Reason.PAUSED, Reason.PAUSING, Reason.RESUMING) or (
            condition.reason in _PASSING and not has_problem
        ):
            # The pods are newer than the status.
            continue
        is_ready = condition.type == ConditionType.READY
        summary = (
            "The pooler is not ready" if is_ready else f"The condition {condition.type} is {condition.status}"
        )
        yield Finding(
            Cause.NOT_READY if is_ready else Cause.CONDITION_FAILING,
            f"{summary}: {condition.reason}.",
            [condition.message],
            cure_for(condition.reason),
        )
