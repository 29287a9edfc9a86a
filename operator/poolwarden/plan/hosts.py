"""Which of spec.database.hosts the pods are to use. plan/switchover.py then moves them there together."""

from collections.abc import Sequence

from poolwarden.contract.message import Problem, Server
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.reasons import Reason
from poolwarden.contract.report import Report, ServerState


def _takes_writes(state: ServerState | None) -> bool:
    return state is not None and state.problem is None and not state.read_only


def other_writers(hosts: Sequence[Server], current: Server, reports: Sequence[Report]) -> list[Server]:
    return [
        host
        for host in hosts
        if host != current and any(_takes_writes(report.standbys.get(str(host))) for report in reports)
    ]


def choose_primary(hosts: Sequence[Server], current: Server | None, reports: Sequence[Report]) -> Server:
    """`reports` come from the pods that have been told of `current`.

    It stays for as long as any of them can write there, so neither a network fault of one pod nor an old
    primary that comes back can move the writes. Between two other hosts that take writes it does not guess.
    """
    if current is None or current not in hosts:
        writers = other_writers(hosts, Server("", 0), reports)
        return writers[0] if len(writers) == 1 else hosts[0]
    states = [report.servers.get(PRIMARY) for report in reports]
    if None in states or any(map(_takes_writes, states)):
        return current
    writers = other_writers(hosts, current, reports)
    return writers[0] if len(writers) == 1 else current


def hosts_problems(hosts: Sequence[Server], current: Server, reports: Sequence[Report]) -> list[Problem]:
    """What is wrong with the hosts that are not in use."""
    problems = [state.problem for report in reports for state in report.standbys.values() if state.problem]
    writers = other_writers(hosts, current, reports)
    if is_writer := any(_takes_writes(report.servers.get(PRIMARY)) for report in reports):
        writers.insert(0, current)
    if len(writers) > 1:
        outcome = f"The pods stay on {current}" if is_writer else "The pods use none of them"
        message = (
            f"{' and '.join(map(str, writers))} all take writes. {outcome}. "
            "Stop the one that is not the primary, or remove it from spec.database.hosts."
        )
        problems.insert(0, Problem(Reason.SEVERAL_PRIMARIES, message))
    return problems
