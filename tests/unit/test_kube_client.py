"""The client as a pod has it, against a stand-in on loopback."""

import asyncio
import contextlib
import ssl

import pytest
from aiohttp import web

from poolwarden.api.kinds import POD, SECRET
from poolwarden.controller.state import State
from poolwarden.controller.watches import start_kopf
from poolwarden.kube import service_account
from poolwarden.kube.client import ApiError, in_cluster
from poolwarden.kube.kubeconfig import from_kubeconfig
from tests.harness.front_door import FrontDoor, as_for_an_operator, is_kopf_watching
from tests.harness.old_authority import OldAuthority
from tests.harness.wait import wait_for


@pytest.fixture
def door(tmp_path, monkeypatch):
    with contextlib.closing(FrontDoor()) as door:
        for name, text in {"token": "s3cret\n", "ca.crt": door.authority.pem, "namespace": "shop"}.items():
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(service_account, "FOLDER", tmp_path)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", door.host)
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(door.port))
        monkeypatch.setenv("HOME", str(tmp_path))
        for name in ("KUBECONFIG", "POD_NAMESPACE"):
            monkeypatch.delenv(name, raising=False)
        yield door


@pytest.fixture
def strict_defaults(monkeypatch):
    """The default of Python 3.13, in any version. tests/e2e/test_in_pod.py has the image's own Python."""
    create = ssl.create_default_context

    def strict(*args, **options):
        context = create(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)


async def refusal():
    async with in_cluster() as cluster:
        with pytest.raises(ApiError) as caught:
            await cluster.list(POD, "shop")
    return caught.value


@contextlib.asynccontextmanager
async def kopf_running():
    async with in_cluster() as cluster:
        tasks = await start_kopf(State(cluster, None, is_clusterwide=True), [])
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=5)


@pytest.mark.usefixtures("strict_defaults")
class TestACaWithNoKeyIdentifiers:
    async def test_our_client_accepts_it(self, door):
        async with in_cluster() as cluster:
            assert await cluster.list(POD, "shop") == []

    async def test_kopf_accepts_it(self, door):
        door.answer = as_for_an_operator
        async with kopf_running():
            await asyncio.to_thread(wait_for, lambda: is_kopf_watching(door), 10)
        assert {visit.token for visit in door.visits} == {"s3cret"}

    async def test_both_refuse_a_server_that_it_has_not_signed(self, door, tmp_path, caplog):
        (tmp_path / "ca.crt").write_text(OldAuthority().pem)
        assert "certificate verify failed" in str(await refusal())
        async with kopf_running():
            await asyncio.to_thread(wait_for, lambda: "certificate verify failed" in caplog.text, 10)
        assert not door.visits

    async def test_a_server_of_another_name_is_refused(self, door, monkeypatch):
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "localhost")
        assert "not valid for 'localhost'" in str(await refusal())


async def test_a_rotated_token_is_used_at_once(door, tmp_path):
    async with in_cluster() as cluster:
        await cluster.list(POD, "shop")
        (tmp_path / "token").write_text("next")
        await cluster.list(POD, "shop")
    assert [visit.token for visit in door.visits] == ["s3cret", "next"]


@pytest.mark.parametrize(
    ("body", "content_type", "says"),
    [
        (
            "Too many requests, please try again later.\n",
            "text/plain",
            "Too many requests, please try again later.",
        ),
        ("Too many requests", "application/json", "Too many requests"),
        ('{"kind": "Status", "message": "slow down"}', "application/json", "slow down"),
        ("", "text/plain", "the Kubernetes API answers 429 Too Many Requests"),
        ("not with s3cret", "text/plain", "not with (masked)"),
    ],
)
async def test_a_refusal_has_its_status_its_message_and_the_time_to_stay_away(door, body, content_type, says):
    door.answer = lambda _: web.Response(
        status=429, text=body, content_type=content_type, headers={"Retry-After": "7"}
    )
    error = await refusal()
    assert (error.status, error.retry_after, str(error)) == (429, 7, says)


@pytest.mark.parametrize(
    ("response", "status"),
    [({"text": "<html>Sign in</html>"}, 0), ({"status": 302, "headers": {"Location": "/login"}}, 302)],
)
async def test_a_login_page_in_place_of_the_api_is_an_api_error(door, response, status):
    door.answer = lambda _: web.Response(**response)
    assert (await refusal()).status == status
    assert len(door.visits) == 1


async def test_a_watch_takes_an_event_with_large_annotations(door):
    event = {
        "type": "ADDED",
        "object": {"metadata": {"resourceVersion": "2", "annotations": {"a": "<" * 2**20}}},
    }
    door.answer = lambda visit: web.json_response(event) if "watch" in visit.query else None
    async with in_cluster() as cluster, contextlib.aclosing(cluster.watch_metadata(SECRET, None)) as events:
        assert [await anext(events), await anext(events)] == [None, event]


async def test_many_watches_leave_room_for_a_request(door):
    async def watch(cluster):
        async for _ in cluster.watch_metadata(SECRET, None):
            pass

    async with in_cluster() as cluster, asyncio.TaskGroup() as group:
        watches = [group.create_task(watch(cluster)) for _ in range(110)]
        await asyncio.to_thread(wait_for, lambda: sum("watch" in each.query for each in door.visits) == 110)
        assert await cluster.list(POD, "shop") == []
        for task in watches:
            task.cancel()


async def test_the_cli_in_a_pod_has_its_service_account_and_namespace(door, monkeypatch):
    async with from_kubeconfig(None, None) as (cluster, namespace):
        await cluster.list(POD, namespace)
    monkeypatch.setenv("POD_NAMESPACE", "other")
    async with from_kubeconfig(None, None) as (_, other):
        assert (door.visits[0].token, namespace, other) == ("s3cret", "shop", "other")


@pytest.mark.parametrize(("path", "context"), [("absent", None), (None, "absent")])
async def test_the_service_account_never_stands_in_for_what_was_asked_for(door, path, context):
    with pytest.raises(OSError, match="absent"):
        await from_kubeconfig(path, context).__aenter__()
