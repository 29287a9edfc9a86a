"""Numbers and names as they read in a sentence."""

from poolwarden.api.status import ServerBudget
from poolwarden.contract.report import Transaction


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def backend(who: Transaction, address: str = "") -> str:
    details = [f"{who.user} on {who.database}", who.application, address and f"from {address}"]
    return f"backend {who.pid} ({', '.join(filter(None, details))})"


def parts(budget: ServerBudget) -> str:
    """Who has what on a server, or nothing if the pooler has its whole budget."""
    others = [f"{partner.name} {partner.granted}" for partner in budget.partners]
    others += [f"poolers of other namespaces {budget.granted_elsewhere}"] if budget.granted_elsewhere else []
    is_crowded = budget.outsiders > (budget.max_connections - budget.reserved - budget.connections) / 2 > 0
    if not (others or is_crowded):
        return ""
    return f"This pooler has {', '.join([str(budget.granted), *others])}; outsiders use {budget.outsiders}."
