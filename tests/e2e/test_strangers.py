"""Failed logins leave nothing behind."""

import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from poolwarden.contract.names import REPORT_PORT
from poolwarden.protocol import errors, startup
from tests.harness.command import on
from tests.harness.network import endpoint
from tests.harness.raw import Raw


def test_a_pause_ends_and_no_pool_is_shown_after_2600_logins_to_made_up_databases(pooler, own_postgres):
    p = pooler(postgres=own_postgres())
    (address,) = p.addresses()

    def fail(number):
        # Every tenth has the right password, and so gets as far as the server.
        password = "wrong" if number % 10 else p.role.password
        with Raw(address, p.port) as client:
            client.send(startup.packet(p.role.name, f"made_up_{number}"))
            with pytest.raises(errors.Refused) as raised:
                client.log_in(password)
        return raised.value.sqlstate

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(fail, range(2600))) == {errors.BAD_PASSWORD, errors.UNKNOWN_DATABASE}
    on(p, "pause")
    on(p, "resume")
    assert p.wait_ready().sql("SELECT 1") == [(1,)]
    with urllib.request.urlopen(f"http://{endpoint(address, REPORT_PORT)}/metrics") as metrics:
        assert b"made_up" not in metrics.read()
    assert "made_up" not in on(p, "top", "-o", "json").stdout
