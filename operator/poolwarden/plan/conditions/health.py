"""Whether the database answers, the users can log in, and the pooler is sized and paused."""

from datetime import timedelta

from poolwarden.contract.message import Problem
from poolwarden.contract.names import PAUSE_ANNOTATION
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.reasons import Reason
from poolwarden.contract.report import Report
from poolwarden.plan.conditions.verdict import Verdict, counted, failed, listed, timestamp
from poolwarden.plan.grants import pause_until
from poolwarden.plan.observed import Observed
from poolwarden.plan.wanted import Wanted

RESTART_SHOWN_FOR = timedelta(hours=1)


def current_reports(seen: Observed, wanted: Wanted) -> list[Report]:
    """Those of pods that have had the newest revision, whether or not they took it."""
    reports = (pod.report for pod in seen.staying if pod.report)
    return [
        report for report in reports if report.revision == wanted.config.bundle.revision or report.rejected
    ]


def primary_problems(seen: Observed, wanted: Wanted) -> list[Problem]:
    states = [report.servers.get(PRIMARY) for report in current_reports(seen, wanted)]
    return [state.problem for state in states if state and state.problem]


def database_reachable(seen: Observed, wanted: Wanted) -> Verdict:
    reports = current_reports(seen, wanted)
    others = [s.problem for r in reports for name, s in r.servers.items() if name != PRIMARY and s.problem]
    if problems := primary_problems(seen, wanted) + others:
        return failed(problems)
    if not wanted.config.bundle.logins:
        return Verdict(None, Reason.NO_USERS, "There is no user to log in as; see UsersValid.")
    for report in reports:
        if state := report.servers.get(PRIMARY):
            role = ", read-only" if state.read_only else ""
            server = f"{wanted.config.bundle.primary} (PostgreSQL {state.version // 10000}{role})"
            return Verdict(True, Reason.REACHABLE, f"Logged in to {server}.")
    return Verdict(None, Reason.CHECKING, "No pod has tried the database yet.")


def users_valid(seen: Observed, wanted: Wanted) -> Verdict:
    logins, reports = wanted.config.logins, current_reports(seen, wanted)
    refused = [problem for report in reports for _, problem in sorted(report.login_problems.items())]
    if problems := [*logins.problems, *refused]:
        return failed(problems)
    if not logins.logins:
        selector = seen.pooler.spec.user_selector
        return Verdict(
            False, Reason.NO_USERS, f"No Secret matches spec.userSelector ({selector}). Label one."
        )
    if not any(report.logins_checked for report in reports):
        return Verdict(None, Reason.CHECKING, "The passwords have not all been tried on the database yet.")
    return Verdict(True, Reason.VALID, f"The database accepts {counted(len(logins.logins), 'user')}.")


def sized(seen: Observed, wanted: Wanted) -> Verdict:
    vcpus, problem = seen.size
    pods = counted(wanted.replicas, "pod")
    if problem:
        kept = (
            f"Keeping the last count, {counted(vcpus, 'vCPU')}: {pods}."
            if vcpus
            else f"Running {pods} meanwhile."
        )
        return Verdict(False, problem.reason, f"{problem.message} {kept}")
    return Verdict(True, Reason.SIZED, f"{counted(vcpus or 0, 'vCPU')}: {pods}.")


def pods_stable(seen: Observed) -> Verdict:
    restarts = [
        f"Container {pod.restart.container} of pod {pod.name} died at {timestamp(pod.restart.at.timestamp())} "
        f"({pod.restart.cause}) and was started again."
        for pod in seen.staying
        if pod.restart and seen.now - pod.restart.at < RESTART_SHOWN_FOR
    ]
    if restarts:
        cure = "`kubectl logs --previous` shows its last words."
        return Verdict(False, Reason.POD_RESTARTED, f"{listed(restarts)} {cure}")
    return Verdict(True, Reason.STABLE, "No container has restarted in the last hour.")


def blocked_by(seen: Observed) -> str:
    blockers = [
        f"{t.user} on {t.database} (backend {t.pid}{f', {t.application}' if t.application else ''})"
        for report in seen.reports
        for t in report.blockers
    ]
    return f"Waiting for the transaction or session of {listed(blockers, ', ')}." if blockers else ""


def paused(seen: Observed) -> Verdict:
    try:
        until = pause_until(seen)
    except ValueError as error:
        message = f"The annotation {PAUSE_ANNOTATION} is ignored: {error}. Use `poolwarden pause --for`."
        return Verdict(False, Reason.INVALID_ORDER, message)
    if not until:
        if any(report.pause_until for report in seen.reports):
            return Verdict(True, Reason.RESUMING, "Not every pod has resumed yet.")
        return Verdict(False, Reason.RUNNING, "No pause is in force.")
    ends = f"until {timestamp(until)}, or `poolwarden resume {seen.pooler.key.name}`."
    confirmed = all(pod.report.pause_until == until if pod.report else not pod.ready for pod in seen.pods)
    if (blockers := blocked_by(seen)) or not confirmed:
        return Verdict(
            True, Reason.PAUSING, f"Pausing {ends} {blockers or 'Not every pod has confirmed yet.'}"
        )
    return Verdict(True, Reason.PAUSED, f"Clients wait {ends}")
