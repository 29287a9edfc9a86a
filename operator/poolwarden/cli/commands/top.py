"""`poolwarden top`."""

import sys
from typing import Annotated

import typer

from poolwarden.cli.formats import Format
from poolwarden.cli.options import Context, Kubeconfig, Name, Namespace, Output
from poolwarden.cli.target import Target

_REFRESH_EVERY = 2


def top(
    name: Name,
    watch: Annotated[
        bool | None,
        typer.Option("--watch/--once", "-w", help="Keep going. The default for text on a terminal."),
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    output: Output = Format.TEXT,
) -> None:
    """Show live pools, waits and budget over all pods."""
    import asyncio

    from poolwarden.cli.live.pods import look
    from poolwarden.cli.live.session import Session, run
    from poolwarden.cli.terminal import screen, show_json, show_result
    from poolwarden.cli.views.top import as_json, as_text

    target = Target(namespace, context, kubeconfig)
    if watch is False or not (watch or (output == Format.TEXT and sys.stdout.isatty())):
        scene = run(target, lambda session: look(session, name, activity=False))
        show_result(output, as_json(scene), *as_text(scene))
        return

    async def follow(session: Session) -> None:
        with screen() as redraw:
            while True:
                scene = await look(session, name, activity=False)
                if output == Format.JSON:
                    show_json(as_json(scene), indent=None)
                else:
                    redraw(as_text(scene))
                await asyncio.sleep(_REFRESH_EVERY)

    run(target, follow)
