"""Which cluster a command talks to."""

from typing import NamedTuple


class Target(NamedTuple):
    namespace: str | None
    context: str | None
    kubeconfig: str | None
