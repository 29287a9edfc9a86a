"""Follows a server's DNS answer."""

import asyncio
import ipaddress
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from poolwarden.contract.message import Server
from poolwarden.engine.server.dial import Unreachable, resolve

_LOOKUP_EVERY = 1
# A name that rotates over many readers gives each of them again within this time.
STALE_AFTER = 300


class Addresses:
    def __init__(self, server: Server, on_move: Callable[[], None], on_stale: Callable[[str], None]) -> None:
        """`on_move` hears that an address has left the answer, and `on_stale` that it has stayed away."""
        self.current: list[str] = []
        self._server = server
        self._on_move = on_move
        self._on_stale = on_stale
        self._is_literal = False
        self._seen_at: dict[str, float] = {}
        self._failed_at: dict[str, float] = {}
        with suppress(ValueError):
            self.current, self._is_literal = [str(ipaddress.ip_address(server.host))], True

    def take(self, found: list[str], now: float) -> None:
        before, self.current = self.current, found
        self._seen_at |= dict.fromkeys(found, now)
        if set(before) - set(found):
            self._on_move()
        for address in [address for address, at in self._seen_at.items() if now - at > STALE_AFTER]:
            del self._seen_at[address]
            self._failed_at.pop(address, None)
            self._on_stale(address)

    def failed(self, addresses: Iterable[str]) -> None:
        """These go last from now on, as an IPv6 address must in a cluster that has no route to it."""
        self._failed_at |= dict.fromkeys(addresses, time.monotonic())

    async def get(self) -> list[str]:
        if not self.current:
            self.take(await resolve(self._server), time.monotonic())
        return sorted(self.current, key=lambda address: self._failed_at.get(address, 0))

    async def follow(self) -> None:
        while not self._is_literal:
            await asyncio.sleep(_LOOKUP_EVERY)
            # An outage of DNS is no reason to leave a server that works.
            with suppress(Unreachable):
                self.take(await resolve(self._server), time.monotonic())
