"""Whether a verified certificate is for a host, by the rules of libpq (fe-secure-common.c).

OpenSSL's own check would not do: it takes a name that ends in a dot, as Cloud SQL's do, for another name, and
it does not say which names there are.
"""

import ipaddress
from collections.abc import Mapping
from typing import Any

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def _address(text: str) -> Address | None:
    try:
        return ipaddress.ip_address(text.strip())
    except ValueError:
        return None


def names_of(certificate: Mapping[str, Any], host: str) -> list[str]:
    """The alternative names, and the common name if none of them is of the host's kind."""
    found = [
        (kind, name) for kind, name in certificate.get("subjectAltName", ()) if kind in ("DNS", "IP Address")
    ]
    names = [name for _, name in found]
    if ("IP Address" if _address(host) else "DNS") not in dict(found):
        names += [
            name for part in certificate.get("subject", ()) for key, name in part if key == "commonName"
        ][:1]
    return names


def is_for(name: str, host: str) -> bool:
    if address := _address(host):
        return _address(name) == address
    if not name.isascii():
        return False
    name, host = name.lower().removesuffix("."), host.lower().removesuffix(".")
    if name.startswith("*.") and len(name) > len("*."):
        return host.partition(".")[2] == name[2:]
    return name == host
