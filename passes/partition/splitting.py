"""A pipeline run that splits the model when the target cannot take all of it."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence

import onnx_ir as ir

from ir_tools.costs import Costs
from ir_tools.graphs import is_used
from ir_tools.saving import MAX_INLINE_BYTES
from ir_tools.stack_traces import strip_stack_traces
from passes.context import Note
from passes.errors import ConversionError, UsageError
from passes.legalization.boundary import not_a_tensor
from passes.obstacle import Code, Obstacle
from passes.partition.fallback import backend_names
from passes.partition.partitioner import Part, Partitioner
from passes.partition.result import Partition
from passes.partition.stages import PartitionStage
from passes.pipeline.conversion import Conversion, read_model, too_large
from passes.pipeline.pipeline_files import LEGALIZE
from passes.pipeline.runnable import Pipeline
from passes.remedy import Action, Remedy
from passes.report import survey
from passes.report.data import StageSummary
from passes.report.report import Report
from passes.targets.target import Target

_LOWERING_PASSES = ("fix-sizes", "narrow-int64", LEGALIZE)
"""The model is split as it is before the first of these."""


def split_model(
    conversion: Conversion, pipeline: Pipeline, after_pass: Callable[[str], None] = lambda _: None
) -> Partition:
    """Raises ConversionError. Either way, the conversion's report tells how it went."""
    if (target := pipeline.target) is None:
        raise UsageError(f"pipeline {pipeline.name!r} has no target, so there is nothing to partition for")
    names = [stage.name for stage in pipeline.stages]
    shared = next((index for index, name in enumerate(names) if name in _LOWERING_PASSES), len(names))
    steps, report = conversion.steps(), conversion.report
    for _ in range(shared):
        after_pass(next(steps))
    if target.published or target.web_provider:
        strip_stack_traces(conversion.model)  # The fallback's stages go out with the target's.
    model, notes = read_model(conversion.model).model, list(conversion.context.notes)
    _drop_redundant_outputs(conversion.model.graph)
    conversion.context.splits_off_costly = True
    try:
        for name in steps:
            after_pass(name)
        serialized = conversion.finish()
    except ConversionError as error:
        if any(o.operator == "graph" and o.code != Code.OPSET for o in error.obstacles):
            raise
        with conversion.guard("partitioning"):
            if obstacles := list(_interface_obstacles(model.graph)):
                raise ConversionError(obstacles) from None
            parts = Partitioner(model, conversion, target, pipeline.stages[shared:]).split()
        del report.passes[shared:]
        report.notes = notes
        _merge_reports(report, parts)
        report.notes += _warnings(parts, report.before.inputs, *backend_names(target))
    else:
        parts = [Part(conversion, serialized, True, sum(Costs(model).arithmetic.values()))]
    with conversion.guard("partitioning"):
        return _assemble(model, parts, target, conversion)


def _drop_redundant_outputs(graph: ir.Graph) -> None:
    """Outputs are looked up by name, so no stage need copy an input, or give a value twice."""
    if needed := [value for value in dict.fromkeys(graph.outputs) if not value.is_graph_input()]:
        graph.outputs.clear()
        graph.outputs.extend(needed)


def _drop_unread_inputs(stage: ir.Graph, whole: ir.Graph) -> None:
    """One that was narrowed because nothing reads it would refuse values that the model takes."""
    types = {value.name: value.dtype for value in whole.inputs}
    for value in list(stage.inputs):
        if not is_used(value) and value.dtype != types.get(value.name):
            stage.inputs.remove(value)


def _interface_obstacles(graph: ir.Graph) -> Iterator[Obstacle]:
    for role, values in (("input", graph.inputs), ("output", graph.outputs)):
        for value in values:
            if value.type is not None and not isinstance(value.type, ir.TensorType):
                yield not_a_tensor(value, role, "stages exchange")


def _merge_reports(report: Report, parts: Sequence[Part]) -> None:
    report.obstacles, report.neighborhoods, report.proven_ranges = [], {}, {}
    for number, part in enumerate(parts, 1):
        own = part.conversion.report
        report.passes += (dataclasses.replace(p, name=f"{p.name} (stage {number})") for p in own.passes)
        report.notes += [note for note in own.notes if note not in report.notes]
        report.proven_ranges |= own.proven_ranges


def _cause_name(cause: Obstacle) -> str:
    return f"{cause.operator} {cause.node!r}" if cause.operator in ("input", "output") else cause.operator


def _names_given_inputs(fix: Remedy, inputs: Container[str]) -> bool:
    """Whether it declares or allows something. A stage's own inputs are inner values of the user's model."""
    named = (flag.value.rpartition(":")[0] for flag in fix.flags if flag.name.startswith("--input-"))
    return (
        bool(fix.flags)
        and fix.code not in (Action.CUT_OFF, Action.KEEP)
        and all(name in inputs for name in named)
    )


def _warnings(parts: Sequence[Part], inputs: Container[str], on_target: str, rest: str) -> Iterator[Note]:
    """Says what a flag would bring back to the target, and when nothing is left on it."""
    flags = {c.fix: c for part in parts for c in part.causes if c.fix and _names_given_inputs(c.fix, inputs)}
    for fix, cause in flags.items():
        briefly = dataclasses.replace(cause, reason=cause.cause, fix=dataclasses.replace(fix, otherwise=None))
        yield Note("warning", f"work is on {rest} because of {briefly}")
    if not any(part.on_target for part in parts):
        yield Note(
            "warning", f"nothing runs on {on_target}: it can do too little of the work to pay for a stage"
        )


def _assemble(model: ir.Model, parts: Sequence[Part], target: Target, conversion: Conversion) -> Partition:
    on_target, rest = backend_names(target)
    in_one_file = (part for part in parts if not (part.on_target and target.max_file_bytes))
    largest = max((part.serialized.nbytes for part in in_one_file), default=0)
    if target.web_provider and largest > MAX_INLINE_BYTES:
        raise ConversionError([too_large(model, largest, "a stage in the browser")])
    for part in parts:
        _drop_unread_inputs(part.conversion.model.graph, model.graph)
    stages = tuple(
        PartitionStage(part.conversion.model, on_target if part.on_target else rest) for part in parts
    )
    report, total = conversion.report, sum(part.arithmetic for part in parts)
    summaries = [part.conversion.report.after for part in parts]
    report.stages = [
        StageSummary(
            stage.backend,
            summary.nodes,
            part.serialized.nbytes,
            part.arithmetic,
            part.arithmetic / total if total else 1 / len(parts),
            list(dict.fromkeys(map(_cause_name, part.causes))),
        )
        for stage, part, summary in zip(stages, parts, summaries, strict=True)
    ]
    whole = survey.summarize(model, sum(stage.bytes for stage in report.stages))
    counts = sum((Counter(summary.operators) for summary in summaries), Counter[str]())
    report.after = dataclasses.replace(whole, nodes=counts.total(), operators=dict(counts.most_common()))
    if not target.web_provider:
        # There is no module to restore the types, so the caller meets those of the stages.
        inputs = {name: text for summary in reversed(summaries) for name, text in summary.inputs.items()}
        outputs = {name: text for summary in summaries for name, text in summary.outputs.items()}
        report.after = dataclasses.replace(
            report.after,
            inputs={name: inputs.get(name, text) for name, text in whole.inputs.items()},
            outputs={name: outputs.get(name, text) for name, text in whole.outputs.items()},
        )
    report.interface_changes = survey.interface_changes(report.before, report.after)
    ranges = dict(conversion.context.input_ranges)
    return Partition(stages, report, model, ranges, target.web_provider, conversion.sources)
