"""The page's only hand-made HTML. All text is escaped here, so names stay text."""

import traceback
from collections.abc import Sequence
from html import escape

from hardware.plan import changed
from infer.errors import VoicewrightError, explain
from train.report import DatasetReport
from voicewright._checking import pitch_bars, remarks, summary_lines
from voicewright._hardware import CHOICES, HardwareReport
from voicewright._jobs import JobStatus
from voicewright._wording import describe_progress


def note(
    text: str, state: str = "", notices: Sequence[str] = (), fraction: float | None = None
) -> str:
    bar = "" if fraction is None else f'<progress max="1" value="{fraction:.3f}"></progress>'
    items = "".join(f"<li>{escape(notice)}</li>" for notice in notices)
    listed = f"<ul>{items}</ul>" if items else ""
    return f'<div class="vw-note {escape(state)}" role="status">{escape(text)}{bar}{listed}</div>'


def failure(error: Exception, notices: Sequence[str] = ()) -> str:
    if not isinstance(error, VoicewrightError):
        traceback.print_exception(error)
    return note(explain(error, "The details are in the terminal."), "failed", notices)


def job(status: JobStatus) -> str:
    if status.state != "running":
        return note(status.message, status.state, status.notices)
    text = f"“{status.name}”: {describe_progress(status.progress)}"
    return note(text, status.state, status.notices, status.progress.fraction)


def hardware(report: HardwareReport, chunk_seconds: float | None, notices: Sequence[str]) -> str:
    plan = report.plan
    if chunk_seconds:
        plan = changed(plan, "You chose it.", chunk_seconds=chunk_seconds)
    rows = "".join(
        f'<tr><th scope="row">{label}</th><td>{escape(str(getattr(plan, name)))}</td>'
        f"<td>{escape(plan.reasons[name])}</td></tr>"
        for name, label in CHOICES.items()
    )
    headline = f"Running on {plan.device.upper()}. {report.estimate}"
    problems = note("Problems were found:", "failed", report.problems) if report.problems else ""
    summary = note(headline, "", [*report.found, *notices])
    return f'{summary}{problems}<table class="vw-plan">{rows}</table>'


def dataset(report: DatasetReport) -> str:
    bars = "".join(
        f'<div title="{name}"><i style="height:{share:.0%}"></i>{"" if "#" in name else name}</div>'
        for name, share in pitch_bars(report).items()
    )
    label = "How much of the recordings lies on each note"
    plot = f'<div class="vw-pitch" role="img" aria-label="{label}">{bars}</div>' if bars else ""
    flaws = list(remarks(report))
    details = note("About single files:", "", flaws) if flaws else ""
    advice = note("Advice:", "done" if report.pitch_hz else "failed", report.advice)
    return f"{note(' '.join(summary_lines(report)))}{plot}{details}{advice}"
