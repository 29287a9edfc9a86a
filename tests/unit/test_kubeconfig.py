"""The CLI reads a kubeconfig as kubectl does, or says why it cannot."""

import base64
import contextlib
import json
import os
import pty
import socket
import subprocess
import sys

import pytest
from aiohttp import web
from yarl import URL

from poolwarden.api.kinds import POD
from poolwarden.kube import proxy
from poolwarden.kube.kubeconfig import from_kubeconfig
from poolwarden.kube.portforward import open_tunnel
from tests.harness.command import PROGRAM, poolwarden
from tests.harness.front_door import NAME, FrontDoor
from tests.harness.old_authority import OldAuthority

SECRET = "hunter2"
V1 = "client.authentication.k8s.io/v1"
PLUGIN = f"""#!{sys.executable} -S
import json, os, pathlib, sys
request = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
with pathlib.Path(__file__).with_name("runs").open("a+") as runs:
    print(json.dumps(request), file=runs)
    runs.seek(0)
    run = len(runs.readlines())
def answer(**status):
    print(json.dumps({{"apiVersion": request["apiVersion"], "kind": "ExecCredential", "status": status}}))
"""


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture(autouse=True)
def _a_clean_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("KUBE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def door():
    with contextlib.closing(FrontDoor()) as door:
        yield door


@pytest.fixture
def folder(tmp_path):
    (tmp_path / ".kube").mkdir()
    return tmp_path / ".kube"


@pytest.fixture
def write(door, folder):
    """Writes ~/.kube/config. In `cluster`, None removes a field."""

    def write(user=None, cluster=None):
        usual = {"server": door.url, "certificate-authority-data": encoded(door.authority.pem)}
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": usual | (cluster or {})}],
            "users": [{"name": "u", "user": user or {"token": SECRET}}],
        }
        (folder / "config").write_text(json.dumps(config))
        return config

    return write


@pytest.fixture
def plugin(folder):
    """Returns a user whose plugin runs `code`, with `answer`, `request` and the number of the `run`."""

    def plugin(code, **fields):
        (folder / "plugin").write_text(PLUGIN + code)
        (folder / "plugin").chmod(0o755)
        return {"exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "IfAvailable"} | fields}

    return plugin


async def visit(door):
    """Makes a request and a port-forward, and returns what the server saw of them."""
    async with from_kubeconfig(None, None) as (cluster, namespace):
        await cluster.list(POD, namespace)
        async with open_tunnel(cluster, namespace, "pod", 6432) as tunnel:
            await tunnel.send(b"ping")
            assert await tunnel.receive() == b"ping"
    return door.visits


async def tokens(door):
    return [each.token for each in await visit(door)]


async def refusal(door):
    with pytest.raises(OSError) as caught:  # noqa: PT011
        await visit(door)
    message = str(caught.value)
    assert SECRET not in message
    assert encoded(SECRET) not in message
    return message


async def test_files_are_merged_with_the_first_winning_and_paths_beside_their_own_file(
    door, tmp_path, monkeypatch
):
    cluster = {"server": door.url, "certificate-authority": "ca.crt"}
    files = {
        "a/config": {
            "current-context": "",
            "clusters": None,
            "users": [{"name": "u", "user": {"tokenFile": "t"}}],
        },
        "b/config": {
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": "second", "as": "second"}}],
        },
        "c/config": {
            "current-context": "other",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "shop"}}],
        },
    }
    texts = {name: json.dumps(config) for name, config in files.items()}
    for name, text in (texts | {"a/t": "first\n", "b/ca.crt": door.authority.pem, "empty": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["absent", "", "empty", *files]))

    assert await tokens(door) == ["first", "first"]
    assert door.visits[0].path == "/api/v1/namespaces/shop/pods"
    assert "Impersonate-User" not in door.visits[0].headers


def test_flags_choose_the_file_and_the_context(door, write, tmp_path):
    config = write()
    config["contexts"].append(
        {"name": "other", "context": {"cluster": "c", "user": "u", "namespace": "shop"}}
    )
    (tmp_path / "second").write_text(json.dumps(config))
    poolwarden("status", "--kubeconfig", tmp_path / "second", "--context", "other")
    assert "/namespaces/shop/" in door.visits[0].path
    assert "has no context other" in poolwarden("status", "--context", "other", code=1).stderr


