"""The proxy on the way to an API server, chosen by Go's rules (golang.org/x/net/http/httpproxy)."""

import os
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network

import aiohttp
from aiohttp_socks import ProxyConnector, ProxyType
from yarl import URL

from poolwarden.kube.access import Unusable

_SOCKS_PORT = 1080
_TYPES = {
    "http": ProxyType.HTTP,
    "https": ProxyType.HTTP,
    "socks5": ProxyType.SOCKS5,
    "socks5h": ProxyType.SOCKS5,
}


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _exempts(entry: str, server: URL) -> bool:
    host = server.host or ""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    name = entry.removesuffix(f":{server.port}").strip("[]").removeprefix("*")
    return entry == "*" or (bool(name) and (host == name or host.endswith("." + name.removeprefix("."))))


def _parse(text: str, source: str) -> URL:
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in _TYPES and url.host:
            return url
    # The text may hold a password.
    raise Unusable(f"{source} is not an http://, https:// or socks5:// URL")


def choose(server: URL, proxy_url: str) -> URL | None:
    """`proxy_url` is the kubeconfig's, which wins over the environment."""
    if proxy_url:
        return _parse(proxy_url, "the cluster's proxy-url")
    name = f"{server.scheme.upper()}_PROXY"
    exempt = ["127.0.0.0/8", "::1", *_variable("NO_PROXY").lower().split(",")]
    if server.host == "localhost" or any(_exempts(entry.strip(), server) for entry in exempt):
        return None
    text = _variable(name)
    return _parse(text if "://" in text else f"http://{text}", name) if text else None


def connector(proxy: URL, tls: ssl.SSLContext | None) -> aiohttp.TCPConnector:
    return ProxyConnector(
        proxy_type=_TYPES[proxy.scheme],
        host=proxy.host or "",
        port=proxy.port or _SOCKS_PORT,
        username=proxy.user,
        password=proxy.password,
        rdns=True,
        proxy_ssl=tls,
    )
