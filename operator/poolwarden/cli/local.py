"""The engine on loopback. This process plays the operator too, for one pod that has the whole budget."""

import asyncio
import resource
import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import uvloop

from poolwarden import logs
from poolwarden.api.base import Json
from poolwarden.cli.errors import Failure
from poolwarden.cli.offline.documents import parse_objects, read_text
from poolwarden.cli.offline.manifest import Planned, plan_offline, poolers_in
from poolwarden.cli.terminal import tell
from poolwarden.contract.grant import Grant
from poolwarden.contract.names import DIRECT_PORT
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.report import Report, ServerState
from poolwarden.engine.config import Config, prepare
from poolwarden.engine.engine import Engine
from poolwarden.engine.login.listener import Listener, listen
from poolwarden.plan.conditions.verdict import listed
from poolwarden.plan.keys import secret_data
from poolwarden.plan.observed import Pod, SecretData
from poolwarden.plan.quotas import quotas_of

_HOST = "127.0.0.1"
_MOST_FILES = 65536


def _plan(objects: list[Json], namespace: str | None, keys: SecretData) -> tuple[Planned, Config]:
    pooler, *others = poolers_in(objects, namespace)
    if others:
        raise Failure(f"the input holds {1 + len(others)} ConnectionPoolers. Pass one")
    if len(pooler.spec.database.servers) > 1:
        raise Failure(
            "it is the operator that follows spec.database.hosts. Name one of them in spec.database.host"
        )
    tls = pooler.spec.tls.model_copy(
        update={"extra_names": [*pooler.spec.tls.extra_names, _HOST, "localhost"]}
    )
    pooler = pooler.model_copy(update={"spec": pooler.spec.model_copy(update={"tls": tls})})
    planned = plan_offline(pooler, objects, vcpus=1, keys=keys)
    if planned.placeholders:
        raise Failure(
            f"the input lacks the Secrets {listed(planned.placeholders, ', ')}. Add them after a line ---"
        )
    for problem in planned.wanted.config.logins.problems:
        tell(f"warning: {problem.message}")
    if not planned.wanted.config.bundle.logins:
        raise Failure("the input holds no usable user")
    try:
        return planned, prepare(planned.wanted.config.bundle)
    except ValueError as error:
        raise Failure(str(error)) from None


class _Local:
    def __init__(self, file: str, namespace: str | None, ca_file: str | None) -> None:
        self._file, self._namespace, self._ca_file = file, namespace, ca_file
        self._keys: SecretData = {}
        self._load()
        self._news = asyncio.Event()
        self._stops = 0
        self._states: dict[str, ServerState] = {}
        self._told: set[str] = set()
        self.engine = Engine(self._config, self._grant({}), self._news.set)

    def _load(self) -> None:
        self._planned, self._config = _plan(parse_objects(read_text(self._file)), self._namespace, self._keys)
        # The first object holds the CAs, which stay the same when the file is read again.
        self._keys = secret_data(self._planned.wanted.children[0].manifest)
        if self._ca_file:
            Path(self._ca_file).write_text(self._planned.wanted.config.client_trust)

    def reload(self) -> None:
        try:
            self._load()
        except (Failure, OSError) as error:
            tell(f"error: {error}. The last good configuration stays in force.")
        self._news.set()

    def stop(self) -> None:
        self._stops += 1
        self._news.set()

    def _grant(self, servers: dict[str, ServerState]) -> Grant:
        seen, bundle = self._planned.seen, self._config.bundle
        quotas = quotas_of(
            replace(seen, pods=[Pod("local", report=Report(servers=servers))]), self._planned.wanted.config, 1
        )
        return Grant(
            0, bundle.revision, bundle.primary, {name: quota.total for name, quota in quotas.by_name.items()}
        )

    def _step(self) -> bool:
        """Returns whether the server's verdict on the configuration is in."""
        engine, logins = self.engine, self._config.bundle.logins
        monitors = engine.servers.reported
        states = {quota: monitor.state for quota, monitor in monitors.items() if monitor.state}
        self._states |= {quota: state for quota, state in states.items() if state.max_connections}
        grant = self._grant(self._states)
        if not monitors or engine.config is not self._config or grant != engine.grant:
            engine.follow(self._config, grant)
            self._news.set()
            return False
        refusals = {problem.message for problem in monitors[PRIMARY].verdicts(logins)[1].values()}
        for message in sorted(refusals - self._told):
            tell(f"warning: {message}")
        self._told = refusals
        return len(states) == len(monitors) and all(map(monitors[PRIMARY].has_checked, logins))

    async def run(self, port: int) -> None:
        try:
            sock = listen(_HOST, port)
        except OSError as error:
            raise Failure(f"cannot listen on {_HOST}:{port}: {error.strerror}. Pass another --port") from None
        serving, announced = asyncio.create_task(Listener(self.engine).serve(sock, DIRECT_PORT)), None
        while not self._stops:
            self._news.clear()
            if self._step() and announced is not self._config:
                announced = self._config
                print(
                    f"{self._planned.seen.pooler.key.name} is listening on {_HOST}:{sock.getsockname()[1]}",
                    flush=True,
                )
            await self._news.wait()
        await self._finish()
        serving.cancel()

    async def _finish(self) -> None:
        roster, deadline = self.engine.roster, time.monotonic() + self._config.bundle.drain_timeout
        while self._stops < 2 and time.monotonic() < deadline and roster.count:
            roster.close_all()
            await asyncio.sleep(0.05)


async def _main(file: str, port: int, ca_file: str | None, namespace: str | None) -> None:
    local, loop = _Local(file, namespace, ca_file), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, local.stop)
    loop.add_signal_handler(signal.SIGTERM, local.stop)
    loop.add_signal_handler(signal.SIGHUP, local.reload if file != "-" else local.stop)
    await local.run(port)


def serve(file: str, *, port: int, ca_file: str | None, namespace: str | None) -> None:
    logs.configure()
    least, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(least, min(most, _MOST_FILES)), most))
    uvloop.run(_main(file, port, ca_file, namespace))
