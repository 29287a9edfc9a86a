"""The switchover's state machine, against pods whose grants and reports come late or not at all."""

from dataclasses import dataclass

from hypothesis import given, settings
from hypothesis import strategies as st

from poolwarden.contract.grant import Grant
from poolwarden.contract.message import Problem, Server
from poolwarden.contract.report import ServerState
from poolwarden.plan.switchover import LONGEST_HOLD, RETRY_AFTER, Facts, Position, advance
from poolwarden.pod.orders import holding_since

A, B, C = (Server(name, 5432) for name in "abc")
WRITABLE, STANDBY, REFUSING = (
    ServerState(),
    ServerState(read_only=True),
    ServerState(Problem("TCPFailed", "")),
)


@dataclass
class Pod:
    grant: Grant
    # The server of its open transaction, and what the operator last heard from it.
    writes_to: Server | None = None
    reported: float = 0

    def act(self, step, newest):
        if step == "receive":
            self.grant = newest
        elif step == "begin" and not (self.writes_to or holding_since(self.grant)):
            self.writes_to = self.grant.primary
        elif step == "commit":
            self.writes_to = None
        elif step == "report":
            self.reported = 0 if self.writes_to else holding_since(self.grant)


def facts(named=B, state=WRITABLE, holding=(0,), *, old_works=True, is_paused=False):
    return Facts(named, state, True, old_works, is_paused, holding)


def grant_of(position):
    return Grant(0, "", position.primary, {}, move=position.move)


@settings(max_examples=300)
@given(st.randoms(use_true_random=True), st.integers(1, 4))
def test_no_two_pods_ever_write_to_different_servers_and_the_move_ends_once_all_is_well(rng, count):
    position, named, state, now = Position(A), A, WRITABLE, 1.0
    pods = [Pod(grant_of(position)) for _ in range(count)]
    for _ in range(400):
        event, now = rng.random(), now + rng.choice([0.1, 0.1, 0.1, 0.1, 12])
        if event < 0.03:
            named = rng.choice([A, B, C])
        elif event < 0.08:
            state = rng.choice([WRITABLE, WRITABLE, STANDBY, REFUSING, None])
        elif event < 0.3:
            luck = {"old_works": rng.random() < 0.8, "is_paused": rng.random() < 0.1}
            known = facts(named, state, [pod.reported for pod in pods], **luck)
            before, position = position, advance(position, known, now)
            assert position.primary == before.primary or state is WRITABLE
        else:
            rng.choice(pods).act(rng.choice(["receive", "begin", "commit", "report"]), grant_of(position))
        assert len({pod.writes_to for pod in pods} - {None}) <= 1
    for second in range(LONGEST_HOLD + RETRY_AFTER + 5):
        position = advance(position, facts(named, holding=[pod.reported for pod in pods]), now + second + 1)
        for pod in pods:
            for step in ("receive", "commit", "report"):
                pod.act(step, grant_of(position))
    assert position == Position(named)


def test_a_standby_that_nobody_promotes_costs_one_pause_and_is_never_used():
    position, holds = Position(A), set()
    for now in range(1, 300):
        position = advance(position, facts(state=STANDBY, holding=[holding_since(grant_of(position))]), now)
        holds.add(holding_since(grant_of(position)))
    assert (position.primary, position.move.is_holding, len(holds - {0})) == (A, False, 1)
    position = advance(position, facts(), 300)
    assert advance(position, facts(holding=[300]), 301) == Position(B)


def test_a_mistyped_host_stops_no_traffic():
    position = Position(A)
    for now in range(1, 100):
        position = advance(position, facts(state=REFUSING if now > 3 else None), now)
        assert not position.move.is_holding


def test_sessions_end_only_late_and_when_the_new_server_is_ready_for_them():
    position = advance(Position(A), facts(), 1)
    ends = [
        advance(position, facts(state=state), now).move.ends_sessions
        for state, now in ((WRITABLE, 10), (STANDBY, 25), (WRITABLE, 25))
    ]
    assert ends == [False, False, True]
