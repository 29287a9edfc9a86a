"""Floods that can fill a whole budget, and what a server then shows."""

import contextlib

from tests.harness.flood import Census, Flood
from tests.harness.wait import wait_for

# One pool may take the whole budget.
GREEDY = {"pooling": {"maxPoolSize": 100}}
# The busy pod of two is due 72, and the last tenth of that is not worth a move.
NEARLY_ALL = 62
TWO_PODS = GREEDY | {"database": {"vcpus": 8}}


def address(pod):
    return pod["status"]["podIP"]


def flood(pooler, pod=None, query="SELECT pg_sleep(0.25)"):
    return Flood([pooler.dsn(host=pod and address(pod), sslmode="require")] * 90, query)


def wait_until_it_has(pooler, count, pod=None, *, timeout=30):
    """Until the pooler, or one pod of it, has that many connections."""
    where = f"client_addr = '{address(pod)}'" if pod else f"usename = '{pooler.role.name}'"
    with Census(pooler.postgres, where) as census:
        wait_for(lambda: census.latest >= count, timeout, interval=0.02, what=f"{count} connections")


@contextlib.contextmanager
def never_refusing(server):
    """Yields a census. The server must turn no login away for want of room."""
    before = len(server.log())
    with Census(server) as census:
        yield census
    refusals = ("too many c", "remaining connection slots")
    assert [
        line for line in server.log()[before:].splitlines() if any(each in line for each in refusals)
    ] == []
