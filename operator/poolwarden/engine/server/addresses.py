"""Follows a server's DNS answer."""

import asyncio
import ipaddress
from collections.abc import Callable
from contextlib import suppress

from poolwarden.contract.message import Server
from poolwarden.engine.server.dial import Unreachable, resolve

_LOOKUP_EVERY = 1


class Addresses:
    def __init__(self, server: Server, on_move: Callable[[], None]) -> None:
        self.current: list[str] = []
        self._server = server
        self._on_move = on_move
        self._is_followed = self._is_literal = False
        with suppress(ValueError):
            self.current, self._is_literal = [str(ipaddress.ip_address(server.host))], True

    async def _look_up(self) -> None:
        try:
            found = await resolve(self._server)
        except Unreachable:
            # An outage of DNS is no reason to leave a server that works.
            if not self.current:
                raise
            return
        before, self.current = self.current, found
        if set(before) - set(found):
            self._on_move()

    async def get(self) -> list[str]:
        if not (self._is_literal or (self._is_followed and self.current)):
            await self._look_up()
        return self.current

    async def follow(self) -> None:
        self._is_followed = True
        while not self._is_literal:
            await asyncio.sleep(_LOOKUP_EVERY)
            with suppress(Unreachable):
                await self._look_up()
