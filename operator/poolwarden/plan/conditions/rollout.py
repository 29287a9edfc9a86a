"""Whether every pod runs what the spec says, and whether a query gets through."""

from datetime import timedelta

from poolwarden.api.status import ConditionType
from poolwarden.contract.message import Problem, Server
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.reasons import Reason
from poolwarden.plan.conditions import health
from poolwarden.plan.conditions.verdict import Verdict, counted, failed, timestamp
from poolwarden.plan.observed import Observed, Pod
from poolwarden.plan.switchover import LONGEST_HOLD
from poolwarden.plan.wanted import Wanted

_REPORTS_WITHIN = timedelta(seconds=10)


def _switching_over(seen: Observed, wanted: Wanted, old: Server) -> Verdict:
    bundle, move, reason = wanted.config.bundle, wanted.grants.standing.move, Reason.SWITCHING_OVER
    states = (report.servers.get(PRIMARY) for report in health.current_reports(seen, wanted))
    if health.primary_problems(seen, wanted):
        cause = (
            f"Traffic stays on {old}, with tls.mode {bundle.primary_endpoint(old).tls}, "
            "until the new server accepts a login; see DatabaseReachable."
        )
    elif not (move and move.retry_at) or move.is_holding:
        cause = health.blocked_by(seen) or "Waiting for all pods to pause and the new server to take writes."
    elif wanted.grants.standing.needs_writes and any(state and state.read_only for state in states):
        reason = Reason.STANDBY_NOT_PROMOTED
        cause = (
            f"It is read-only, so traffic stays on {old}. Promote it, and the pods will move. "
            "To read from a standby, name it in spec.databases."
        )
    else:
        cause = (
            f"A transaction or a silent pod outlasted the pause of {LONGEST_HOLD} s, so traffic stays on {old}. "
            f"The pods try again at {timestamp(move.retry_at)}."
        )
    return Verdict(False, reason, f"Moving from {old} to {bundle.primary}. {cause}")


def config_applied(seen: Observed, wanted: Wanted) -> Verdict:
    bundle = wanted.config.bundle
    rejected = [pod.report.rejected for pod in seen.staying if pod.report and pod.report.rejected]
    if problems := wanted.config.problems + rejected:
        return failed(problems)
    reports = health.current_reports(seen, wanted)
    if len(reports) < max(wanted.replicas, len(seen.staying)):
        return Verdict(False, Reason.APPLYING, f"Not every pod runs revision {bundle.revision} yet.")
    if old := next((report.primary for report in reports if report.primary != bundle.primary), None):
        return _switching_over(seen, wanted, old)
    for name, quota in wanted.quotas.by_name.items():
        if name in wanted.quotas.servers and wanted.grants.committed[name] > quota.total:
            server = wanted.quotas.servers[name].server
            message = f"Going down to {quota.total} connections to {server}, as running transactions end."
            return Verdict(False, Reason.BUDGET_SHRINKING, message)
    return Verdict(True, Reason.APPLIED, f"Every pod runs revision {bundle.revision}.")


def _pods_problem(seen: Observed) -> Problem | None:
    for pod in seen.staying:
        if pod.trouble:
            return Problem(Reason.PODS_FAILING, f"Pod {pod.name} {pod.trouble}")
        if pod.has_failed_probe and (pod.report is None or pod.report.is_ready):
            message = (
                f"Pod {pod.name} has stopped answering, and is out of the Service. "
                "Kubernetes restarts it if it hangs; otherwise check its node."
            )
            return Problem(Reason.POD_UNRESPONSIVE, message)
        is_late = pod.started_at is not None and seen.now - pod.started_at > _REPORTS_WITHIN
        if not pod.report and (pod.ready or is_late):
            message = f"The operator cannot read the report of pod {pod.name}. Let it reach port 9127 there."
            message += "" if pod.ready else " Until then the pod stays out of the Service."
            return Problem(Reason.POD_UNREACHABLE, message)
    status = (seen.deployment or {}).get("status", {})
    for condition in status.get("conditions", ()):
        if condition["type"] == "ReplicaFailure" and condition["status"] == "True":
            return Problem(Reason.PODS_REFUSED, condition["message"])
    return None


def _rolled_out(seen: Observed, wanted: Wanted) -> bool:
    status = seen.deployment.get("status", {}) if seen.deployment else {}
    counts = {status.get("updatedReplicas"), status.get("replicas"), len(seen.staying), wanted.replicas}
    return (
        seen.deployment is not None
        and status.get("observedGeneration") == seen.deployment["metadata"]["generation"]
        and counts == {sum(pod.ready for pod in seen.staying)}
    )


def _has_its_grant(pod: Pod, wanted: Wanted) -> bool:
    """Shares move all the time under load, so being near is enough."""
    grant, report = wanted.grants.sent_to(pod.name), pod.report
    return (
        report is not None
        and set(grant.peers) <= set(report.peers)
        and report.holdings.keys() == grant.shares.keys()
        and all(2 * report.holdings[name].held >= share for name, share in grant.shares.items())
    )


def _service(seen: Observed, wanted: Wanted) -> Verdict:
    reports = health.current_reports(seen, wanted)
    if passed := [report for report in reports if report.service_passed]:
        way = (
            "the pod, which cannot reach its own Service,"
            if all(r.service_skipped for r in passed)
            else "the Service"
        )
        message = f"{counted(wanted.replicas, 'pod')} ready; a query through {way} reached the database."
        return Verdict(True, Reason.READY, message)
    if problems := [report.service_problem for report in reports if report.service_problem]:
        return failed(problems)
    return Verdict(False, Reason.PROGRESSING, "Waiting for a query to pass through the Service.")


def ready(seen: Observed, wanted: Wanted, verdicts: dict[ConditionType, Verdict]) -> Verdict:
    """The most telling cause first."""
    if problem := _pods_problem(seen):
        return failed([problem])
    if not wanted.config.bundle.logins:
        return verdicts[ConditionType.USERS_VALID]
    if (paused := verdicts[ConditionType.PAUSED]).holds:
        return Verdict(False, Reason.PAUSED, paused.message)
    if problems := health.primary_problems(seen, wanted):
        return failed(problems)
    starved = any(not wanted.grants.by_pod[pod.name].shares[PRIMARY] for pod in seen.staying)
    if starved and verdicts[ConditionType.BUDGET_SUFFICIENT].holds is False:
        return verdicts[ConditionType.BUDGET_SUFFICIENT]
    applied = verdicts[ConditionType.CONFIG_APPLIED]
    if not applied.holds and applied.reason != Reason.APPLYING:
        return applied
    if not _rolled_out(seen, wanted):
        return Verdict(
            False,
            Reason.PROGRESSING,
            f"Waiting for {counted(wanted.replicas, 'up-to-date pod')} to be ready.",
        )
    if not applied.holds:
        return applied
    before = seen.pooler.status.condition(ConditionType.READY)
    was_ready = (
        before and before.status == "True" and before.observed_generation == seen.pooler.metadata.generation
    )
    if not was_ready and not all(_has_its_grant(pod, wanted) for pod in seen.staying):
        return Verdict(
            False, Reason.PROGRESSING, "Waiting for the pods to take up their shares of the budget."
        )
    return _service(seen, wanted)
