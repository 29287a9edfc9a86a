"""Whether the database answers, the users can log in, and the pooler is sized and paused."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from poolwarden.contract.message import Problem
from poolwarden.contract.names import PAUSE_ANNOTATION
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.reasons import Reason
from poolwarden.contract.report import Report
from poolwarden.plan.conditions.verdict import Verdict, counted, failed, listed, timestamp
from poolwarden.plan.grants import pause_until
from poolwarden.plan.hosts import hosts_problems
from poolwarden.plan.observed import Observed
from poolwarden.plan.wanted import Wanted

RESTART_SHOWN_FOR = timedelta(hours=1)


def current_reports(seen: Observed, wanted: Wanted) -> list[Report]:
    """Those of pods that have had the newest revision, whether or not they took it."""
    reports = (pod.report for pod in seen.staying if pod.report)
    return [
        report for report in reports if report.revision == wanted.config.bundle.revision or report.rejected
    ]


def _told(problems: Iterable[Problem | None], *, has_logged_in: bool) -> list[Problem]:
    """A pod that waits for its first client is no fault once another pod has logged in."""
    return [
        each
        for each in problems
        if each and not (has_logged_in and each.reason == Reason.AWAITING_FIRST_CLIENT)
    ]


def _has_logged_in(reports: Sequence[Report]) -> bool:
    return any(state.version for report in reports for state in report.servers.values())


def primary_problems(seen: Observed, wanted: Wanted) -> list[Problem]:
    reports, bundle = current_reports(seen, wanted), wanted.config.bundle
    states = [report.servers[PRIMARY] for report in reports if PRIMARY in report.servers]
    problems = _told((state.problem for state in states), has_logged_in=_has_logged_in(reports))
    if not problems and bundle.standbys and any(state.read_only for state in states):
        return [
            Problem(
                Reason.READ_ONLY, "None of spec.database.hosts takes writes. Promote one, or add the primary."
            )
        ]
    return problems


def _other_problems(seen: Observed, wanted: Wanted) -> list[Problem]:
    reports = current_reports(seen, wanted)
    problems = [
        *hosts_problems(seen.pooler.spec.database.servers, wanted.config.bundle.primary, reports),
        *(state.problem for report in reports for name, state in report.servers.items() if name != PRIMARY),
        *(
            Problem(
                Reason.REPLICA_LAGGING,
                f"{server} is more than {seconds} s behind the primary, so it serves only if no other host can. "
                "Check its replication, or raise maxLag.",
            )
            for report in reports
            for server, seconds in report.lagging.items()
        ),
    ]
    return _told(problems, has_logged_in=_has_logged_in(reports))


def database_reachable(seen: Observed, wanted: Wanted) -> Verdict:
    reports = current_reports(seen, wanted)
    if problems := primary_problems(seen, wanted) + _other_problems(seen, wanted):
        return failed(problems)
    if reports and all(report.is_asleep for report in reports):
        message = (
            f"No client is at work, so the pods let {wanted.config.bundle.primary} sleep and do not check it."
        )
        return Verdict(None, Reason.SLEEPING, message)
    if not wanted.config.bundle.logins:
        return Verdict(None, Reason.NO_USERS, "There is no user to log in as; see UsersValid.")
    for report in reports:
        if (state := report.servers.get(PRIMARY)) and state.version:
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
    message, asked = f"{counted(vcpus or 0, 'vCPU')}: {pods}.", seen.pooler.spec.scaling.replicas
    if asked > 1:
        bound = (
            "maxReplicas is lower"
            if asked > wanted.replicas
            else "the vCPU rule and minReplicas are the floor"
        )
        message += f" It is scaled to {asked}{'' if asked == wanted.replicas else f', but {bound}'}."
    return Verdict(True, Reason.SIZED, message)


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
