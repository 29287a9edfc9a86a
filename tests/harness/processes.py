"""The processes of the lab's containers, found by the container's id in their cgroup."""

import contextlib
import os
import re
import signal
from pathlib import Path


def pids(pod, container):
    """By command name, such as "python"."""
    (status,) = (each for each in pod["status"]["containerStatuses"] if each["name"] == container)
    identifier = status["containerID"].rpartition("/")[2]
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if identifier in (process / "cgroup").read_text():
                found[(process / "comm").read_text().strip()] = int(process.name)
    return found


def kill(pod, container, command):
    os.kill(pids(pod, container)[command], signal.SIGKILL)


@contextlib.contextmanager
def frozen(pod, container, command):
    pid = pids(pod, container)[command]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def _all_pids(pod):
    return [pid for each in pod["spec"]["containers"] for pid in pids(pod, each["name"]).values()]


def resident_mib(pod, field="VmRSS"):
    """Of all the pod's processes. Shared libraries count once for each, so it errs on the high side."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in _all_pids(pod))
    return sum(int(re.findall(rf"{field}:\s+(\d+)", status)[0]) for status in statuses) / 1024


def cpu_seconds(pod):
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in _all_pids(pod)) / 1e9


def confine(pod, core):
    for pid in _all_pids(pod):
        os.sched_setaffinity(pid, {core})


def descriptors(pod):
    return sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in _all_pids(pod))


def count(pod):
    """How many processes it has, before its status names any container."""
    uid, found = pod["metadata"]["uid"], 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            cgroups = (process / "cgroup").read_text().replace("_", "-")
            found += uid in cgroups and (process / "comm").read_text() != "runc:[2:INIT]\n"
    return found
