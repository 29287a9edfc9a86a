"""Prometheus's text format.

prometheus_client escapes the labels of every sample anew, which for a thousand pools would hold up the
one loop for a long time. Here a row's labels are written once.
"""

from collections.abc import Mapping

# Values by their `labels(...)`.
Samples = Mapping[str, float | str]

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def labels(**values: object) -> str:
    return "{" + ",".join(f'{name}="{str(text).translate(_ESCAPES)}"' for name, text in values.items()) + "}"


def family(name: str, meaning: str, samples: Samples | float) -> str:
    """A counter if the name ends in _total, and otherwise a gauge."""
    kind = "counter" if name.endswith("_total") else "gauge"
    by_labels = samples if isinstance(samples, Mapping) else {"": samples}
    lines = [f"{name}{labelled} {value}\n" for labelled, value in by_labels.items()]
    return f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n{''.join(lines)}"
