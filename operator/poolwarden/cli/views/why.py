"""A diagnosis."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding

from poolwarden.api.base import Json
from poolwarden.cli.diagnosis import load
from poolwarden.cli.diagnosis.diagnose import Diagnosis
from poolwarden.cli.diagnosis.finding import Finding
from poolwarden.cli.diagnosis.scene import Scene
from poolwarden.cli.terminal import styled, table


def as_json(scene: Scene, diagnosis: Diagnosis) -> Json:
    findings = [
        {
            "cause": finding.cause,
            "summary": finding.summary,
            "evidence": finding.evidence,
            "cure": finding.cure,
            "morePodsHelp": finding.more_pods_help,
        }
        for finding in diagnosis.findings
    ]
    return scene.pooler.key._asdict() | load.totals(scene) | {"findings": findings, "notes": diagnosis.notes}


def _details(finding: Finding) -> RenderableType:
    rows = [(styled("" if index else "Evidence", "dim"), line) for index, line in enumerate(finding.evidence)]
    rows.append((styled("Cure", "green"), finding.cure))
    return Padding(table(("", ""), rows), (0, 0, 0, 2), expand=False)


def as_text(scene: Scene, diagnosis: Diagnosis) -> Iterator[RenderableType]:
    yield load.headline(scene)
    for finding in diagnosis.findings:
        yield ""
        yield styled("") + styled(f"{finding.cause}: ", "bold red") + styled(finding.summary, "bold")
        yield _details(finding)
    if not diagnosis.findings:
        yield from (
            "",
            styled(
                "No client is waiting for a server connection, and no condition is failing.", "bold green"
            ),
        )
    elif scene.queues and not any(finding.more_pods_help for finding in diagnosis.findings):
        yield from ("", "More pods will not help.")
    if diagnosis.notes:
        yield from ("", table(("", ""), ((styled("Note", "yellow"), note) for note in diagnosis.notes)))
