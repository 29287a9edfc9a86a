"""The CLI's habits, its input files, and `render`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from poolwarden.cli.errors import Failure
from poolwarden.cli.offline.documents import MAX_BYTES, dump, parse_objects, read_text
from poolwarden.cli.terminal import printable, show, table
from tests.harness.command import poolwarden

CHECKOUT = Path(__file__).parents[2]
SHOP = CHECKOUT / "tests/unit/samples/shop.yaml"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize("args", [["--help"], ["why", "--help"]])
def test_help_imports_nothing_slow(args):
    lines = poolwarden(*args, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert not imported & {"kubernetes", "rich", "aiohttp", "yaml", "poolwarden.api"}


@pytest.mark.parametrize(
    ("args", "code", "says"),
    [
        (["wy"], 2, "Did you mean 'why'"),
        (["why", "a/../b"], 2, "not a name"),
        (["pause", "orders", "--for", "2h"], 2, "3600"),
        (["sql", "--role", "a\nb"], 2, "printable"),
        (["render", "absent.yaml"], 1, "cannot read absent.yaml"),
        (["--kubeconfig", "absent", "status"], 1, "no kubeconfig at absent"),
    ],
)
def test_an_error_is_one_line(args, code, says):
    (line,) = poolwarden(*args, code=code).stderr.splitlines()
    assert says in line


def test_a_broken_kubeconfig_is_not_quoted(tmp_path):
    context = {"name": "c", "context": {"cluster": "c", "user": "u"}}
    config = {"current-context": "c", "contexts": [context], "users": [{"name": "u", "token": "hunter2"}]}
    (tmp_path / "config").write_text(json.dumps(config))
    assert "hunter2" not in poolwarden("status", "--kubeconfig", tmp_path / "config", code=1).stderr


@given(st.text())
def test_no_control_character_reaches_the_terminal(text):
    assert printable(text).isprintable()


def test_markup_stays_text(capsys):
    show("[red]a\x1b[2J :smile:", table(["A"], [["[/bold]"]]))
    assert capsys.readouterr().out == "[red]a\\x1b[2J :smile:\nA\n[/bold]\n"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (BOMB, "too large"),
        ("a: &a " + "x" * 100_000 + "\nb: [" + "*a," * 100 + "]", "too large"),
        ("[" * 100, "nested"),
        ("a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99)), "nested"),
        ("a: &a [*a]", "alias"),
        ("kind: A\nkind: B", "line 2: this key is given twice"),
        ("a: {{ .Values.a }}", "template"),
        ("password: !hunter2", "line 1: tags"),
        ("password: *hunter2", "line 1: an alias"),
        ('a: 1\npassword: "hunter2', "line [23]: not valid YAML"),
        ("a: " + "9" * 5000, "number"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_is_refused_without_being_quoted(text, says):
    with pytest.raises(Failure, match=says) as refusal:
        parse_objects(text)
    assert "hunter2" not in str(refusal.value)


def test_a_large_file_is_refused(tmp_path):
    (tmp_path / "large").write_bytes(b"#" * (MAX_BYTES + 1))
    with pytest.raises(Failure, match="over 4 MiB"):
        read_text(str(tmp_path / "large"))


def test_anchors_merges_lists_and_dates_are_read_as_kubernetes_reads_them():
    text = "kind: List\nitems:\n- &a {day: 2024-01-02, 1: x}\n- {<<: *a, b: 2}\n---\n"
    assert parse_objects(text) == [{"day": "2024-01-02", "1": "x"}, {"day": "2024-01-02", "1": "x", "b": 2}]


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(_VALUES)
def test_what_is_written_is_read_back(value):
    assert parse_objects(dump([{"a": value}])) == [{"a": value}]


@given(st.text("ab:-[]{}&*!,?<=|#'\" \n0"))
def test_any_text_is_read_or_refused(text):
    try:
        json.dumps(parse_objects(text))
    except Failure as refusal:
        assert "\n" not in str(refusal)  # noqa: PT017


def test_render_repeats_itself_and_shows_no_secret():
    done = poolwarden("render", SHOP)
    windows = "\ufeff" + SHOP.read_text().replace("\n", "\r\n")
    assert poolwarden("render", "-", stdin=windows).stdout == done.stdout
    objects = list(yaml.safe_load_all(done.stdout))
    assert [each["spec"]["replicas"] for each in objects if each["kind"] == "Deployment"] == [3]
    assert {value for each in objects for value in each.get("data", {}).values()} == {"(masked)"}
    assert "# query_wait_timeout = 20\n" in done.stdout
    assert "# pool_mode = transaction\n" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr
    assert "db-ca, reports" in done.stderr


def test_render_takes_roles_from_the_secrets_in_the_file_and_the_namespace_from_a_flag():
    manifest = SHOP.read_text().replace("maxClientConnections: 2500", "poolMode: session")
    (item,) = json.loads(poolwarden("-n", "shop", "render", "-", "-o", "json", stdin=manifest).stdout)[
        "items"
    ]
    assert ("shop", "session") in [
        (user["name"], user["pool_mode"]) for user in item["configuration"]["users"]
    ]
    assert {each["metadata"]["namespace"] for each in item["objects"]} == {"shop"}


def test_render_names_a_bad_field():
    manifest = SHOP.read_text().replace("queryWaitTimeout", "queryWaitTimout")
    refusal = poolwarden("render", "-", stdin=manifest, code=1).stderr
    assert refusal == "error: ConnectionPooler orders: spec.pooling.queryWaitTimout: unknown field\n"


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    def run(*command, **options):
        return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout

    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=CHECKOUT)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    install = (
        "pip",
        "install",
        "--offline",
        "--no-deps",
        "--python",
        sys.executable,
        "--target",
        site,
        wheel,
    )
    run(sys.executable, "-m", "uv", *install)
    shutil.copy(SHOP, tmp_path)
    outside = {"cwd": tmp_path, "env": {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import poolwarden; print(poolwarden.__file__)", **outside).startswith(
        str(site)
    )
    assert run(site / "bin/poolwarden", "--version", **outside).startswith("poolwarden ")
    assert "kind: Deployment" in run(site / "bin/kubectl-poolwarden", "render", SHOP.name, **outside)
