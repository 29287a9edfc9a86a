"""Requests to the API server, with objects as plain dicts.

The typed API classes would add 32 MiB and a second shape for every object beside kopf's.
"""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

import aiohttp
import msgspec
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration

from poolwarden.api.base import Json
from poolwarden.api.kinds import Kind

MANAGER = "poolwarden"
_JSON = "application/json"
_TIMEOUT = 10
_WATCH_SECONDS = 270


class ApiError(OSError):
    """A refusal by the API server, or status 0 when it gave no answer."""

    def __init__(self, status: int, message: str, *, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        # The seconds that the server has asked us to stay away.
        self.retry_after = retry_after


@contextmanager
def _answered() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ApiError(0, f"the Kubernetes API does not answer: {str(error) or 'timed out'}") from error


class Cluster:
    def __init__(self, api: ApiClient) -> None:
        self.api = api

    async def _send(
        self,
        method: str,
        path: str,
        *,
        body: Json | None,
        query: Mapping[str, str],
        headers: Json,
        timeout: float,
    ) -> aiohttp.ClientResponse:
        method, url, signed, _, _ = await self.api.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params=headers,
            auth_settings=["BearerToken"],
        )
        # The body is plain JSON already; param_serialize would copy it node by node.
        answer = await self.api.call_api(method, url, signed, body, _request_timeout=timeout)
        response: aiohttp.ClientResponse = answer.response
        if not response.ok:
            is_status = response.content_type == _JSON
            message = (await response.json())["message"] if is_status else await response.text()
            pause = response.headers.get("Retry-After", "")
            raise ApiError(response.status, message, retry_after=int(pause) if pause.isdecimal() else 0)
        return response

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: Json | None = None,
        query: Mapping[str, str] | None = None,
        content_type: str = _JSON,
    ) -> Json:
        headers = {"Content-Type": content_type, "Accept": _JSON}
        with _answered():
            response = await self._send(
                method, path, body=body, query=query or {}, headers=headers, timeout=_TIMEOUT
            )
            return msgspec.json.decode(await response.read(), type=dict)

    async def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        with _absent_is_fine():
            return await self.request("GET", kind.path(namespace, name))
        return None

    async def list(self, kind: Kind, namespace: str | None, *, selector: str = "") -> list[Json]:
        found = await self.request("GET", kind.path(namespace), query={"labelSelector": selector})
        return found["items"] or []

    async def create(self, kind: Kind, body: Json) -> Json:
        return await self.request("POST", kind.path(body.get("metadata", {}).get("namespace")), body=body)

    async def replace(self, kind: Kind, body: Json) -> Json:
        return await self.request("PUT", _path_of(kind, body), body=body)

    async def apply(self, kind: Kind, body: Json, *, subresource: str = "") -> Json:
        return await self.request(
            "PATCH",
            _path_of(kind, body) + subresource,
            body=body,
            query={"fieldManager": MANAGER, "force": "true"},
            content_type="application/apply-patch+yaml",
        )

    async def annotate(
        self, kind: Kind, namespace: str, name: str, annotations: Mapping[str, str | None]
    ) -> Json:
        return await self.request(
            "PATCH",
            kind.path(namespace, name),
            body={"metadata": {"annotations": annotations}},
            query={"fieldManager": f"{MANAGER}-annotate"},
            content_type="application/merge-patch+json",
        )

    async def delete(self, kind: Kind, namespace: str, name: str) -> None:
        with _absent_is_fine():
            await self.request("DELETE", kind.path(namespace, name))

    async def watch_metadata(self, kind: Kind, namespace: str | None) -> AsyncIterator[Json | None]:
        """Yields None once it is watching, then each change as an event without the object's data.

        It lists nothing, so its cost does not depend on what exists. It ends only with an ApiError.
        """
        path = kind.path(namespace)
        accept = f"{_JSON};as=PartialObjectMetadata%s;g=meta.k8s.io;v=v1"
        with _answered():
            listing = await self._send(
                "GET",
                path,
                body=None,
                query={"limit": "1"},
                headers={"Accept": accept % "List"},
                timeout=_TIMEOUT,
            )
            version = (await listing.json())["metadata"]["resourceVersion"]
            yield None
            while True:
                query = {"watch": "1", "allowWatchBookmarks": "1", "timeoutSeconds": str(_WATCH_SECONDS)}
                async with await self._send(
                    "GET",
                    path,
                    body=None,
                    query=query | {"resourceVersion": version},
                    headers={"Accept": accept % ""},
                    timeout=_WATCH_SECONDS + _TIMEOUT,
                ) as stream:
                    async for line in stream.content:
                        event = msgspec.json.decode(line)
                        if event["type"] == "ERROR":
                            raise ApiError(event["object"]["code"], event["object"]["message"])
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            yield event


@contextmanager
def _absent_is_fine() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise


def _path_of(kind: Kind, body: Json) -> str:
    return kind.path(body["metadata"]["namespace"], body["metadata"]["name"])


@asynccontextmanager
async def in_cluster() -> AsyncIterator[Cluster]:
    configuration = Configuration()
    # kopf's watches ignore HTTPS_PROXY; the writes must take the same route.
    configuration.client_session_kwargs = {"trust_env": False}
    config.load_incluster_config(client_configuration=configuration)
    async with ApiClient(configuration) as api:
        yield Cluster(api)
