"""Gives each queue to the deepest cause that explains it."""

from collections.abc import Iterator
from typing import NamedTuple

from poolwarden.cli import words
from poolwarden.cli.diagnosis import outages, pods
from poolwarden.cli.diagnosis.backends import describe, is_idle_in_transaction
from poolwarden.cli.diagnosis.finding import Cause, Finding
from poolwarden.cli.diagnosis.holders import held_connections
from poolwarden.cli.diagnosis.limits import limits_reached
from poolwarden.cli.diagnosis.scene import Scene
from poolwarden.plan.conditions.verdict import counted

_FORGOTTEN = 60


class Diagnosis(NamedTuple):
    findings: list[Finding]
    # What could not be seen, and what harms nobody yet.
    notes: list[str]


def _blind_spots(scene: Scene) -> Iterator[str]:
    for quota in sorted(
        {quota for snapshot in scene.snapshots.values() for quota in snapshot.report.servers}
    ):
        view = scene.activity.get(quota)
        if not view or view.problem:
            yield f"pg_stat_activity of {scene.server(quota)} could not be read, so locks and queries are unseen."
        elif not view.sees_all:
            hidden = sum(h.link.quota == quota and h.link.user != view.role for h in scene.holders)
            role = view.role.replace('"', '""')
            yield (
                "Without pg_monitor, slow queries and idle transactions of other roles are unseen"
                f"{f' ({hidden} of the connections in use)' if hidden else ''}. "
                f'To see them: GRANT pg_monitor TO "{role}";'
            )


def _warnings(scene: Scene) -> Iterator[str]:
    waits = [wait for snapshot in scene.snapshots.values() for wait in snapshot.report.waits]
    if waits and not scene.queues:
        worst = max(waits, key=lambda wait: wait.longest)
        yield (
            f"Moments ago, {counted(worst.clients, 'client')} of {worst.user} on {worst.database} waited "
            f"up to {words.duration(worst.longest)}. `poolwarden top` shows whether it comes in bursts."
        )
    idle = [
        (h.link.quota, h.backend) for h in scene.holders if h.backend and is_idle_in_transaction(h.backend)
    ]
    for quota, backend in sorted(idle, key=lambda each: -(each[1].state_seconds or 0))[:1]:
        if (backend.state_seconds or 0) >= _FORGOTTEN:
            yield describe(scene, quota, backend)


def diagnose(scene: Scene) -> Diagnosis:
    held = held_connections(scene, [queue for queue in scene.queues if not outages.is_stopped(scene, queue)])
    lopsided, starved, limited = [], [], []
    for queue in held.unexplained:
        if pods.is_saturated(scene.snapshots[queue.pod]):
            starved.append(queue)
        elif pods.is_lopsided(scene, queue):
            lopsided.append(queue)
        else:
            limited.append(queue)
    stops = list(outages.outages(scene))
    conditions = [] if stops else list(outages.failing_conditions(scene))
    findings = [
        *stops,
        *(finding for finding in conditions if finding.cause == Cause.NOT_READY),
        *held.findings,
        *pods.uneven_pods(scene, lopsided),
        *pods.saturated_cores(scene, starved),
        *pods.client_limits(scene),
        *limits_reached(scene, limited),
    ]
    causes = {finding.cause for finding in findings}
    if Cause.UNEVEN_PODS in causes:
        # A new pod would stay as empty as the others.
        findings = [finding._replace(more_pods_help=False) for finding in findings]
    notes = [] if Cause.PODS_DOWN in causes else [f"Pod {pod} {why}" for pod, why in scene.silent.items()]
    notes += [*(_blind_spots(scene) if scene.queues else ()), *(() if findings else _warnings(scene))]
    lesser = [finding for finding in conditions if finding.cause == Cause.CONDITION_FAILING]
    if findings:
        notes += [f"{finding.summary} {finding.evidence[0]}" for finding in lesser]
    findings = findings or lesser
    return Diagnosis(sorted(findings, key=lambda finding: list(Cause).index(finding.cause)), notes)
