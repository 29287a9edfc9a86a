"""Every client of a pooler, with the name of the pod that it runs in."""

import asyncio
from typing import NamedTuple

from poolwarden.api.kinds import POD
from poolwarden.cli.live import pods
from poolwarden.cli.live.session import Session
from poolwarden.contract.snapshot import Client
from poolwarden.kube.client import ApiError


class Row(NamedTuple):
    client: Client
    # The client's own pod, if it is known, and the pooler's pod that serves it.
    pod: str
    pooler_pod: str


async def _pods_by_address(session: Session, *, everywhere: bool) -> dict[str, str]:
    try:
        listed = await session.cluster.list(POD, None if everywhere else session.namespace)
    except ApiError as error:
        if error.status != 403 or everywhere:
            raise
        return {}
    # A pod that has ended keeps its address in its status, and one on the host's network has the node's.
    running = [
        pod
        for pod in listed
        if pod["status"]["phase"] in ("Pending", "Running") and not pod["spec"].get("hostNetwork")
    ]
    return {
        address["ip"]: f"{pod['metadata']['namespace']}/" * everywhere + pod["metadata"]["name"]
        for pod in running
        for address in pod["status"].get("podIPs", ())
    }


async def list_clients(session: Session, name: str, *, everywhere: bool) -> tuple[list[Row], dict[str, str]]:
    """Also returns the pooler's pods that gave no list, and why."""

    async def ask() -> dict[str, list[Client] | str]:
        return await pods.clients(session, await session.pods(name))

    await session.pooler(name)
    answers, names = await asyncio.gather(ask(), _pods_by_address(session, everywhere=everywhere))
    rows = [
        Row(client, names.get(client.address.rpartition(":")[0].strip("[]"), ""), pod)
        for pod, answer in answers.items()
        if not isinstance(answer, str)
        for client in answer
    ]
    rows.sort(
        key=lambda row: (row.client.state == "idle", row.client.user, row.client.database, row.client.address)
    )
    return rows, {pod: answer for pod, answer in answers.items() if isinstance(answer, str)}
