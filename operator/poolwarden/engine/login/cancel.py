"""Brings a cancel request to the query of the client whose key it holds, on this pod or another."""

from contextlib import suppress

from poolwarden.contract.bundle import Endpoint
from poolwarden.contract.message import Server
from poolwarden.contract.names import DIRECT_PORT
from poolwarden.engine.engine import Engine
from poolwarden.engine.opener import cancel_query
from poolwarden.engine.roster import peer_of
from poolwarden.engine.server.dial import send_cancel

# Past these a request is dropped. The first also ends one that stale lists of peers send in a circle.
_MOST_FORWARDED = 128
_MOST_FOR_A_QUERY = 4


class Canceler:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._forwarded = 0

    async def cancel(self, key: bytes) -> None:
        """Returns when the server has acted, because a client takes our closing to mean that."""
        member = self._engine.roster.by_key.get(key)
        if member is None:
            await self._forward(key)
            return
        client = member.client
        is_flooded = client.backend is not None and client.backend.cancels >= _MOST_FOR_A_QUERY
        if not is_flooded:
            await cancel_query(client, client.cancel())

    async def _forward(self, key: bytes) -> None:
        peer = next((peer for peer in self._engine.grant.peers if peer.id == peer_of(key)), None)
        if peer and self._forwarded < _MOST_FORWARDED:
            self._forwarded += 1
            try:
                with suppress(OSError):
                    await send_cancel(
                        Endpoint(Server(peer.address, DIRECT_PORT), "require", None), peer.address, key
                    )
            finally:
                self._forwarded -= 1
