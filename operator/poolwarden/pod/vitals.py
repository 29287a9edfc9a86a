"""The engine's recent use of CPU, and its rate of transactions."""

import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from poolwarden.engine.engine import Engine

_SCHEDULING = Path("/proc/thread-self/schedstat")


def cpu_seconds() -> tuple[float, float]:
    """The loop's time on a CPU, and its time waiting for one where the kernel tells."""
    waiting = 0.0
    # gVisor has no such file.
    with suppress(OSError, IndexError):
        waiting = int(_SCHEDULING.read_bytes().split()[1]) / 1e9
    return time.thread_time(), waiting


class Vitals:
    def __init__(self) -> None:
        # Each holds a time, the two times of `cpu_seconds`, and the transactions so far.
        self._samples: deque[tuple[float, float, float, int]] = deque(maxlen=4)

    def observe(self, engine: Engine, now: float) -> None:
        if not self._samples or now - self._samples[-1][0] >= 1:
            transactions = sum(stats.transactions for stats in engine.pools.stats.values())
            self._samples.append((now, *cpu_seconds(), transactions))

    def rates(self) -> tuple[float, float, float]:
        """Cores used, cores waited for, and transactions a second."""
        if len(self._samples) < 2:
            return 0, 0, 0
        seconds, running, waiting, count = (
            max(0, b - a) for a, b in zip(self._samples[0], self._samples[-1], strict=True)
        )
        return running / seconds, waiting / seconds, count / seconds
