"""`poolwarden reconnect`."""

from poolwarden.cli.formats import Format
from poolwarden.cli.options import Context, Kubeconfig, Name, Namespace, Output, Timeout
from poolwarden.cli.target import Target


def reconnect(
    name: Name,
    timeout: Timeout = 30,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    output: Output = Format.TEXT,
) -> None:
    """Replace all server connections, between transactions."""
    from poolwarden.cli.live import orders
    from poolwarden.cli.live.session import run
    from poolwarden.cli.terminal import show_result
    from poolwarden.plan.conditions.verdict import counted

    pods = run(Target(namespace, context, kubeconfig), lambda s: orders.reconnect(s, name, timeout=timeout))
    show_result(output, {"name": name, "pods": pods}, f"{name} reconnects on {counted(pods, 'pod')}")