@pytest.mark.parametrize(
    ("user", "token"),
    [
        ({"token": "inline", "tokenFile": "token"}, "filed"),
        ({"token": "inline", "tokenFile": "absent"}, "inline"),
        (
            {"token": "inline", "exec": {"apiVersion": V1, "command": "false", "interactiveMode": "Never"}},
            "inline",
        ),
        ({"username": "a", "password": "b"}, f"Basic {encoded('a:b')}"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "stored"}}}, "stored"),
    ],
)
async def test_the_credential_that_kubectl_would_send_is_sent(door, write, folder, user, token):
    (folder / "token").write_text("filed\n")
    write(user)
    assert await tokens(door) == [token, token]


async def test_a_client_certificate_may_be_a_file_and_its_key_data(door, write, folder):
    certificate, key = door.authority.issue("ada")
    (folder / "ada.crt").write_text(certificate)
    write({"client-certificate": "ada.crt", "client-key-data": encoded(key)})
    assert [each.certificate for each in await visit(door)] == ["ada", "ada"]


async def test_no_credential_is_sent_without_tls(write):
    with contextlib.closing(FrontDoor(tls=False)) as plain:
        write(cluster={"server": plain.url})
        assert await tokens(plain) == [None, None]


async def test_a_path_in_the_server_is_kept(door, write):
    write(cluster={"server": f"{door.url}/k8s/clusters/c-1/"})
    assert [each.path.partition("/api/v1/")[0] for each in await visit(door)] == ["/k8s/clusters/c-1"] * 2


async def test_impersonation_covers_requests_and_port_forwards(door, write):
    extra = {"example.com/scope": ["a", "b"]}
    write({"token": SECRET, "as": "ada", "as-uid": "7", "as-groups": ["dev", "ops"], "as-user-extra": extra})
    request, forward = await visit(door)
    for headers in (request.headers, forward.headers):
        assert (headers["Impersonate-User"], headers["Impersonate-Uid"]) == ("ada", "7")
        assert headers.getall("Impersonate-Group") == ["dev", "ops"]
        assert headers.getall("Impersonate-Extra-example.com%2Fscope") == ["a", "b"]


OLD_ASYNCIO = pytest.mark.skipif(
    sys.version_info < (3, 11, 8), reason="asyncio raises TypeError when a handshake inside TLS fails"
)


@pytest.mark.parametrize("scheme", [None, "socks5", "http", pytest.param("https", marks=OLD_ASYNCIO)])
async def test_tls_server_name_is_what_is_verified(door, write, scheme):
    cluster = {"server": f"https://localhost:{door.port}", "proxy-url": scheme and door.proxy(scheme)}
    write(cluster=cluster)
    assert "not valid for 'localhost'" in await refusal(door)
    write(cluster=cluster | {"tls-server-name": NAME})
    assert await tokens(door) == [SECRET, SECRET]


async def test_a_server_is_verified_unless_the_kubeconfig_says_not_to(door, write):
    for authority in (None, encoded(OldAuthority().pem)):
        write(cluster={"certificate-authority-data": authority})
        assert "certificate verify failed" in await refusal(door)
    write(cluster={"certificate-authority-data": None, "insecure-skip-tls-verify": True})
    assert await tokens(door) == [SECRET, SECRET]


@pytest.mark.parametrize("source", ["proxy-url", "HTTPS_PROXY"])
@pytest.mark.parametrize("scheme", ["socks5", "http", "https"])
async def test_a_proxy_resolves_the_name_and_carries_port_forwards_too(
    door, write, monkeypatch, scheme, source
):
    url = door.proxy(scheme, "ada:p%40ss")
    write(cluster={"server": f"https://{NAME}", "proxy-url": url if source == "proxy-url" else None})
    monkeypatch.setenv("HTTPS_PROXY", url if source == "HTTPS_PROXY" else "unused://")
    assert await tokens(door) == [SECRET, SECRET]
    assert set(door.passages) == {(NAME, "ada:p@ss")}


