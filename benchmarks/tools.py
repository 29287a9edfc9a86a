"""Ways to load a pooler and to time an action."""

import asyncio
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import urllib3

from poolwarden.contract.bundle import Endpoint
from poolwarden.contract.message import Server
from poolwarden.contract.names import DIRECT_PORT
from poolwarden.engine.keys import KeyCache
from poolwarden.engine.server.connection import Connection, Credential
from poolwarden.engine.server.dial import dial
from tests.harness import operator
from tests.harness.postgres import Role

Json = dict[str, Any]
SECONDS = 5
_KEYS = KeyCache()


def pgbench(
    url: str,
    options: Sequence[str] = (),
    *,
    script: str | None = None,
    clients: int = 8,
    seconds: int = SECONDS,
) -> float:
    """Transactions a second."""
    command = [
        "pgbench",
        "-n",
        "-c",
        str(clients),
        "-T",
        str(seconds),
        *options,
        *(["-f", "-"] if script else []),
        url,
    ]
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return float(re.findall(r"tps = ([\d.]+)", done.stdout)[0])


def p99(url: str, options: Sequence[str], rate: int, *, clients: int = 8, seconds: int = SECONDS) -> float:
    """Milliseconds from when each of pgbench's transactions was due, so a stall counts in full."""
    with tempfile.TemporaryDirectory() as folder:
        logged = [*options, f"--rate={rate}", "--log", f"--log-prefix={folder}/log"]
        pgbench(url, logged, clients=clients, seconds=seconds)
        times = [
            int(line.split()[2]) for log in Path(folder).iterdir() for line in log.read_text().splitlines()
        ]
    return statistics.quantiles(times, n=100)[-1] / 1000


def timed(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def operator_metric(name: str) -> float:
    """Of the leader."""
    address = Server(operator.leader()["status"]["podIP"], 8080)
    metrics = urllib3.request("GET", f"http://{address}/metrics").data.decode()
    return float(re.findall(rf"^poolwarden_operator_{name} (\S+)", metrics, re.MULTILINE)[0])


async def log_in(address: str, pairs: Sequence[tuple[Role, str]]) -> list[Connection]:
    """A TLS connection for each role and database. No driver logs in so many so quickly."""
    at_once = asyncio.Semaphore(50)

    async def one(role: Role, database: str) -> Connection:
        async with at_once:
            connection = await dial(Endpoint(Server(address, DIRECT_PORT), "require", None), [address])
            await connection.log_in(role.name, database, (), Credential(role.password.encode()), _KEYS)
            return connection

    return await asyncio.gather(*(one(*pair) for pair in pairs))
