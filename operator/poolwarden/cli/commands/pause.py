"""`poolwarden pause`."""

from typing import Annotated

import typer

from poolwarden.cli.formats import Format
from poolwarden.cli.options import Context, Kubeconfig, Name, Namespace, Output, Timeout, parse_time
from poolwarden.cli.target import Target


def pause(
    name: Name,
    seconds: Annotated[
        int, typer.Option("--for", metavar="TIME", parser=parse_time, help="When the pause ends by itself.")
    ] = 60,
    timeout: Timeout = 30,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    output: Output = Format.TEXT,
) -> None:
    """Hold all clients between transactions, for a limited time.

    It returns when no pod has a transaction open. A pause that does not get there in time is withdrawn.
    """
    from poolwarden.cli.live import orders
    from poolwarden.cli.live.session import run
    from poolwarden.cli.terminal import show_result
    from poolwarden.contract.names import LONGEST_PAUSE
    from poolwarden.plan.conditions.verdict import counted

    if not 0 < seconds <= LONGEST_PAUSE:
        raise typer.BadParameter(f"a pause lasts from 1 to {LONGEST_PAUSE} seconds", param_hint="--for")
    pods, until = run(
        Target(namespace, context, kubeconfig),
        lambda s: orders.pause(s, name, seconds=seconds, timeout=timeout),
    )
    show_result(
        output,
        {"name": name, "pods": pods, "until": until},
        f"{name} paused on {counted(pods, 'pod')} until {until}, or `poolwarden resume {name}`",
    )
