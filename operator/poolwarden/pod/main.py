"""The pod's process."""

import asyncio
import gc
import logging
import os
import resource
import signal

import uvloop

from poolwarden import logs
from poolwarden.pod import http
from poolwarden.pod.reporter import Reporter
from poolwarden.pod.supervisor import Supervisor

log = logging.getLogger("poolwarden.pod")


async def _run() -> None:
    supervisor = Supervisor()
    reporter = Reporter(supervisor)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, supervisor.stop)
    await http.serve(supervisor, reporter)
    gc.freeze()
    while True:
        try:
            if await supervisor.step():
                break
            reporter.update()
        except Exception:
            # An exit would cut every transaction. If this goes on, the liveness probe ends it.
            log.exception("the step failed")
            await asyncio.sleep(1)
        await supervisor.rest()
    # Nothing is left to flush, and long polls must not delay the exit.
    os._exit(0)


def main() -> None:
    logs.configure()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    uvloop.run(_run())
