"""Addresses and faults in the lab's own network."""

import contextlib
import os
import secrets
import socket
import subprocess

IPV6 = os.environ.get("LAB_IP_FAMILY") == "ipv6"
# What nftables calls the lab's family.
IP = "ip6" if IPV6 else "ip"


def endpoint(host, port):
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def neighbour(address, number):
    """The address with `number` as its last part."""
    return f"{address.rstrip('0123456789abcdef')}{number}"


def resolve(host):
    return {address for *_, (address, *_) in socket.getaddrinfo(host, None)}


@contextlib.contextmanager
def dropping(*, arriving=(), leaving=(), bridged=()):
    """Drops the packets that match any of the nftables expressions. `bridged` is between pods, and goes alone."""
    table = f"{'bridge' if bridged else 'inet'} fault{secrets.token_hex(4)}"
    chains = "".join(
        f"chain {hook} {{ type filter hook {hook} priority 0; {''.join(f'{match} drop; ' for match in matches)}}}\n"
        for hook, matches in (("input", arriving), ("output", leaving), ("forward", bridged))
    )
    subprocess.run(["nft", "-f", "-"], input=f"table {table} {{\n{chains}}}", text=True, check=True)
    try:
        yield
    finally:
        subprocess.run(["nft", f"delete table {table}"], check=True)
