"""Writes the CRD, the chart's copy of it, the API reference and the list of conditions. Run by `make generate`."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from poolwarden.api import advice, crd
from poolwarden.api.base import Json

_NOTICE = "Generated from operator/poolwarden/api by `make generate`."


def _type_of(field: Json) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if field.get("x-kubernetes-int-or-string"):
        return "time"
    if field.get("type") == "array":
        return f"list, up to {field['maxItems']}" if "maxItems" in field else "list"
    kind: str = field.get("type", "quantity")
    return f"{kind}, {field['minimum']:,} to {field['maximum']:,}" if "maximum" in field else kind


def _rows(path: str, node: Json) -> Iterator[str]:
    for name, field in node.get("properties", {}).items():
        default = field.get("default", {})
        shown = (
            "" if isinstance(default, dict) or default == [] else f"`{json.dumps(default).strip(chr(34))}`"
        )
        shown = "required" if name in node.get("required", ()) else shown
        yield f"| `{path}{name}` | {_type_of(field)} | {shown} | {field['description']} |"
        yield from _rows(f"{path}{name}{'[]' if 'items' in field else ''}.", field.get("items", field))


def _reference() -> str:
    lines = [
        f"<!-- {_NOTICE} -->",
        "# ConnectionPooler reference",
        "",
        "`apiVersion: poolwarden.dev/v1alpha1`, short name `cpool`. `kubectl explain cpool.spec` shows the same text.",
        "The name has at most 57 characters and must suit a Service.",
        'A time is seconds from 0 to 2,147,483, or text such as `"90s"`, `"10m"` or `"1h30m"`.',
    ]
    for part in ("spec", "status"):
        lines += ["", f"## {part}", "", "| Field | Type | Default | Meaning |", "|---|---|---|---|"]
        lines += _rows("", crd.schema()["properties"][part])
    return "\n".join(lines) + "\n"


def _conditions() -> str:
    lines = [
        f"<!-- {_NOTICE} -->",
        "# Conditions",
        "",
        "`kubectl get cpool` shows the reason that matters most, and `poolwarden status NAME` shows every condition.",
        "A condition's message names the server, Secret or pod at fault. Each change of a fault is also an Event.",
    ]
    for kind, topic in advice.TOPICS.items():
        lines += [
            "",
            f"## {kind}",
            "",
            topic.question,
            "",
            "| Reason | Meaning | What to do |",
            "|---|---|---|",
        ]
        lines += [f"| `{reason}` | {each.meaning} | {each.cure} |" for reason, each in topic.reasons.items()]
    return "\n".join(lines) + "\n"


def files() -> dict[Path, str]:
    # Through JSON, so that no part is shared and YAML writes no anchors.
    definition = json.loads(json.dumps(crd.definition()))
    text = f"# {_NOTICE}\n{yaml.safe_dump(definition, sort_keys=False, width=120)}"
    return {
        Path("crds/connectionpoolers.yaml"): text,
        Path(
            "charts/poolwarden/templates/crd.yaml"
        ): f"{{{{- if .Values.crds.install }}}}\n{text}{{{{- end }}}}\n",
        Path("docs/reference.md"): _reference(),
        Path("docs/conditions.md"): _conditions(),
    }


if __name__ == "__main__":
    for file, content in files().items():
        file.parent.mkdir(exist_ok=True)
        file.write_text(content)
