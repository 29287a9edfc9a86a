"""Which host takes the writes, and which replicas take the reads."""

from hypothesis import given
from hypothesis import strategies as st

from poolwarden.contract.message import Problem, Server
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.report import Report, ServerState
from poolwarden.engine.replicas import Standing, usable
from poolwarden.engine.server.progress import Position, Progress
from poolwarden.plan.hosts import choose_primary, hosts_problems

A, B, C = HOSTS = [Server(name, 5432) for name in "abc"]
WRITES, READS, DOWN = ServerState(), ServerState(read_only=True), ServerState(Problem("TCPFailed", "Down."))


def sees(a, b, c):
    return Report(servers={PRIMARY: a}, standbys={str(B): b, str(C): c})


def test_the_pods_move_to_the_one_host_that_takes_writes():
    assert choose_primary(HOSTS, None, []) == A
    assert choose_primary(HOSTS, A, [sees(DOWN, READS, WRITES)]) == C
    assert choose_primary(HOSTS, A, [sees(READS, WRITES, DOWN), sees(READS, DOWN, DOWN)]) == B


@given(st.lists(st.tuples(*[st.sampled_from([WRITES, READS, DOWN])] * 3), max_size=3))
def test_they_never_leave_a_host_that_one_of_them_can_write_to_and_never_guess(views):
    chosen = choose_primary(HOSTS, A, [sees(*view) for view in views])
    writers = {host for view in views for host, state in zip(HOSTS, view, strict=True) if state is WRITES}
    assert chosen == (writers.pop() if len(writers) == 1 else A)


def test_two_hosts_that_take_writes_are_named():
    (problem,) = hosts_problems(HOSTS, A, [sees(WRITES, READS, WRITES)])
    assert "a:5432 and c:5432 all take writes. The pods stay on a:5432" in problem.message


def test_reads_go_to_the_best_kind_of_server_that_is_left():
    good, lagging = Standing("good", True, True), Standing("lagging", True, True, True)
    late, dead = Standing("late", True, False), Standing("dead", False, False)
    primary = Standing(PRIMARY, True, True)
    assert usable([dead, late, lagging, good], primary) == ("good",)
    assert usable([dead, late, lagging], primary) == (PRIMARY,)
    assert usable([dead, late, lagging], primary._replace(answers=False)) == ("lagging",)
    assert usable([dead, late, lagging], None) == ("lagging",)
    assert usable([dead, late], None) == ("late",)
    assert usable([dead], None) == ("dead",)


def test_only_a_physical_standby_that_lacks_something_lags():
    def lag(position):
        primary, standby = Progress(), Progress()
        primary.before, standby.latest = Position("7", 100, 0), position
        return standby.behind(primary)

    assert [lag(Position(*each, 60)) for each in (("7", 99), ("7", 100), ("8", 1))] == [60, 0, 0]
