"""More demand than a server has connections, and a census of what the server sees."""

import asyncio
import contextlib
import threading
import time
from collections import Counter

import asyncpg
import uvloop

LONGEST_RUN = 600


class Flood:
    """with Flood([dsn, dsn, ...]) as flood: one client for each, running `query` again and again.

    With `hang_up_after`, each client drops its connection that many seconds into the query.
    """

    def __init__(self, dsns, query="SELECT pg_sleep(0.1)", *, hang_up_after=None):
        self.dsns = dsns
        self.query = query
        self.hang_up_after = hang_up_after
        self.done = Counter()
        self.errors = Counter()
        self._deadline = time.monotonic() + LONGEST_RUN
        self._thread = threading.Thread(target=lambda: uvloop.run(self._run()), daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._deadline = 0
        self._thread.join()

    def rate(self, seconds):
        before, began = self.done.total(), time.monotonic()
        time.sleep(seconds)
        return (self.done.total() - before) / (time.monotonic() - began)

    async def _run(self):
        async with asyncio.TaskGroup() as group:
            clients = [group.create_task(self._client(dsn)) for dsn in self.dsns]
            while time.monotonic() < self._deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            # Short queries end by themselves. The other clients hang up.
            await asyncio.wait(clients, timeout=2)
            for client in clients:
                client.cancel()

    async def _client(self, dsn):
        while time.monotonic() < self._deadline:
            try:
                connection = await asyncpg.connect(dsn)
                try:
                    await self._query(dsn, connection)
                finally:
                    connection.terminate()
            except (
                OSError,
                asyncpg.PostgresError,
                asyncpg.InterfaceError,
                asyncpg.InternalClientError,
            ) as error:
                self.errors[str(error)] += 1
                await asyncio.sleep(0.1)

    async def _query(self, dsn, connection):
        if self.hang_up_after:
            running = asyncio.create_task(connection.execute(self.query))
            await asyncio.wait([running], timeout=self.hang_up_after)
            connection.terminate()
            await asyncio.gather(running, return_exceptions=True)
            self.done[dsn] += 1
            return
        while time.monotonic() < self._deadline:
            await connection.execute(self.query)
            self.done[dsn] += 1


class Census(contextlib.AbstractContextManager):
    """Samples pg_stat_activity every 50 ms, as an administrator whose own connection does not count."""

    def __init__(self, postgres, where="usename <> 'postgres'"):
        self.samples = []
        self._connection = postgres.connect()
        self._query = (
            f"SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND {where}"
        )
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._stop.set()
        self._thread.join()
        self._connection.close()

    @property
    def peak(self):
        return max(self.samples, default=0)

    @property
    def latest(self):
        return self.samples[-1]

    def _run(self):
        while not self._stop.wait(0.05):
            self.samples.append(self._connection.execute(self._query).fetchone()[0])
