"""python -m tests.fuzz SECONDS: runs atheris on each target for that long. A failing input is kept in .fuzz/."""

import subprocess
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["poolwarden"]):
    from tests.fuzz import targets

if __name__ == "__main__":
    seconds, *chosen = sys.argv[1:]
    for target, seeds in targets.SEEDS.items():
        if not chosen:
            subprocess.run([sys.executable, "-m", "tests.fuzz", seconds, target.__name__], check=True)
        elif target.__name__ in chosen:
            corpus = Path(".fuzz", target.__name__)
            corpus.mkdir(parents=True, exist_ok=True)
            for number, seed in enumerate(seeds):
                (corpus / f"seed-{number}").write_bytes(seed)
            options = [f"-max_total_time={seconds}", "-timeout=2", "-verbosity=0", "-print_final_stats=1"]
            atheris.Setup(["fuzz", *options, f"-artifact_prefix={corpus}-", str(corpus)], target)
            atheris.Fuzz()
