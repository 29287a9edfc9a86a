"""The release's targets refuse a mistake before they build or push anything."""

import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def make(*args):
    # The virtual environment exists, since the tests run in it.
    command = ["make", "--silent", "--no-print-directory", "--assume-old=.venv/installed", *args]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["dist", "TAG=v0.0.1"], "the tag v0.0.1 is not v"),
        (["publish", "TAG=v0.0.1"], "the tag v0.0.1 is not v"),
        (["publish"], "holds no release. Run make dist"),
        (["images", "PLATFORM=linux/amd64,linux/arm64"], "takes one PLATFORM"),
        (["images", "REGISTRY=https://example.com/Shop"], "REGISTRY must be"),
        (["dist", "BUILDER=absent"], "absent is not installed"),
    ],
)
def test_a_mistake_is_named(args, says, tmp_path):
    done = make("BUILDER=false", f"DIST={tmp_path}", *args)
    assert done.returncode
    assert says in done.stderr
    assert not list(tmp_path.iterdir())


def test_both_images_are_built_for_the_registry_and_the_platform():
    done = make("images", "BUILDER=echo", "REGISTRY=example.com:5000/shop", "PLATFORM=linux/arm64")
    assert [line.rpartition(":")[0] for line in done.stdout.splitlines()] == [
        f"build --platform linux/arm64 --target {target} --tag example.com:5000/shop/{target}"
        for target in ("operator", "pooler")
    ]
