"""`poolwarden status`."""

from poolwarden.cli.formats import Format
from poolwarden.cli.options import AllNamespaces, Context, Kubeconfig, Namespace, OptionalName, Output
from poolwarden.cli.target import Target


def status(
    name: OptionalName = None,
    all_namespaces: AllNamespaces = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    output: Output = Format.TEXT,
) -> None:
    """Show a pooler's conditions, or list the poolers."""
    from poolwarden.api.pooler import Pooler
    from poolwarden.cli.live.session import Session, run
    from poolwarden.cli.terminal import show_result, tell
    from poolwarden.cli.views.status import as_json, details, listing

    target = Target(namespace, context, kubeconfig)
    if name and not all_namespaces:
        pooler = run(target, lambda session: session.pooler(name))
        show_result(output, as_json(pooler), *details(pooler))
        return

    async def listed(session: Session) -> list[Pooler]:
        found = [p for p in await session.poolers(everywhere=all_namespaces) if name in (None, p.key.name)]
        if not found:
            tell("No poolers found." if all_namespaces else f"No poolers in {session.namespace}. Try -A.")
        return found

    poolers = run(target, listed)
    table = [listing(poolers, with_namespace=all_namespaces)] if poolers else []
    show_result(output, {"items": [as_json(pooler) for pooler in poolers]}, *table)
