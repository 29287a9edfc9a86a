"""From a database's size to a number of pods."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from poolwarden.api.base import Json
from poolwarden.api.database import Database, parse_vcpus
from poolwarden.api.spec import MAX_REPLICAS, Scaling
from poolwarden.contract.message import Problem
from poolwarden.contract.reasons import Reason

_COUNT_IN_NAME = re.compile(
    r"db-custom-(?:[a-z]\w*-)?(\d+)-\d+(?:-ext)?"
    r"|db-(?:perf|memory)-optimized-\w+-(\d+)"
    r"|db-\w+-(?:standard|highmem|highcpu)-(\d+)(?:-lssd)?"
    r"|(?:(?:b|gp|mo)_)?standard_[a-z]+(\d+)[a-z]*(?:_v\d+)?"
)
_RDS = re.compile(r"db\.([a-z0-9-]+)\.(?:(micro|small|medium|large)|(\d*)xlarge)")
# These have a part of a core, or no fixed size.
_SMALLEST = ("db-f1-micro", "db-g1-small", "db.serverless")


def replicas(vcpus: float, scaling: Scaling) -> int:
    wanted = max(scaling.replicas, scaling.min_replicas, int(vcpus // scaling.vcpus_per_pooler))
    return min(wanted, scaling.max_replicas or MAX_REPLICAS)


def machine_vcpus(machine_type: str) -> float:
    name = machine_type.lower()
    if name in _SMALLEST:
        return 1
    if match := _COUNT_IN_NAME.fullmatch(name):
        return parse_vcpus(int(next(filter(None, match.groups()))))
    if match := _RDS.fullmatch(name):
        family, small_size, multiple = match.groups()
        if not small_size:
            return parse_vcpus(4 * int(multiple or 1))
        burstable = family.startswith("t") and (family != "t2" or small_size == "medium")
        return 2 if small_size == "large" or burstable else 1
    raise ValueError(f"{machine_type!r} is not a known Cloud SQL, RDS or Azure machine type")


def stated_vcpus(database: Database) -> float | Problem:
    """For a spec with vcpus or machineType."""
    try:
        return database.vcpus or machine_vcpus(database.machine_type or "")
    except ValueError as error:
        return Problem(
            Reason.UNKNOWN_MACHINE_TYPE,
            f"spec.database.machineType: {error}. Set spec.database.vcpus instead.",
        )


def _container_cpu(resources: Json) -> str | None:
    cpu: str | None = resources.get("limits", {}).get("cpu") or resources.get("requests", {}).get("cpu")
    return cpu


def pods_vcpus(pods: Iterable[Json]) -> float:
    # The spec, not the status: after an in-place resize the pooler should be ready when the CPUs arrive.
    live = [
        pod
        for pod in pods
        if not pod["metadata"].get("deletionTimestamp")
        and pod["status"]["phase"] not in ("Succeeded", "Failed")
    ]
    if not live:
        raise ValueError("no pod matches")
    cpus = [_container_cpu(c.get("resources", {})) for pod in live for c in pod["spec"]["containers"]]
    if not any(cpus):
        raise ValueError("the matching pods have no CPU limit or request")
    return max(parse_vcpus(cpu) for cpu in cpus if cpu)


def field_vcpus(source: Json, field_path: str) -> float:
    value: Any = source
    try:
        for index, name in re.findall(r"\[(\d+)\]|([^.\[]+)", field_path):
            value = value[name or int(index)]
    except (LookupError, TypeError):
        raise ValueError(f"it has no field {field_path}") from None
    value = value.strip() if isinstance(value, str) else value
    with suppress(ValueError):
        return parse_vcpus(value)
    with suppress(ValueError):
        return machine_vcpus(str(value))
    # The value is not repeated: the operator may read objects that the pooler's readers may not.
    raise ValueError(f"{field_path} holds neither a CPU count nor a known machine type")
