"""From an HTTP request to a call, and from its outcome to an answer, a log line and a count."""

import logging
import re
import time
from http import HTTPStatus

import msgspec
from aiohttp import web
from prometheus_client import Counter

from poolwarden.api.pooler import PoolerKey
from poolwarden.contract.account import LOGIN_PATH
from poolwarden.identity.calls import Call, Calls
from poolwarden.identity.denial import Denial
from poolwarden.identity.rate import PER_SECOND, RateLimit
from poolwarden.kube.client import ApiError
from poolwarden.plan.connector import EXCHANGE_PATH, REGION

log = logging.getLogger(__name__)

MAX_BODY = 32768
_REQUESTS = Counter("poolwarden_identity_requests", "Requests to the identity API", ["call", "code"])
# These go into paths on the Kubernetes API, so nothing but a plain name may match.
_NAMES = {part: f"(?P<{part}>[a-z0-9-]{{1,63}})" for part in PoolerKey._fields}
_INSTANCE = "/sql/v1beta4/projects/{namespace}/instances/{name}".format_map(_NAMES)
_ROUTES = (
    ("POST", EXCHANGE_PATH, Calls.exchange),
    ("GET", f"{_INSTANCE}/connectSettings", Calls.settings),
    ("POST", f"{_INSTANCE}:generateEphemeralCert", Calls.certificate),
    ("POST", LOGIN_PATH.format_map(_NAMES), Calls.login),
)


async def _read(request: web.BaseRequest, names: dict[str, str]) -> Call:
    try:
        # The limit holds after gzip, which Java's client uses, is undone.
        body = await request.clone(client_max_size=MAX_BODY).read()
    except web.HTTPRequestEntityTooLarge:
        raise Denial(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the body is over {MAX_BODY} bytes") from None
    except (web.RequestPayloadError, ConnectionError):
        raise Denial(HTTPStatus.BAD_REQUEST, "the body is cut short or badly encoded") from None
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    key = PoolerKey(names.get("namespace", ""), names.get("name", ""))
    return Call(key, token.strip() if scheme.lower() == "bearer" else "", body)


class Routes:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._rate = RateLimit()

    async def handle(self, request: web.BaseRequest) -> web.Response:
        address = (request.remote or "").removeprefix("::ffff:")
        if not self._rate.allows(address, time.monotonic()):
            # Counted but not logged, or a flood would fill the log.
            denial = Denial(HTTPStatus.TOO_MANY_REQUESTS, f"over {PER_SECOND} requests a second. Slow down")
            return _respond("any", denial.status, denial.body())
        # An endpoint that ends in a slash makes the Python connector send two.
        path = "/" + request.path.lstrip("/")
        name = "unknown"
        try:
            for method, pattern, call in _ROUTES:
                if request.method == method and (match := re.fullmatch(pattern, path)):
                    name = call.__name__
                    granted = await call(self._calls, await _read(request, match.groupdict()))
                    log.info("granted %s, from %s", granted.summary, address)
                    return _respond(name, HTTPStatus.OK, granted.answer)
            denial = Denial(
                HTTPStatus.NOT_FOUND, f"no such call. An instance is named NAMESPACE:{REGION}:NAME"
            )
        except Denial as raised:
            denial = raised
        except ApiError as error:
            denial = Denial(HTTPStatus.SERVICE_UNAVAILABLE, f"cannot check this request now: {error}")
        log.warning("denied the %s call from %s with %d: %s", name, address, denial.status, denial)
        return _respond(name, denial.status, denial.body())


def _respond(call: str, status: HTTPStatus, answer: object) -> web.Response:
    _REQUESTS.labels(call, status.value).inc()
    headers = {"Content-Type": "application/json", "Cache-Control": "no-store"}
    response = web.Response(status=status, body=msgspec.json.encode(answer), headers=headers)
    # Clients call twice an hour, and an idle connection would only use up the limit.
    response.force_close()
    return response
