"""The bundle, which the kubelet delivers, and the grant, which the operator also sends by itself.

The kubelet takes up to a second, and delivers nothing to a pod that is stopping (kubernetes/kubernetes#116481).
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from poolwarden.contract.bundle import Bundle, FromSecrets, Login
from poolwarden.contract.grant import Grant
from poolwarden.contract.names import BUNDLE_KEY, CONFIG_DIR, FALLBACK_KEY, GRANT_FILE, STANDING_KEY, WORK_DIR

T = TypeVar("T")

# The operator grants a pod before its containers start, so after this it is taken to be down.
_WAIT_FOR_GRANT = 5
_CURRENT = CONFIG_DIR / "..data"
_SENT = WORK_DIR / GRANT_FILE


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


class Mounts:
    def __init__(self) -> None:
        self.bundle: Bundle | None = None
        self.fallback: Bundle | None = None
        # The logins of the revision before.
        self.earlier: tuple[Login, ...] = ()
        self._own = _read(_SENT, Grant)
        self._was_sent_one = self._own is not None
        self._standing: Grant | None = None
        self._version = ""
        self._born = time.monotonic()

    @property
    def grant(self) -> Grant | None:
        return self._own or (self._standing if time.monotonic() - self._born > _WAIT_FOR_GRANT else None)

    @property
    def is_out_of_reach(self) -> bool:
        """Whether there is an operator that has never reached this pod, and so cannot give it what it needs."""
        return self._own is not None and not self._was_sent_one

    def _take(self, grant: Grant | None) -> None:
        if grant and (not self._own or grant.serial > self._own.serial):
            self._own = replace(grant, peers=self._own.peers) if self._own else grant

    def receive(self, grant: Grant) -> None:
        self._take(grant)
        # Only a grant that is sent names the peers.
        self._own = replace(self._own or grant, peers=grant.peers)
        self._was_sent_one = True
        # It is kept for the next process, if this one dies.
        with suppress(OSError):
            written = _SENT.with_suffix(".new")
            written.write_bytes(msgspec.json.encode(self._own))
            written.replace(_SENT)

    def poll(self) -> None:
        # The kubelet swaps this link to change all files at once.
        version = str(_CURRENT.readlink())
        if version == self._version:
            return
        self._version, folder = version, CONFIG_DIR / version
        bundle = _read(folder / BUNDLE_KEY, Bundle)
        self.bundle = bundle if bundle and bundle != self.bundle else self.bundle
        self.fallback = _read(folder / FALLBACK_KEY, Bundle)
        earlier = _read(folder / FALLBACK_KEY, FromSecrets)
        self.earlier = earlier.logins if earlier else ()
        self._take(_read(folder / GRANT_FILE, Grant))
        self._standing = _read(folder / STANDING_KEY, Grant) or self._standing
