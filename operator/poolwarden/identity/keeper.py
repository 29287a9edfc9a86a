"""The API's own authority and certificate, in one Secret that every replica keeps up."""

import asyncio
import logging
import ssl
import tempfile
from datetime import UTC, datetime

from poolwarden.api.kinds import SECRET
from poolwarden.contract.bundle import KeyPair
from poolwarden.kube.client import ApiError, Cluster
from poolwarden.pki.certificates import renew_authority, renew_server, trust_bundle
from poolwarden.plan.install import IdentityEndpoint
from poolwarden.plan.keys import SERVER_CA, as_secret_data, secret_data, service_names, stored_pair

log = logging.getLogger(__name__)

_CHECK_SECONDS = 60
_RETRY_SECONDS = 1


def _context(pair: KeyPair) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write((pair.key + pair.certificate).encode())
        context.load_cert_chain(file.name)
    return context


class Keeper:
    """`endpoint` and `context` are set once `renew` has returned."""

    endpoint: IdentityEndpoint
    context: ssl.SSLContext

    def __init__(self, cluster: Cluster, *, namespace: str, release: str, cluster_domain: str) -> None:
        self._cluster = cluster
        self._metadata = {"namespace": namespace, "name": f"{release}-identity"}
        self._host = f"{release}.{namespace}.svc"
        self._names = service_names(release, namespace, cluster_domain=cluster_domain)
        self._held: dict[str, str] = {}

    async def _renew_once(self) -> None:
        secret = await self._cluster.get(SECRET, **self._metadata)
        stored = {name: value.decode() for name, value in secret_data(secret).items()}
        # A deleted Secret comes back as it was, since every client trusts that authority.
        known = stored if secret else self._held
        now = datetime.now(UTC)
        authority = renew_authority(known.get(SERVER_CA, ""), title="poolwarden identity CA", now=now)
        pair = renew_server(stored_pair(known), authority, common_name=self._host, names=self._names, now=now)
        wanted = {SERVER_CA: authority, "tls.crt": pair.certificate, "tls.key": pair.key}
        if wanted != stored:
            data = as_secret_data({name: value.encode() for name, value in wanted.items()})
            if secret:
                await self._cluster.replace(SECRET, secret | {"data": data})
            else:
                await self._cluster.create(SECRET, {"metadata": self._metadata, "data": data})
        if wanted != self._held:
            self.context = _context(pair)
            self.endpoint = IdentityEndpoint(f"https://{self._host}", trust_bundle(authority))
            self._held = wanted

    async def renew(self) -> None:
        while True:
            try:
                await self._renew_once()
            except (ApiError, ValueError, ssl.SSLError) as error:
                # A conflict only means that another replica wrote first.
                if not (isinstance(error, ApiError) and error.status == 409):
                    log.warning("cannot renew the Secret %s: %s", self._metadata["name"], error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                return

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await self.renew()
