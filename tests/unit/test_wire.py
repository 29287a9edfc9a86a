"""A connection with much to say does not keep the loop from the others."""

import asyncio
import contextlib
import itertools
import random
import socket

import pytest
import uvloop

from poolwarden.engine.stream import Stream
from poolwarden.engine.wire import NARROW

READS = 6
SENT = random.Random(1).randbytes(READS * len(NARROW))


@contextlib.asynccontextmanager
async def flooded(count):
    """Wires that each have SENT waiting, and have read none of it yet."""
    with contextlib.ExitStack() as stack:
        pairs = [socket.socketpair() for _ in range(count)]
        wires = [(await Stream.accepted(near)).wire for near, _ in pairs]
        for wire, (_, far) in zip(wires, pairs, strict=True):
            stack.callback(wire.abort)
            stack.enter_context(far).sendall(SENT, socket.MSG_DONTWAIT)
        yield wires


async def passes(count):
    for _ in range(count):
        await asyncio.sleep(0)


def test_busy_connections_take_turns():
    reads = []

    async def main():
        async with flooded(2) as wires:
            for number, wire in enumerate(wires):
                wire.on_data = lambda data, number=number: reads.append((number, data))
            await passes(10 * READS)

    uvloop.run(main())
    for number in (0, 1):
        assert b"".join(data for reader, data in reads if reader == number) == SENT
    # The last of one pass can be the first of the next.
    assert max(len(list(run)) for _, run in itertools.groupby(reader for reader, _ in reads)) <= 2


@pytest.mark.parametrize("is_at_once", [True, False], ids=["as it reads", "while it gives way"])
@pytest.mark.parametrize("how", ["pause", "abort"])
def test_a_connection_that_was_stopped_does_not_read_on(how, is_at_once):
    reads, faults = [], []

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, fault: faults.append(fault))
        async with flooded(1) as (wire,):
            stop = wire.abort if how == "abort" else lambda: wire.set_reading(False)

            def on_data(data):
                reads.append(data)
                if len(reads) == 1:
                    stop() if is_at_once else loop.call_soon(stop)

            wire.on_data = on_data
            await passes(10 * READS)
            assert len(reads) == 1
            wire.set_reading(True)
            await passes(10 * READS)

    uvloop.run(main())
    assert b"".join(reads) == (SENT if how == "pause" else SENT[: len(NARROW)])
    assert not faults
