"""The objects that one pooler's reconcile has read, kept until a watch says that they changed."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from poolwarden.api.base import Json
from poolwarden.api.kinds import Kind
from poolwarden.kube.client import Cluster

Ref = tuple[Kind, str]


class _Copy(NamedTuple):
    version: int
    # Encoded, a tenth of the size. None where the object is known to be absent.
    body: bytes | None


@dataclass
class _Listing:
    selector: str
    items: dict[str, _Copy]
    stale: bool = False
    loading: bool = True


def _version(obj: Json) -> int:
    # Kubernetes guarantees the order of versions within one kind (KEP-5504).
    return int(obj["metadata"]["resourceVersion"])


def _copy(obj: Json) -> _Copy:
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    return _Copy(_version(obj), msgspec.json.encode({**obj, "metadata": metadata}))


def _body(copy: _Copy) -> Json | None:
    return msgspec.json.decode(copy.body, type=dict) if copy.body else None


class Mirror:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._copies: dict[Ref, _Copy] = {}
        # An event can overtake the answer to a request, so a copy counts only if it is at least this new.
        self._newest: dict[Ref, int] = {}
        self._listings: dict[Kind, _Listing] = {}

    def knows(self, kind: Kind, name: str) -> bool:
        copy = self._copies.get((kind, name))
        return copy is not None and copy.version >= self._newest.get((kind, name), 0)

    async def get(self, kind: Kind, name: str) -> Json | None:
        if self.knows(kind, name):
            return _body(self._copies[kind, name])
        newest = self._newest.get((kind, name), 0)
        found = await self._cluster.get(kind, self._namespace, name)
        self._copies[kind, name] = _copy(found) if found else _Copy(newest, None)
        return found

    async def select(self, kind: Kind, selector: str) -> list[Json]:
        """One selector for each kind."""
        listing = self._listings.get(kind)
        if listing is None or listing.stale or listing.loading or listing.selector != selector:
            listing = self._listings[kind] = _Listing(selector, {})
            found = await self._cluster.list(kind, self._namespace, selector=selector)
            listing.items = {item["metadata"]["name"]: _copy(item) for item in found}
            listing.loading = False
        return [body for copy in listing.items.values() if (body := _body(copy))]

    def is_selected(self, kind: Kind, name: str) -> bool:
        return kind in self._listings and name in self._listings[kind].items

    def put(self, kind: Kind, obj: Json) -> bool:
        """Takes a whole object, from a write or an event. Returns whether it is news."""
        ref = (kind, obj["metadata"]["name"])
        is_news = _version(obj) > self._copies.get(ref, _Copy(0, None)).version
        if is_news:
            self._copies[ref] = _copy(obj)
        return is_news

    def put_selected(self, kind: Kind, obj: Json) -> bool:
        listing, name = self._listings.get(kind), obj["metadata"]["name"]
        if listing is None or listing.loading:
            self.expire_selection(kind)
            return True
        is_news = _version(obj) > listing.items.get(name, _Copy(0, None)).version
        if is_news:
            listing.items[name] = _copy(obj)
        return is_news

    def changed(self, kind: Kind, obj: Json) -> bool:
        """Takes word of a change or a deletion without the content. Returns whether it is news."""
        ref = (kind, obj["metadata"]["name"])
        self._newest[ref] = max(_version(obj), self._newest.get(ref, 0))
        return not self.knows(*ref)

    def assume_absent(self, kind: Kind, name: str) -> None:
        self._copies.setdefault((kind, name), _Copy(0, None))

    def drop(self, kind: Kind, name: str) -> None:
        self._copies.pop((kind, name), None)

    def expire_selection(self, kind: Kind) -> None:
        if listing := self._listings.get(kind):
            listing.stale = True

    def expire(self) -> None:
        self._copies.clear()
        self._newest.clear()
        self._listings.clear()
