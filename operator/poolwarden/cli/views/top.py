"""Pools, pods and budgets at one moment."""

from collections.abc import Iterator

from rich.console import RenderableType

from poolwarden.api.base import Json
from poolwarden.cli import words
from poolwarden.cli.diagnosis import load
from poolwarden.cli.diagnosis.scene import Scene
from poolwarden.cli.terminal import styled, table
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.report import Report
from poolwarden.plan.conditions.verdict import timestamp


def _state(report: Report) -> str:
    return "paused" if report.pause_until else "draining" if report.draining else "serving"


def _pods(scene: Scene) -> list[Json]:
    return [
        {
            "name": pod,
            "clients": snapshot.clients,
            "waiting": sum(pool.waiting for pool in snapshot.pools),
            "open": scene.opened(pod, PRIMARY),
            "share": scene.share(pod, PRIMARY),
            "cpu": round(snapshot.cpu, 3),
            "state": _state(snapshot.report),
        }
        for pod, snapshot in scene.snapshots.items()
    ]


def as_json(scene: Scene) -> Json:
    details = {"byPod": _pods(scene), "silentPods": scene.silent, "pools": load.pools(scene)}
    return {"time": timestamp(scene.now)} | scene.pooler.key._asdict() | load.totals(scene) | details


def _cells(pool: Json) -> list[object]:
    wait = words.duration(pool["longestWait"]) if pool["waiting"] else "-"
    pinned = ", ".join(f"{count} {reason}" for reason, count in pool["pinned"].items()) or "-"
    return list((pool | {"longestWait": wait, "pinned": pinned}).values())


def as_text(scene: Scene) -> Iterator[RenderableType]:
    yield from (styled(load.headline(scene), "bold"), "")
    numbers = ("IN USE", "BUDGET", "MAX_CONNECTIONS")
    yield from (
        table(("SERVER", *numbers), (list(row.values()) for row in load.budgets(scene)), numbers=numbers),
        "",
    )
    pods = [list((row | {"cpu": f"{row['cpu']:.0%}"}).values()) for row in _pods(scene)]
    pods += [[pod, *"-" * 5, why] for pod, why in scene.silent.items()]
    counts = ("CLIENTS", "WAITING", "OPEN", "SHARE", "CPU")
    yield from (table(("POD", *counts, "STATE"), pods, numbers=counts), "")
    # Last, since a screen may not hold them all.
    pools = [
        [styled(cell, "red" if row["waiting"] else "") for cell in _cells(row)] for row in load.pools(scene)
    ]
    counts = ("CLIENTS", "WAITING", "ACTIVE", "IDLE", "LONGEST WAIT")
    yield table(("USER", "DATABASE", "MODE", *counts, "PINNED"), pools, numbers=counts)
