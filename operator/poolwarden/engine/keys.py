"""Hashes passwords away from the loop, once for each salt."""

import asyncio

from poolwarden.protocol import scram

_MOST_KEPT = 8192


class KeyCache:
    def __init__(self) -> None:
        self._keys: dict[tuple[bytes, bytes, int], asyncio.Future[scram.Keys]] = {}

    async def derive(self, password: bytes, salt: bytes, iterations: int) -> scram.Keys:
        given = password, salt, iterations
        if given not in self._keys:
            if len(self._keys) >= _MOST_KEPT:
                del self._keys[next(iter(self._keys))]
            self._keys[given] = asyncio.get_running_loop().run_in_executor(None, scram.derive_keys, *given)
        found = self._keys[given]
        return found.result() if found.done() else await asyncio.shield(found)
