"""Requests to the API server, with objects as plain dicts, the shape that kopf gives them too."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from ssl import SSLContext
from typing import TypeVar

import aiohttp
import msgspec
from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError

from poolwarden.api.base import Json
from poolwarden.api.kinds import Kind
from poolwarden.kube import proxy, service_account
from poolwarden.kube.access import Access, Credential, Headers, Unusable

T = TypeVar("T")

MANAGER = "poolwarden"
_JSON = "application/json"
_TIMEOUT = 10
_WATCH_SECONDS = 270
# An event is one line, and aiohttp refuses a line that outgrows its buffer. etcd stores 1.5 MiB at most.
_LONGEST_EVENT = 2**21


class ApiError(OSError):
    """A refusal by the API server, or status 0 when it gave no answer."""

    def __init__(self, status: int, message: str, *, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        # The seconds that the server has asked us to stay away.
        self.retry_after = retry_after


class _Status(msgspec.Struct):
    message: str


@contextmanager
def _answered() -> Iterator[None]:
    try:
        yield
    except ApiError:
        raise
    except Unusable as error:
        raise ApiError(0, str(error)) from None
    except (ProxyConnectionError, ProxyError, ProxyTimeoutError) as error:
        raise ApiError(0, f"the proxy gives no way to the Kubernetes API: {error}") from error
    except aiohttp.ClientResponseError as error:
        # The error's text may quote what was sent, if the other end has echoed it.
        raise ApiError(0, "the Kubernetes API's address does not answer in HTTP") from error
    except (aiohttp.ClientError, OSError, EOFError) as error:
        raise ApiError(0, f"the Kubernetes API does not answer: {_cause(error)}") from error
    except msgspec.DecodeError as error:
        raise ApiError(0, "the Kubernetes API's address answers, but not with a JSON object") from error


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorError):
        # Its own text has the address of the TLS context in memory.
        return f"{error.host}:{error.port}: {error.__cause__ or error.os_error}"
    return str(error) or ("timed out" if isinstance(error, TimeoutError) else "the connection closed")


async def _refusal(response: aiohttp.ClientResponse, authorization: str) -> ApiError:
    body = await response.read()
    # Flow control and proxies answer in plain text, whatever their Content-Type says.
    message = body.decode(errors="replace").strip()
    with suppress(msgspec.DecodeError, UnicodeError):
        message = msgspec.json.decode(body, type=_Status).message
    if secret := authorization.partition(" ")[2]:
        # A gateway may quote the token that it refuses.
        message = message.replace(secret, "(masked)")
    pause = response.headers.get("Retry-After", "")
    return ApiError(
        response.status,
        message or f"the Kubernetes API answers {response.status} {response.reason}",
        retry_after=int(pause) if pause.isdecimal() else 0,
    )


class Cluster:
    def __init__(self, session: aiohttp.ClientSession, access: Access) -> None:
        self._session = session
        self._access = access

    async def _signed(self, attempt: Callable[[Headers, SSLContext], Awaitable[T]]) -> T:
        """Tries once more if the server refuses a credential that can be replaced."""

        def using(credential: Credential) -> Awaitable[T]:
            proof = [("Authorization", credential.authorization)] if credential.authorization else []
            return attempt([*self._access.headers, *proof], credential.tls)

        login = self._access.login
        credential = login.credential()
        try:
            return await using(credential)
        except ApiError as error:
            if error.status != 401 or not login.replace(credential):
                raise
        return await using(login.credential())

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
        async def attempt(signed: Headers, tls: SSLContext) -> aiohttp.ClientResponse:
            response = await self._session.request(
                method,
                self._access.server + path,
                params=query,
                json=body,
                headers=[*headers.items(), *signed],
                ssl=tls,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout),
            )
            if response.status >= 300:
                raise await _refusal(response, dict(signed).get("Authorization", ""))
            return response

        return await self._signed(attempt)

    async def websocket(
        self, path: str, *, query: Mapping[str, str], protocol: str
    ) -> aiohttp.ClientWebSocketResponse:
        async def attempt(signed: Headers, tls: SSLContext) -> aiohttp.ClientWebSocketResponse:
            try:
                return await self._session.ws_connect(
                    self._access.server + path,
                    params=query,
                    headers=signed,
                    protocols=[protocol],
                    ssl=tls,
                    # The runtime takes a second to confirm a close, and nothing depends on it.
                    timeout=aiohttp.ClientWSTimeout(ws_close=0.01),
                )
            except aiohttp.WSServerHandshakeError as error:
                raise ApiError(error.status, f"the API server refuses it with {error.status}") from None

        with _answered():
            return await self._signed(attempt)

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

    async def delete(self, kind: Kind, seen: Json) -> None:
        """Answers 409 if another object has taken the name since."""
        guard = {"preconditions": {"uid": seen["metadata"]["uid"]}}
        with _absent_is_fine():
            await self.request("DELETE", _path_of(kind, seen), body=guard)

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
            version = msgspec.json.decode(await listing.read())["metadata"]["resourceVersion"]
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
async def connect(access: Access) -> AsyncIterator[Cluster]:
    # Each watch holds a connection, so with a limit enough watches would starve every other request.
    connector = (
        proxy.connector(access.proxy, access.proxy_tls) if access.proxy else aiohttp.TCPConnector(limit=0)
    )
    async with aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": MANAGER},
        read_bufsize=_LONGEST_EVENT,
    ) as session:
        yield Cluster(session, access)


def in_cluster() -> AbstractAsyncContextManager[Cluster]:
    return connect(service_account.access())
