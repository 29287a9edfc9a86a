"""A TCP connection to a pod's loopback, through the API server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from poolwarden.api.kinds import POD
from poolwarden.kube.client import ApiError, Cluster

_DATA, _ERROR = 0, 1
# Each channel opens with the port's number.
_PREAMBLE = 2


class Tunnel:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._unopened = {_DATA, _ERROR}

    async def send(self, data: bytes) -> None:
        await self._socket.send_bytes(bytes([_DATA]) + data)

    async def receive(self) -> bytes:
        """Empty at the end."""
        while (message := await self._socket.receive()).type == aiohttp.WSMsgType.BINARY:
            if not message.data:
                continue
            channel = message.data[0]
            data: bytes = message.data[1 + _PREAMBLE * (channel in self._unopened) :]
            self._unopened.discard(channel)
            if data and channel == _ERROR:
                raise ApiError(0, data.decode(errors="replace"))
            if data:
                return data
        return b""


@asynccontextmanager
async def open_tunnel(cluster: Cluster, namespace: str, pod: str, port: int) -> AsyncIterator[Tunnel]:
    path = f"{POD.path(namespace, pod)}/portforward"
    try:
        socket = await cluster.websocket(path, query={"ports": str(port)}, protocol="v4.channel.k8s.io")
    except ApiError as error:
        if error.status == 403:
            cure = f"Ask for get and create on pods/portforward in {namespace}"
            raise ApiError(403, f"you may not port-forward to pod {pod}. {cure}") from error
        raise ApiError(error.status, f"the port-forward failed: {error}") from error
    try:
        async with socket:
            yield Tunnel(socket)
    except aiohttp.ClientError as error:
        raise ApiError(0, f"the port-forward failed: {error}") from error
