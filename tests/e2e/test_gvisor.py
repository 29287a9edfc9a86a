"""The pod's process on gVisor's kernel, with the files of a real pooler.

Debian has no containerd shim for gVisor, so the kubelet cannot start it there. `runsc do` makes a link and a NAT
rule for it in the lab's network namespace.
"""

import base64
import os
import subprocess
import sys

import pytest
import urllib3

from poolwarden.contract.names import CONFIG_DIR, REPORT_PORT
from tests.harness.network import IPV6
from tests.harness.prometheus import Scrape
from tests.harness.wait import wait_for

ADDRESS = "10.97.0.2"
# On a recent kernel, Debian 12's runsc takes any network namespace for the machine's and refuses its own TCP stack.
RUNSC = "runsc", "--network=host", "--ignore-cgroups", "do", f"--ip={ADDRESS}"
UNTIL_INPUT_ENDS = f"""
test ! -e /proc/self/schedstat && cp -a "$0" {CONFIG_DIR} || exit
{sys.executable} -m poolwarden.pod &
read -r line
"""


@pytest.mark.skipif(
    IPV6 or os.environ.get("LAB_BACKEND") != "sealed", reason="it needs the sealed lab, with IPv4"
)
def test_the_pods_process_turns_ready_and_serves(pooler, own_postgres, tmp_path):
    p = pooler(postgres=own_postgres())
    (tmp_path / "..data").symlink_to(".")
    for name, content in p.ns.get("Secret", "orders-pooler")["data"].items():
        (tmp_path / name).write_bytes(base64.b64decode(content))
    with subprocess.Popen([*RUNSC, "sh", "-c", UNTIL_INPUT_ENDS, tmp_path], stdin=subprocess.PIPE):
        wait_for(
            lambda: urllib3.request("GET", f"http://{ADDRESS}:{REPORT_PORT}/readyz", timeout=2).status == 200,
            90,
        )
        with p.connect(hostaddr=ADDRESS) as client:
            assert client.execute("SELECT repeat('x', 5000000)").fetchone() == ("x" * 5_000_000,)
            # The pod asks the kernel about the sockets of a transaction that lasts.
            assert client.execute("SELECT 1 FROM pg_sleep(3)").fetchone() == (1,)
        seen = Scrape({"status": {"podIP": ADDRESS}})
    assert seen.value("poolwarden_cpu_seconds_total") > 0
    assert seen.value("poolwarden_cpu_wait_seconds_total") == 0