@pytest.mark.parametrize("scheme", ["socks5", "http", "https"])
async def test_a_proxy_that_is_down_is_named_and_not_gone_around(door, write, scheme):
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        write(cluster={"proxy-url": f"{scheme}://ada:{SECRET}@127.0.0.1:{down.getsockname()[1]}"})
        assert "the proxy" in await refusal(door)
    assert not door.visits


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("api.test", "", False),
        ("api.test", "*", True),
        ("api.test", "other, TEST", True),
        ("api.test", ".api.test", False),
        ("api.test", "*.test", True),
        ("api.test", "pi.test", False),
        ("api.test", "api.test:443", True),
        ("api.test", "api.test:6443", False),
        ("192.0.2.1", "192.0.2.0/24", True),
        ("192.0.2.1", "198.51.100.0/24,::/0", False),
        ("127.0.0.1", "", True),
        ("localhost", "", True),
    ],
)
def test_no_proxy_has_names_ports_and_networks(monkeypatch, host, no_proxy, is_direct):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy.choose(URL(f"https://{host}"), "") == (None if is_direct else URL("http://proxy.test:3128"))


def test_a_plugin_prompts_on_the_terminal_and_reads_the_answer_there(door, write, plugin):
    write(
        plugin(
            "assert request['spec']['interactive']\nprint('Code?', file=sys.stderr)\nanswer(token=input())"
        )
    )
    keyboard, terminal = pty.openpty()
    with subprocess.Popen([PROGRAM, "status"], stdin=terminal, stderr=subprocess.PIPE, text=True) as process:
        prompt = process.stderr.readline()
        os.write(keyboard, b"123456\n")
        assert (prompt, process.wait(30)) == ("Code?\n", 0)
    os.close(keyboard)
    os.close(terminal)
    assert door.visits[0].token == "123456"


def test_a_plugin_that_fails_is_heard_and_nothing_is_sent(door, write, plugin):
    write(plugin(f"answer(token={SECRET!r})\nsys.exit('Your session has expired.')", args=[SECRET]))
    said, error = poolwarden("status", code=1).stderr.splitlines()
    assert said == "Your session has expired."
    assert error.endswith("/plugin failed with exit code 1")
    assert not door.visits


def test_a_plugin_gets_no_pipe_that_was_meant_for_us(door, write, plugin):
    write(plugin("answer(token=repr((request['spec']['interactive'], sys.stdin.read())))"))
    poolwarden("status", stdin="SELECT 1")
    assert door.visits[0].token == "(False, '')"


async def test_a_plugin_gets_its_arguments_its_environment_and_the_cluster(door, write, plugin, folder):
    fields = {"args": ["a"], "env": [{"name": "B", "value": "b"}], "provideClusterInfo": True}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    write(plugin("answer(token=sys.argv[1] + os.environ['B'])", **fields), {"extensions": [extension]})
    assert await tokens(door) == ["ab", "ab"]
    assert json.loads((folder / "runs").read_text())["spec"]["cluster"] == {
        "server": door.url,
        "certificate-authority-data": encoded(door.authority.pem),
        "config": {"audience": "x"},
    }


@pytest.mark.parametrize(("year", "sent"), [(2001, ["1", "2"]), (2999, ["1", "1"])])
async def test_a_plugin_runs_again_once_its_token_has_expired(door, write, plugin, year, sent):
    write(plugin(f"answer(token=str(run), expirationTimestamp='{year}-01-01T00:00:00Z')"))
    assert await tokens(door) == sent


async def test_a_plugin_runs_again_once_its_token_is_refused(door, write, plugin):
    write(plugin("answer(token=str(run))"))
    door.answer = lambda _: web.Response(status=401) if len(door.visits) in (1, 3) else None
    assert await tokens(door) == ["1", "2", "2", "3"]


def test_a_second_refusal_is_final(door, write, plugin):
    write(plugin("answer(token=str(run))"))
    door.answer = lambda _: web.Response(status=401)
    assert "does not accept your credentials" in poolwarden("status", code=1).stderr
    assert len(door.visits) == 2


async def test_a_plugins_new_certificate_replaces_the_one_that_expired(door, write, plugin):
    pairs = [door.authority.issue(name) for name in ("first", "second")]
    fields = "clientCertificateData=c, clientKeyData=k, expirationTimestamp='2001-01-01T00:00:00Z'"
    write(plugin(f"c, k = {pairs}[run - 1]\nanswer({fields})"))
    assert [each.certificate for each in await visit(door)] == ["first", "second"]


