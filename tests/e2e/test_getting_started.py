"""The commands of docs/getting-started.md, as they are written, in a folder that holds only a release."""

import os
import re
import subprocess

import pytest

from tests.harness import dist, kube


@pytest.mark.alone
def test_the_commands_run_and_end_with_nothing_left(ns, postgres, tmp_path):
    page = (kube.CHECKOUT / "docs/getting-started.md").read_text()
    role = postgres.create_role()
    variables = {
        "PATH": f"{dist.programs()}:{os.environ['PATH']}",
        "NS": ns.name,
        "DB_HOST": postgres.host,
        "DB_PORT": str(postgres.port),
        "DB_NAME": postgres.create_database(owner=role),
        "DB_USER": role.name,
        "DB_PASSWORD": role.password,
        "DB_CA": str(postgres.ca),
        "TMPDIR": str(tmp_path),
    }
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    with dist.vacancy():
        done = subprocess.run(
            ["bash", "-euc", script],
            cwd=dist.files(),
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert role.name in done.stdout
    assert variables["DB_NAME"] in done.stdout
    assert not ns.list("ConnectionPooler")
