"""Runs benchmarks one after another, prints each figure, and writes the tables into docs/performance.md."""

import argparse
import importlib
import resource

from benchmarks import report

NAMES = (
    "connections",
    "queries",
    "latency",
    "bulk",
    "sessions",
    "proxy_port",
    "scale",
    "demand",
    "sharing",
    "recovery",
    "changes",
    "drain",
    "clients",
    "features",
    "regression",
    "rollout",
    "reporting",
    "fleet",
    "soak",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; all by default")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for name in parser.parse_args().names or NAMES:
        figures = []
        for figure in importlib.import_module(f"benchmarks.{name}").run():
            print(" | ".join(filter(None, figure.cells())), flush=True)
            figures.append(figure)
        report.write(name, figures)
