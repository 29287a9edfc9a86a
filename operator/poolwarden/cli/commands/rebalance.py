"""`poolwarden rebalance`."""

from typing import Annotated

import typer

from poolwarden.cli.errors import BAD_NEWS
from poolwarden.cli.formats import Format
from poolwarden.cli.options import Context, Kubeconfig, Name, Namespace, Output, parse_time
from poolwarden.cli.target import Target


def rebalance(
    name: Name,
    timeout: Annotated[
        int, typer.Option(metavar="TIME", parser=parse_time, help="How long to keep trying.")
    ] = 60,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    output: Output = Format.TEXT,
) -> None:
    """Even out the clients over the pods.

    A crowded pod closes clients between their transactions, and they connect again. Sessions and pinned clients
    stay. It exits with 3 if the pods are still uneven.
    """
    from poolwarden.cli.live import rebalance as live
    from poolwarden.cli.live.session import run
    from poolwarden.cli.terminal import show_result
    from poolwarden.contract.names import LONGEST_PAUSE
    from poolwarden.plan.conditions.verdict import counted

    if not 0 < timeout <= LONGEST_PAUSE:
        raise typer.BadParameter(f"it must be from 1 to {LONGEST_PAUSE} seconds", param_hint="--timeout")
    outcome = run(Target(namespace, context, kubeconfig), lambda s: live.rebalance(s, name, timeout=timeout))
    before, after = (", ".join(map(str, counts.values())) for counts in (outcome.before, outcome.after))
    lines = [f"Clients on each pod of {name}: {after}" + (f" (before: {before})" if before != after else "")]
    if outcome.stuck:
        lines.append(
            f"{counted(outcome.stuck, 'client')} too many cannot move: sessions and pinned clients stay."
        )
    if not outcome.is_done:
        lines.append(
            f"A pod still has more than {outcome.keep}. Its clients may be in long transactions, or a load "
            "balancer may send them back to it. See that the operator is running, and try a longer --timeout."
        )
    is_even = outcome.is_done and not outcome.stuck
    show_result(
        output, {"name": name, "before": outcome.before, "after": outcome.after, "even": is_even}, *lines
    )
    if not is_even:
        raise typer.Exit(BAD_NEWS)
