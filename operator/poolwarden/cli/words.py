"""Numbers and names as they read in a sentence."""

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
