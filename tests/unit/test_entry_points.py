"""A container's first process ignores a signal that it has no handler for."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("program", ["controller", "pod"])
def test_a_program_that_is_stopped_during_its_imports_exits(program):
    command = [sys.executable, "-X", "importtime", "-m", f"poolwarden.{program}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("asyncio" in line for line in process.stderr)
        process.terminate()
        process.communicate()
    assert process.returncode == 0
