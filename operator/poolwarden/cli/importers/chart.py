"""From the objects of a PgBouncer chart: the ini in a ConfigMap or Secret, and what stands around it."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from pydantic import Field

from poolwarden.api.base import Json
from poolwarden.api.kinds import CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE
from poolwarden.api.spec import Scaling
from poolwarden.cli.errors import Failure
from poolwarden.cli.importers.draft import Draft, Overrides
from poolwarden.cli.importers.ini import looks_like_ini
from poolwarden.cli.importers.pgbouncer import from_ini
from poolwarden.cli.offline.foreign import Foreign, Metadata, read
from poolwarden.contract.names import DIRECT_PORT


class _Store(Foreign):
    metadata: Metadata = Metadata()
    data: dict[str, str | None] = Field({})
    string_data: dict[str, str | None] = Field({})


class _Port(Foreign):
    name: str = ""
    port: int
    target_port: str = ""


class _Spec(Foreign):
    ports: list[_Port] = Field([])
    replicas: int = 1


class _Part(Foreign):
    metadata: Metadata = Metadata()
    spec: _Spec = _Spec()


def _files(given: Json) -> Iterator[tuple[str, str]]:
    store = read(_Store, given)
    for key, text in store.data.items():
        # What is not text is none of PgBouncer's files.
        with suppress(ValueError):
            yield (
                key,
                base64.b64decode(text or "").decode("utf-8-sig")
                if given["kind"] == SECRET.name
                else text or "",
            )
    yield from ((key, text or "") for key, text in store.string_data.items())


def _by_last_part(files: dict[str, str], path: str) -> str | None:
    return files.get(path.rpartition("/")[2])


def _is_for_clients(port: _Port, listened: Sequence[int]) -> bool:
    if port.target_port.isdecimal():
        return int(port.target_port) in listened
    return not any(word in port.name + port.target_port for word in ("metric", "exporter", "http"))


def _carry_workload(draft: Draft, objects: Sequence[Json]) -> None:
    def parts(*kinds: str) -> list[_Part]:
        found = [given for given in objects if given.get("kind") in kinds]
        # An application's chart may hold PgBouncer as one part of many.
        return [
            read(_Part, given)
            for given in found
            if len(found) == 1 or "pgbouncer" in str(given.get("metadata")).lower()
        ]

    listened = [DIRECT_PORT, *draft.spec.get("services", {}).get("direct", {}).get("extraPorts", ())]
    ports = [port for service in parts(SERVICE.name) for port in service.spec.ports]
    draft.listen_on(port.port for port in ports if _is_for_clients(port, listened))
    replicas = max((each.spec.replicas for each in parts(DEPLOYMENT.name, "StatefulSet")), default=1)
    if replicas > 1 and draft.fits(Scaling, {"minReplicas": replicas}, "replicas"):
        draft.spec["scaling"] = {"minReplicas": replicas}


def from_chart(objects: Sequence[Json], overrides: Overrides) -> list[Draft]:
    stores = [
        (given, dict(_files(given)))
        for given in objects
        if given.get("kind") in (CONFIG_MAP.name, SECRET.name)
    ]
    everything = {key: text for _, files in stores for key, text in files.items()}
    inis = [
        (given, files, key) for given, files in stores for key, text in files.items() if looks_like_ini(text)
    ]
    included = [
        line.split("/")[-1].split()[-1]
        for _, files, key in inis
        for line in files[key].splitlines()
        if line.strip().startswith("%include")
    ]
    drafts = []
    for given, files, key in (each for each in inis if each[2] not in included):
        metadata, nearby = read(_Store, given).metadata, everything | files
        try:
            draft = from_ini(files[key], partial(_by_last_part, nearby), overrides)
        except Failure as failure:
            raise Failure(f"{key} of {given['kind']} {metadata.name}: {failure}") from None
        draft.namespace = metadata.namespace
        drafts.append(draft)
    if len(drafts) == 1:
        _carry_workload(drafts[0], objects)
    return drafts
