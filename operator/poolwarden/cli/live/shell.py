"""Runs psql against a local port that leads to one of the pooler's pods."""

import asyncio
import os
import shutil
import signal
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from poolwarden.api.kinds import CONFIG_MAP, SECRET
from poolwarden.api.pooler import Pooler
from poolwarden.api.spec import LoginSecret, User
from poolwarden.cli.errors import Failure
from poolwarden.cli.live.session import Session
from poolwarden.cli.terminal import tell
from poolwarden.contract.names import DIRECT_PORT
from poolwarden.kube.client import ApiError
from poolwarden.kube.portforward import Tunnel, open_tunnel
from poolwarden.plan.keys import secret_data
from poolwarden.plan.logins import BadSecret, role_name

_LOOPBACK = "127.0.0.1"


class _Account(NamedTuple):
    role: str
    password: bytes = b""
    databases: Sequence[str] = ()


async def _accounts(session: Session, pooler: Pooler) -> AsyncIterator[_Account]:
    def read(user: User, data: dict[str, bytes]) -> list[_Account]:
        with suppress(BadSecret, KeyError):
            role = role_name(user.secret.name, data[user.secret.username_key])
            return [_Account(role, data[user.secret.password_key], user.databases)]
        return []

    spec, cluster = pooler.spec, session.cluster
    for user in spec.users:
        for account in read(
            user, secret_data(await cluster.get(SECRET, session.namespace, user.secret.name))
        ):
            yield account
    if spec.user_selector:
        for secret in await cluster.list(SECRET, session.namespace, selector=str(spec.user_selector)):
            for account in read(
                User(secret=LoginSecret(name=secret["metadata"]["name"])), secret_data(secret)
            ):
                yield account


async def _account(session: Session, pooler: Pooler, role: str | None) -> _Account:
    try:
        async for account in _accounts(session, pooler):
            if role in (None, account.role):
                return account
    except ApiError as error:
        if error.status != 403:
            raise
    if role is None:
        raise Failure(f"no user's Secret of {pooler.key.name} can be read. Name a role with --user")
    # psql asks for the password.
    return _Account(role)


async def _trust(session: Session, pooler: Pooler, folder: Path) -> dict[str, str]:
    key = pooler.key
    published = await session.cluster.get(CONFIG_MAP, key.namespace, key.ca_config_map)
    if not published:
        raise Failure(f"ConfigMap {key.ca_config_map} does not exist yet. See `poolwarden status {key.name}`")
    (folder / "ca.crt").write_text(published["data"]["ca.crt"])
    return {
        "PGHOST": f"{key.name}.{key.namespace}.svc",
        "PGSSLROOTCERT": str(folder / "ca.crt"),
        # Only the operator's own certificate is known to hold the Service's name.
        "PGSSLMODE": "verify-ca" if pooler.spec.tls.certificate_secret else "verify-full",
    }


async def _pump(tunnel: Tunnel, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def up() -> None:
        while data := await reader.read(2**16):
            await tunnel.send(data)

    async def down() -> None:
        while data := await tunnel.receive():
            writer.write(data)
            await writer.drain()

    done, pending = await asyncio.wait(
        [asyncio.create_task(up()), asyncio.create_task(down())], return_when=asyncio.FIRST_COMPLETED
    )
    for task in pending:
        task.cancel()
    for task in done:
        task.result()


async def _forward(
    session: Session, pod: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        async with open_tunnel(session.cluster, session.namespace, pod, DIRECT_PORT) as tunnel:
            await _pump(tunnel, reader, writer)
    except ApiError as error:
        tell(f"error: {error}")
    except (ConnectionError, asyncio.CancelledError):
        # psql has gone. Python 3.11 logs a handler that ends by being cancelled.
        pass
    finally:
        writer.close()


async def shell(
    session: Session, name: str, arguments: Sequence[str], *, user: str | None, database: str | None
) -> int:
    """Returns psql's exit code."""
    if not (program := shutil.which("psql")):
        raise Failure("psql is not on PATH. Install PostgreSQL's client")
    pooler = await session.pooler(name)
    pod = next((pod for pod in await session.pods(name) if pod.ready and not pod.terminating), None)
    if not pod:
        raise Failure(f"no pod of {name} is ready. See `poolwarden why {name}`")
    account = await _account(session, pooler, user)
    listener = await asyncio.start_server(partial(_forward, session, pod.name), _LOOPBACK)
    with closing(listener), tempfile.TemporaryDirectory() as folder:
        # A service's settings would win over the environment's, and send the password elsewhere.
        environment = {key: value for key, value in os.environ.items() if key != "PGSERVICE"} | {
            "PGHOSTADDR": _LOOPBACK,
            "PGPORT": str(listener.sockets[0].getsockname()[1]),
            "PGUSER": account.role,
            "PGDATABASE": database or next(iter(account.databases), pooler.spec.database.name),
            **await _trust(session, pooler, Path(folder)),
            **({"PGPASSWORD": os.fsdecode(account.password)} if account.password else {}),
        }
        # Ctrl-C is psql's: it cancels the query, over a second connection through this same port.
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, lambda: None)
        child = await asyncio.create_subprocess_exec(program, *arguments, env=environment)
        return await child.wait()