@pytest.mark.parametrize(
    ("code", "fields", "says"),
    [
        (f"print({SECRET!r})", {}, "did not print an ExecCredential"),
        (f"answer(token='a', expirationTimestamp={SECRET!r})", {}, "did not print an ExecCredential"),
        ("answer()", {}, "neither a token nor a certificate"),
        (f"answer(token='{SECRET}\\nb')", {}, "not one line"),
        (f"answer(clientKeyData={SECRET!r})", {}, "only one of"),
        (f"answer(clientCertificateData='a', clientKeyData={SECRET!r})", {}, "not a matching"),
        ("request['apiVersion'] += 'beta1'\nanswer(token='a')", {}, f"did not answer in {V1}"),
        ("", {"apiVersion": f"{V1}alpha1"}, "needs the apiVersion"),
        ("", {"interactiveMode": "Always"}, "not a terminal"),
        ("", {"command": "absent", "installHint": "Ask for it."}, "absent is not installed. Ask for it."),
        ("", {"command": "./config"}, "Permission denied"),
    ],
)
async def test_a_plugin_that_gives_no_credential_stops_the_command(door, write, plugin, code, fields, says):
    write(plugin(code, **fields))
    assert says in await refusal(door)
    assert not door.visits


@pytest.mark.parametrize(
    ("user", "cluster", "says"),
    [
        (
            {"auth-provider": {"name": "gcp", "config": {"access-token": SECRET}}},
            {},
            "gke-gcloud-auth-plugin",
        ),
        ({"auth-provider": {"name": "azure"}}, {}, "kubelogin"),
        (
            {"auth-provider": {"name": "oidc", "config": {"refresh-token": SECRET}}},
            {},
            "Run any kubectl command",
        ),
        ({"token": SECRET, "password": SECRET}, {}, "both a token and a password"),
        ({"token": [SECRET]}, {}, "users[0].user.token"),
        ({"token": f"{SECRET}\nb"}, {}, "not one line"),
        ({"tokenFile": "absent"}, {}, "cannot read the token"),
        ({"client-certificate-data": encoded("a")}, {}, "no client-key"),
        ({"client-key-data": SECRET + "!"}, {}, "client-key-data is not base64"),
        ({"token": SECRET, "as-groups": ["ops"]}, {}, "need a user in `as`"),
        ({"token": SECRET, "as": "a\nb"}, {}, "control character"),
        (None, {"server": f"https://ada:{SECRET}@127.0.0.1"}, "server is not a URL"),
        (None, {"server": None}, "server is not a URL"),
        (None, {"proxy-url": f"ftp://ada:{SECRET}@127.0.0.1"}, "proxy-url is not"),
        (None, {"proxy-url": f"http://ada:{SECRET}"}, "proxy-url is not"),
        (None, {"insecure-skip-tls-verify": True}, "both set"),
        (None, {"certificate-authority": "ca.crt"}, "both set"),
        (None, {"certificate-authority-data": encoded(SECRET)}, "not a certificate"),
        (None, {"tls-server-name": ".."}, "tls-server-name"),
    ],
)
async def test_what_cannot_work_is_refused_without_quoting_a_credential(door, write, user, cluster, says):
    write(user, cluster)
    assert says in await refusal(door)
    assert not door.visits


async def test_a_stale_oidc_token_says_how_to_renew_it(door, write):
    write({"auth-provider": {"name": "oidc", "config": {"id-token": SECRET}}})
    door.answer = lambda _: web.Response(status=401)
    assert "Run any kubectl command" in await refusal(door)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"current-context": ""}, "has no current context"),
        ({"users": []}, "has no user u"),
        ({"clusters": []}, "has no cluster c"),
        ({"users": [{"name": "u"}] * 2}, "the name u is given twice"),
    ],
)
async def test_a_missing_part_is_named(door, write, folder, change, says):
    config = write()
    (folder / "config").write_text(json.dumps(config | change))
    assert says in await refusal(door)


@pytest.mark.parametrize(
    "text", [f'a: 1\ntoken: "{SECRET}', f"token: !{SECRET}", f"token: *{SECRET}", SECRET]
)
async def test_a_file_that_is_no_kubeconfig_is_named_and_not_quoted(door, folder, text):
    (folder / "config").write_text(text)
    assert f"{folder}/config is not" in await refusal(door)
