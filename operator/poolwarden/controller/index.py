"""Which poolers have an interest in a thing, and a value for each."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import Generic, TypeVar

from poolwarden.api.pooler import PoolerKey

T = TypeVar("T", bound=Hashable)
V = TypeVar("V")


class Index(Generic[T, V]):
    def __init__(self) -> None:
        self._poolers: defaultdict[T, dict[PoolerKey, V]] = defaultdict(dict)
        self._things: dict[PoolerKey, Mapping[T, V]] = {}

    def __getitem__(self, thing: T) -> Mapping[PoolerKey, V]:
        return self._poolers.get(thing, {})

    def set(self, key: PoolerKey, things: Mapping[T, V]) -> Collection[T]:
        """Returns the things for which something changed."""
        before = self._things.pop(key, {})
        for thing in before:
            del self._poolers[thing][key]
            if not self._poolers[thing]:
                del self._poolers[thing]
        for thing, value in things.items():
            self._poolers[thing][key] = value
        if things:
            self._things[key] = things
        return [thing for thing in {*before, *things} if before.get(thing) != things.get(thing)]
