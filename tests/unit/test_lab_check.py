"""Where the lab cannot run, one line says what to use instead."""

import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "lab/check"


@pytest.fixture
def check(tmp_path):
    def run(*, system, uid):
        for program, answer in (("uname", system), ("id", uid)):
            (tmp_path / program).write_text(f"#!/bin/sh\necho {answer}\n")
            (tmp_path / program).chmod(0o755)
        done = subprocess.run([CHECK], env={"PATH": tmp_path}, capture_output=True, text=True, check=False)
        return done.returncode, (done.stdout + done.stderr).splitlines()

    return run


def test_root_on_linux_is_told_nothing(check):
    assert check(system="Linux", uid=0) == (0, [])


@pytest.mark.parametrize(
    ("system", "uid", "missing"), [("Linux", 1000, "root"), ("Darwin", 501, "Linux"), ("Darwin", 0, "Linux")]
)
def test_anyone_else_is_told_in_one_line_what_to_use(check, system, uid, missing):
    status, (line,) = check(system=system, uid=uid)
    assert status == 1
    assert f"needs {missing}" in line
    assert "poolwarden run" in line
    assert "docs/getting-started.md" in line
    assert ("sudo" in line) == (missing == "root")
