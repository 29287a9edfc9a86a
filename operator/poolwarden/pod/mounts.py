"""The files that the kubelet delivers: the bundle, and the grant."""

import time
from typing import TypeVar

import msgspec

from poolwarden.contract.bundle import Bundle, FromSecrets, Login
from poolwarden.contract.grant import Grant
from poolwarden.contract.names import BUNDLE_KEY, CONFIG_DIR, FALLBACK_KEY, GRANT_FILE, STANDING_KEY

T = TypeVar("T")

# The operator grants a pod before its containers start, so after this it is taken to be down.
_WAIT_FOR_GRANT = 5
_CURRENT = CONFIG_DIR / "..data"


class Mounts:
    def __init__(self) -> None:
        self.bundle: Bundle | None = None
        self.fallback: Bundle | None = None
        # The logins of the revision before.
        self.earlier: tuple[Login, ...] = ()
        self._own: Grant | None = None
        self._standing: Grant | None = None
        self._version = ""
        self._born = time.monotonic()

    @property
    def grant(self) -> Grant | None:
        return self._own or (self._standing if time.monotonic() - self._born > _WAIT_FOR_GRANT else None)

    def _read(self, name: str, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode((CONFIG_DIR / self._version / name).read_bytes(), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def poll(self) -> None:
        # The kubelet swaps this link to change all files at once.
        version = str(_CURRENT.readlink())
        if version == self._version:
            return
        self._version = version
        bundle = self._read(BUNDLE_KEY, Bundle)
        self.bundle = bundle if bundle and bundle != self.bundle else self.bundle
        self.fallback = self._read(FALLBACK_KEY, Bundle)
        earlier = self._read(FALLBACK_KEY, FromSecrets)
        self.earlier = earlier.logins if earlier else ()
        self._own = self._read(GRANT_FILE, Grant) or self._own
        self._standing = self._read(STANDING_KEY, Grant) or self._standing
