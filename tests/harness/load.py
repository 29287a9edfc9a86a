"""Bounded write load through a pooler, with a ledger of what each client was told."""

import asyncio
import contextlib
import itertools
import random
import re
import socket
import threading
import time
from collections import Counter
from typing import NamedTuple

import asyncpg
import psycopg
import sqlalchemy

LONGEST_RUN = 3600
INSERT = "INSERT INTO ledger VALUES ({})"
NAP = "SELECT pg_sleep({})"
# As any client must that is to outlive a lost node, these give up on a peer that answers nothing for 20 s.
KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 3, "tcp_user_timeout": 20_000}
OPTIONS = {
    "repeatable": {"isolation_level": "REPEATABLE READ"},
    "deferrable": {"execution_options": {"postgresql_readonly": False, "postgresql_deferrable": True}},
}


class Failure(NamedTuple):
    kind: str
    # "before" its transaction began, "during" it, or "after" its commit was acknowledged.
    when: str
    error: str


class Attempt:
    def __init__(self, number):
        self.number = number
        self.when = "before"


class Watched(psycopg.Connection):
    """psycopg sends BEGIN inside the first execute(), and only this method sees that the server has taken it."""

    attempt = None

    def _start_query(self):
        yield from super()._start_query()
        if self.attempt and not self.autocommit:
            self.attempt.when = "during"


async def _keep_alive(connection):
    """asyncpg has no setting for it."""
    sock = connection._transport.get_extra_info("socket")
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_USER_TIMEOUT)
    for option, value in zip(options, KEEPALIVES.values(), strict=True):
        sock.setsockopt(socket.IPPROTO_TCP, option, value)


class Load:
    """with Load(pooler, short=2, pinged=4) as load: ...

    Each keyword is a kind of client, and how many:
    short    psycopg, a connection for each transaction
    pinged   a SQLAlchemy pool with pool_pre_ping
    slow     the same, with transactions of 2 s
    repeatable, deferrable  the same, with more words in their BEGIN
    plain    a SQLAlchemy pool that neither pings nor retries
    asyncpg  an asyncpg pool
    """

    def __init__(self, pooler, *, dsn=None, think=0.02, work=0.05, **kinds):
        self.pooler = pooler
        self.dsn = dsn or pooler.dsn(connect_timeout=40)
        self.kinds = kinds
        self.think = think
        self.work = work
        self.acknowledged = set()
        self.failures = []
        self._numbers = itertools.count(time.time_ns())
        self._first = next(self._numbers)
        self._deadline = time.monotonic() + LONGEST_RUN
        self._threads = []
        self._engines = []

    def __enter__(self):
        self.pooler.sql("CREATE TABLE IF NOT EXISTS ledger (number bigint)")
        for kind, count in self.kinds.items():
            if kind == "asyncpg":
                self._start(asyncio.run, self._asyncpg(count))
                continue
            transact = self._short if kind == "short" else self._pooled(kind, count)
            for _ in range(count):
                self._start(self._repeat, kind, transact)
        self.advance()
        return self

    def __exit__(self, *_):
        self._deadline = 0
        for thread in self._threads:
            thread.join()
        for engine in self._engines:
            engine.dispose()

    def advance(self, commits=30, timeout=60):
        """Returns once that many more commits are acknowledged."""
        target, deadline = len(self.acknowledged) + commits, time.monotonic() + timeout
        while len(self.acknowledged) < target:
            assert time.monotonic() < deadline, f"the load is stuck: {self.failures[-3:]}"
            time.sleep(0.02)

    def fill(self):
        """A SQLAlchemy pool opens a connection only when all that it has are in use."""
        for engine in self._engines:
            with contextlib.ExitStack() as held:
                while engine.pool.overflow() < 0:
                    held.enter_context(engine.connect())

    def rows(self, postgres=None):
        query = "SELECT number FROM ledger WHERE number > %s"
        rows = (postgres or self.pooler.postgres).sql(query, [self._first], dbname=self.pooler.dbname)
        return Counter(number for (number,) in rows)

    def assert_exact(self, postgres=None):
        """No transaction was cut, and the rows are the commits that clients were told of."""
        assert [failure for failure in self.failures if failure.when != "before"] == []
        assert self.rows(postgres) == Counter(self.acknowledged)

    def errors(self, *kinds):
        return [failure for failure in self.failures if failure.kind in (kinds or self.kinds)]

    def _start(self, target, *args):
        self._threads.append(threading.Thread(target=target, args=args, daemon=True))
        self._threads[-1].start()

    def _pause(self, kind, attempt, error):
        if error:
            self.failures.append(Failure(kind, attempt.when, f"{time.strftime('%X')} {error!s:.200}"))
        else:
            self.acknowledged.add(attempt.number)
        return 0.05 if error else random.uniform(0, self.think)

    def _repeat(self, kind, transact):
        while time.monotonic() < self._deadline:
            attempt, error = Attempt(next(self._numbers)), None
            try:
                transact(attempt)
            except (psycopg.Error, sqlalchemy.exc.SQLAlchemyError) as raised:
                error = raised
            time.sleep(self._pause(kind, attempt, error))

    def _short(self, attempt):
        with Watched.connect(self.dsn, **KEEPALIVES) as connection:
            connection.attempt = attempt
            connection.execute(INSERT.format(attempt.number))
            connection.execute(NAP.format(self.work))

    def _pooled(self, kind, count):
        engine = sqlalchemy.create_engine(
            "postgresql+psycopg://",
            creator=lambda: Watched.connect(self.dsn, **KEEPALIVES),
            pool_size=count,
            pool_pre_ping=kind != "plain",
            **OPTIONS.get(kind, {}),
        )
        self._engines.append(engine)

        def transact(attempt):
            with engine.begin() as connection:
                connection.connection.driver_connection.attempt = attempt
                connection.exec_driver_sql(INSERT.format(attempt.number))
                connection.exec_driver_sql(NAP.format(2 if kind == "slow" else self.work))

        return transact

    async def _asyncpg(self, count):
        async def repeat(pool):
            while time.monotonic() < self._deadline:
                attempt, error = Attempt(next(self._numbers)), None
                try:
                    async with pool.acquire() as connection:
                        async with connection.transaction():
                            attempt.when = "during"
                            await connection.execute(INSERT.format("$1"), attempt.number)
                            await connection.execute(NAP.format(self.work))
                        attempt.when = "after"
                except (
                    OSError,
                    asyncpg.PostgresError,
                    asyncpg.InterfaceError,
                    asyncpg.InternalClientError,
                ) as raised:
                    error = raised
                await asyncio.sleep(self._pause("asyncpg", attempt, error))

        dsn = re.sub(r"connect_timeout=\d+&?", "", self.dsn).rstrip("&")
        async with asyncpg.create_pool(dsn, min_size=count, max_size=count, init=_keep_alive) as pool:
            await asyncio.gather(*(repeat(pool) for _ in range(count)))
