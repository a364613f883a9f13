"""A report as one HTML page. It has no script, and long lists are folded so that it opens quickly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from passes.context import HalfPrecision, Rewrite
from passes.obstacle import Cause, Obstacle, group_by_cause
from passes.report.data import PassRecord, ReportData, failed_verification
from passes.report.drawing import draw
from passes.report.markup import Content, Markup, table, tag
from passes.report.range_plot import plot_ranges
from passes.report.text import describe_copies, describe_half_precision, describe_size
from passes.wording import counted, format_bytes

_HEAD = """<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
_MOST_UNFOLDED = 12


def render_page(report: ReportData) -> str:
    style = Markup(Path(__file__).with_name("page.css").read_text(encoding="utf-8"))
    title = f"{report.pipeline}: {_outcome(report)}"
    causes = group_by_cause(report.obstacles)
    changes = [(c.kind, tag("code", c.name), c.before, c.after) for c in report.interface_changes]
    ranges = [(tag("code", name), low, high) for name, (low, high) in report.proven_ranges.items()]
    stages = [
        (number, s.backend, f"{s.share:.1%}", f"{s.nodes:,}", format_bytes(s.bytes), ", ".join(s.causes))
        for number, s in enumerate(report.stages, 1)
    ]
    sections: dict[str, Sequence[Content]] = {
        "Obstacles": [_cause(cause, report) for cause in causes],
        "On the CPU, unconverted": [*_tally(fallback.nodes), tag("p", describe_copies(fallback))]
        if (fallback := report.cpu_fallback)
        else [],
        "Obstacles that the pipeline fixes": _tally(report.fixable),
        "Obstacles not yet tried": _tally(report.undecided),
        "Verification": [tag("p", line) for line in report.verification],
        "Half precision": _half_precision(report.half_precision),
        "Stages": _listing(
            ("Stage", "Backend", "Arithmetic", "Nodes", "Size", "Because of"), stages, "stage"
        ),
        "Changed inputs and outputs": _listing(("", "Name", "Before", "After"), changes, "change"),
        "Notes": _listing(("Kind", "Note"), [(note.kind, note.text) for note in report.notes], "note"),
        "Operators": [_chart(report)],
        "Passes": [_passes(report.passes)],
        "Rewrites": [group for record in report.passes for group in _rewrites(record)],
        "Proven ranges": _listing(("Value", "Lowest", "Highest"), ranges, "value"),
    }
    body = tag(
        "body",
        tag("h1", title, class_="ok" if report.ok else "refused"),
        tag("p", tag("code", Path(report.source).name), class_="source") if report.source else (),
        tag("div", _figures(report), class_="figures"),
        (
            tag("section", tag("h2", heading), content, id=heading.lower().replace(" ", "-"))
            for heading, content in sections.items()
            if content
        ),
    )
    head = tag("head", Markup(_HEAD), tag("title", title), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _outcome(report: ReportData) -> str:
    if report.ok:
        return "can be converted" if report.fixable else "converted"
    return failure.reason if (failure := failed_verification(report)) else "refused"


def _figures(report: ReportData) -> Iterator[Markup]:
    before, after = report.before, report.after
    sizes = (format_bytes(size) for size in (before.bytes, after.bytes) if size is not None)
    estimates = report.estimates.values()
    estimated = (
        ("operations, estimated", " → ".join(f"{each.work:.2g}" for each in estimates)),
        ("elements in the largest tensor", " → ".join(f"{each.largest:,}" for each in estimates)),
    )
    for label, figure in (
        ("nodes", f"{before.nodes:,} → {after.nodes:,}"),
        ("size", " → ".join(sizes)),
        *(estimated if estimates else ()),
        ("rewrites", f"{sum(len(record.rewrites) for record in report.passes):,}"),
        ("obstacles", f"{len(report.obstacles):,}"),
    ):
        yield tag("div", tag("strong", figure), label)


def _listing(headings: Sequence[str], rows: Sequence[Sequence[Content]], noun: str) -> list[Markup]:
    if len(rows) > _MOST_UNFOLDED:
        return [tag("details", tag("summary", counted(len(rows), noun)), table(headings, rows))]
    return [table(headings, rows)] if rows else []


def _half_precision(half: HalfPrecision | None) -> list[Markup]:
    if half is None:
        return []
    rows = [
        (
            tag("code", layer.name),
            describe_size(layer),
            f"float32: {layer.reason}" if layer.reason else half.dtype,
        )
        for layer in half.layers
    ]
    lines = [tag("p", line) for line in describe_half_precision(half)]
    return [*lines, *plot_ranges(half), *_listing(("Layer", "Its result", "Computes in"), rows, "layer")]


def _tally(obstacles: Sequence[Obstacle]) -> list[Markup]:
    rows = [(cause.operator, cause.reason, len(cause.obstacles)) for cause in group_by_cause(obstacles)]
    return _listing(("Operator", "Why", "Nodes"), rows, "cause")


def _cause(cause: Cause, report: ReportData) -> Markup:
    first, *others = cause.obstacles
    folded = (_obstacle(obstacle, cause, report) for obstacle in others)
    return tag(
        "article",
        tag("h3", f"{cause.operator}: {cause.reason}"),
        tag("p", first.remedy, class_="remedy") if first.remedy else (),
        _obstacle(first, cause, report, open=""),
        tag("details", tag("summary", f"and {len(others):,} more"), folded) if others else (),
    )


def _obstacle(obstacle: Obstacle, cause: Cause, report: ReportData, **attributes: str) -> Markup:
    label = tag("code", obstacle.node), cause.particulars(obstacle)
    remedy = (
        tag("p", obstacle.remedy, class_="remedy") if obstacle.remedy != cause.obstacles[0].remedy else ()
    )
    if (neighborhood := report.neighborhoods.get(obstacle.node)) is None:
        return tag("div", label, remedy)
    return tag("details", tag("summary", label), remedy, draw(neighborhood), **attributes)


def _bar(share: float, label: str, series: str) -> Markup:
    return tag("div", tag("span", style=f"width:{share * 80:.1f}%"), label, class_=f"bar {series}")


def _chart(report: ReportData) -> Markup:
    before, after = report.before.operators, report.after.operators
    names = sorted({*before, *after}, key=lambda name: (-max(before.get(name, 0), after.get(name, 0)), name))
    most = max((*before.values(), *after.values()), default=1)

    def bars(name: str) -> Iterator[Markup]:
        for series, counts in (("before", before), ("after", after)):
            yield _bar(counts.get(name, 0) / most, f"{counts.get(name, 0):,}", series)

    headings = ("Operator", "Before", "When refused" if report.after.bytes is None else "After")
    return table(headings, ((name, *bars(name)) for name in names), class_="chart")


def _passes(records: Sequence[PassRecord]) -> Markup:
    slowest = max((record.seconds for record in records), default=0) or 1
    rows = (
        (
            record.name,
            _bar(record.seconds / slowest, _duration(record.seconds), "after"),
            f"{record.nodes_before:,} → {record.nodes_after:,}" if record.modified else "no change",
            len(record.rewrites),
        )
        for record in records
    )
    return table(("Pass", "Time", "Nodes", "Rewrites"), rows, class_="chart")


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _rewrites(record: PassRecord) -> Iterator[Markup]:
    groups: dict[tuple[str, str], list[Rewrite]] = {}
    for rewrite in record.rewrites:
        groups.setdefault((rewrite.operator, rewrite.rule), []).append(rewrite)
    if groups:
        yield tag("h3", record.name)
    for (operator, rule), rewrites in sorted(groups.items(), key=lambda group: -len(group[1])):
        first, *others = dict.fromkeys(rewrite.reason for rewrite in rewrites)
        why = f": {first}, and {counted(len(others), 'other reason')} " if others else f": {first} "
        summary = tag("summary", tag("b", f"{len(rewrites):,} {operator}"), why, tag("code", rule))
        rows = ((tag("code", rewrite.node), rewrite.reason, rewrite.nodes_added) for rewrite in rewrites)
        yield tag("details", summary, table(("Node", "Why", "Nodes added"), rows))
