"""Notices a peer whose machine has vanished, and spares one that is only slow to read.

Keepalives find the first kind while nothing is being sent. With bytes on the way the kernel would resend for
a quarter of an hour, and TCP_USER_TIMEOUT also ends a connection whose peer answers with a full window
(tcp_probe_timer in Linux's tcp_timer.c). So the kernel is asked what has gone unanswered.
"""

import socket
import struct
from typing import NamedTuple

from poolwarden.engine.wire import Wire

# tcpi_retransmits, tcpi_probes and tcpi_last_ack_recv of Linux's struct tcp_info.
_INFO = struct.Struct("=2xBB52xI")
# macOS, where `poolwarden run` works too, has no TCP_INFO and another name for TCP_KEEPIDLE.
_IS_LINUX = hasattr(socket, "TCP_KEEPIDLE") and hasattr(socket, "TCP_INFO")


class Patience(NamedTuple):
    idle: int
    interval: int
    probes: int

    @property
    def seconds(self) -> int:
        return self.idle + self.interval * self.probes


WITH_CLIENTS = Patience(15, 5, 3)
WITH_SERVERS = Patience(4, 2, 4)


def keep_alive(sock: socket.socket, patience: Patience) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if _IS_LINUX:
        options = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
        for option, value in zip(options, patience, strict=True):
            sock.setsockopt(socket.IPPROTO_TCP, option, value)


def acknowledge_at_once(sock: socket.socket) -> None:
    if _IS_LINUX:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def is_silent(wire: Wire, patience: Patience) -> bool:
    if not _IS_LINUX or wire.transport.is_closing():
        return False
    info = wire.transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _INFO.size)
    resent, probes, milliseconds = _INFO.unpack(info)
    # One packet may be on its way or lost. An answer sets both counts back to 0.
    return bool(max(resent, probes) >= 2 and milliseconds > 1000 * patience.seconds)
