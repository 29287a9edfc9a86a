"""Faults in the lab's own network."""

import contextlib
import secrets
import subprocess


@contextlib.contextmanager
def dropping(*, arriving=(), leaving=(), bridged=()):
    """Drops the packets that match any of the nftables expressions. `bridged` is between pods, and goes alone."""
    table = f"{'bridge' if bridged else 'ip'} fault{secrets.token_hex(4)}"
    chains = "".join(
        f"chain {hook} {{ type filter hook {hook} priority 0; {''.join(f'{match} drop; ' for match in matches)}}}\n"
        for hook, matches in (("input", arriving), ("output", leaving), ("forward", bridged))
    )
    subprocess.run(["nft", "-f", "-"], input=f"table {table} {{\n{chains}}}", text=True, check=True)
    try:
        yield
    finally:
        subprocess.run(["nft", f"delete table {table}"], check=True)
