"""One run of a pipeline on one model: the preparation, each pass, and the checks on the result."""

from __future__ import annotations

import contextlib
import copy
import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import onnx
import onnx_ir as ir

from ir_tools.inference import CACHE_KEY, InferenceCache
from ir_tools.loading import LoadedModel, ModelSource, load_model
from ir_tools.operators import CLASSICAL
from ir_tools.saving import FILE_LIMIT_KEY, MAX_INLINE_BYTES, SerializedModel
from ir_tools.stack_traces import strip_stack_traces
from ir_tools.wellformed import MalformedModelError, root_cause
from passes.bugs import describe_bug
from passes.context import CONTEXT_KEY, Context, CpuFallback
from passes.edits.cutting import cut_at
from passes.edits.input_values import fix_inputs
from passes.edits.plain_outputs import make_outputs_plain
from passes.errors import ConversionError, InvalidModelError, PassesError, UsageError
from passes.interface_map import Interface, InterfaceMap, record_changes
from passes.legalization.goal import GOAL_KEY, Goal
from passes.obstacle import Code, Obstacle
from passes.pipeline.inputs import Declarations, apply_declarations, freeze_initializers
from passes.pipeline.keeping import keep, unmark
from passes.pipeline.pipeline_files import LEGALIZE
from passes.pipeline.seal import break_seal, is_sealed, recipe_text, seal
from passes.remedy import Action, Remedy, advice
from passes.report import survey
from passes.report.data import Estimate, PassRecord
from passes.report.report import Report
from passes.rewriting.names import label, values_of
from passes.rewriting.rule import Rule
from passes.rewriting.workbench import Limits
from passes.suggestions import unknown_name
from passes.targets.target import Target
from passes.wording import format_bytes

_INFER_TYPES = "infer-types"


class Stage(NamedTuple):
    name: str
    transform: ir.passes.PassBase


class Plan(Protocol):
    """What a conversion reads of its pipeline."""

    name: str
    stages: tuple[Stage, ...]
    target: Target | None
    lowerings: tuple[Rule, ...]
    declared: Declarations
    files: tuple[Path, ...]


def read_model(source: ModelSource, *, lazy: bool = False) -> LoadedModel:
    """A private copy of `source`. Raises InvalidModelError."""
    if not isinstance(source, ir.Model | onnx.ModelProto | bytes | str | os.PathLike):
        raise UsageError(
            f"a model is an onnx_ir.Model, an onnx.ModelProto or a path, not {type(source).__name__}"
        )
    try:
        with _quiet():
            return load_model(source, lazy=lazy)
    except MalformedModelError as error:
        raise InvalidModelError(str(error)) from None


class Conversion:
    """Changes the loaded model in place. `report` is filled in whether that succeeds or is refused."""

    def __init__(self, pipeline: Plan, loaded: LoadedModel, declared: Declarations | None = None) -> None:
        self.model = loaded.model
        self.sources = loaded.sources.including(pipeline.files)
        self._stages = pipeline.stages
        self.context = Context(has_target=pipeline.target is not None)
        limits = (
            getattr(stage.transform, "limits", Limits()) for stage in self._stages if stage.name == LEGALIZE
        )
        self._goal = Goal(pipeline.target, pipeline.lowerings, next(limits, Limits()))
        self._is_known_legal = False
        self._cache = InferenceCache()
        self._first_estimate: Estimate | None = None
        before = survey.summarize(self.model, loaded.nbytes)
        self._node_count = before.nodes
        target_name = pipeline.target.name if pipeline.target else None
        self.report = Report(pipeline=pipeline.name, target=target_name, before=before, after=before)
        self.context.written_names = frozenset(value.name for value in values_of(self.model.graph))
        self._declared = declared or pipeline.declared
        self.modified = self._prepare(self._declared)
        self._interface = Interface.of(self.model)
        self.model.graph.name = self.model.graph.name or "main"

    def _prepare(self, declared: Declarations) -> bool:
        """Gives the model the inputs and outputs that were asked for, and those that a target can have."""
        model, context, target = self.model, self.context, self._goal.target
        fixed = fix_inputs(model, declared.input_values)
        for name, value in fixed.items():
            context.note("assumption", f"input {name!r} is always {value!s:.80}")
        modified = freeze_initializers(model, context)
        modified |= apply_declarations(model, declared.without(declared.input_values), context)
        keep(model, declared.keep, context)  # Before a cut takes away what it names.
        modified |= cut_at(model, declared.cut_at)
        has_maps = any(node.op_type == "ZipMap" for node in model.graph)  # onnx-ir cannot write their type.
        if has_maps or (target is not None and not target.has(f"{CLASSICAL}.ZipMap")):
            for text in make_outputs_plain(model):
                context.note("interface", text)
                modified = True
        return modified or bool(fixed)

    def continued(
        self,
        part: LoadedModel,
        stages: Sequence[Stage],
        target: Target,
        input_ranges: Mapping[str, tuple[float, float]],
    ) -> Conversion:
        """A conversion of one part of this model, which has the given passes still to go."""
        other = copy.copy(self)
        other.model, other._stages, other._is_known_legal = part.model, tuple(stages), False
        other._goal = Goal(target, self._goal.lowerings, self._goal.limits)
        other.context = Context(
            has_target=True,
            written_names=self.context.written_names,
            input_ranges=input_ranges,
            axis_bounds=self.context.axis_bounds,
            fold_budget=copy.copy(self.context.fold_budget),
        )
        before = survey.summarize(part.model, part.nbytes)
        other._node_count, other._interface = before.nodes, Interface.of(part.model)
        other.report = Report(pipeline=self.report.pipeline, target=target.name, before=before, after=before)
        return other

    def run(self) -> SerializedModel:
        """Runs every pass, then `finish`."""
        for _ in self.steps():
            pass
        return self.finish()

    def steps(self) -> Iterator[str]:
        """Runs the passes, and yields the name of each when it is done. Raises ConversionError."""
        if self._is_own_result():
            self._is_known_legal = True
            self.report.passes += [
                PassRecord(stage.name, 0, False, self._node_count, self._node_count, [])
                for stage in self._stages
            ]
            yield from (stage.name for stage in self._stages)
            return
        break_seal(self.model)
        for stage in self._stages:
            self._apply(stage)
            yield stage.name

    def _is_own_result(self) -> bool:
        if self._goal.target is None or self.modified or not is_sealed(self.model, self._recipe):
            return False
        # The target's operators may have changed since. Its hazards are part of the seal.
        return all(obstacle.code == Code.HAZARD for obstacle in self.diagnose())

    def _recipe(self) -> str:
        assert self._goal.target is not None
        return recipe_text((stage.transform for stage in self._stages), self._goal.target)

    def _apply(self, stage: Stage) -> None:
        first_rewrite, started = len(self.context.rewrites), time.perf_counter()
        modified, interface = True, Interface.of(self.model)
        try:
            with self.guard(f"pass {stage.name}"):
                result = stage.transform(self.model)
            self.model, modified = result.model, result.modified
            record_changes(interface, self.model)
        finally:
            seconds, nodes_before = time.perf_counter() - started, self._node_count
            if modified:
                self._node_count = sum(1 for _ in survey.all_nodes(self.model))
            rewrites = self.context.rewrites[first_rewrite:]
            record = PassRecord(stage.name, seconds, modified, nodes_before, self._node_count, rewrites)
            self.report.passes.append(record)
        self.modified |= modified
        if stage.name == _INFER_TYPES and self._first_estimate is None:
            self._first_estimate = survey.estimate(self.model)
        is_proof = stage.name == LEGALIZE and getattr(stage.transform, "strict", True)
        self._is_known_legal = is_proof or (self._is_known_legal and not modified)

    def diagnose(self) -> list[Obstacle]:
        """What the target cannot take in the model as it is now."""
        if self._goal.target is None:
            return []
        from passes.legalization.diagnosis import diagnose

        with self.guard("the diagnosis"):
            return diagnose(self.model, self.context, self._goal.target)

    def cpu_fallback(self) -> CpuFallback | None:
        if self._goal.target is None or self._goal.target.on_cpu != "sizes":
            return None
        from passes.legalization.fallbacks import cpu_fallback

        with self.guard("the diagnosis"):
            return cpu_fallback(self.model, self.context, self._goal.target)

    def finish(self) -> SerializedModel:
        """The result, if it is legal and passes ONNX's full check. Otherwise raises ConversionError."""
        obstacles = [] if self._is_known_legal else self.diagnose()
        with self.guard("the final check"):
            if obstacles:
                raise ConversionError(obstacles)
            if self._declared.keep:
                unmark(self.model)
            target = self._goal.target
            if target and target.published:
                self.modified |= strip_stack_traces(self.model)
            self.model.meta.pop(FILE_LIMIT_KEY, None)
            if target and target.max_file_bytes:
                self.model.meta[FILE_LIMIT_KEY] = target.max_file_bytes
            serialized = SerializedModel(self.model)
            if self.context.has_delicate_nodes:
                seal(self.model, serialized, self._recipe())
            if target and target.single_file and serialized.nbytes > MAX_INLINE_BYTES:
                raise ConversionError([too_large(self.model, serialized.nbytes, target.name)])
            if error := serialized.checker_error():
                fix = advice(
                    "If the input fails onnx.checker in the same way, fix it there. If not, report a bug."
                )
                reason = f"the result would not be valid ONNX: {error[:600]}"
                raise ConversionError([_of_the_graph(self.model, Code.INVALID_RESULT, reason, fix)])
            last = survey.estimate(self.model)
        self.report.estimates = (
            {"before": self._first_estimate, "after": last} if self._first_estimate else {}
        )
        self._record(serialized.nbytes, ())
        return serialized

    @contextlib.contextmanager
    def guard(self, activity: str) -> Iterator[None]:
        """Lends the context to the model, records a refusal, and turns a crash into one."""
        model = self.model
        lent = {CONTEXT_KEY: self.context, CACHE_KEY: self._cache, GOAL_KEY: self._goal}
        model.meta.update(lent)
        try:
            with _quiet():
                yield
        except ConversionError as error:
            self._record(None, error.obstacles)
            raise
        except (PassesError, OSError):
            raise
        except Exception as error:
            cause = root_cause(error)
            if isinstance(cause, UnicodeDecodeError):
                # Protobuf reads any bytes as a name or a comment, and objects only when it writes them.
                raise InvalidModelError(
                    f"the model holds text that is not UTF-8: {cause.object[:80]!r}"
                ) from None
            reason = describe_bug(cause, activity)
            obstacle = _of_the_graph(model, Code.INTERNAL_ERROR, reason, Remedy(Action.REPORT_BUG))
            self.report.obstacles.append(obstacle)
            raise ConversionError([obstacle]) from error
        finally:
            for key in lent:
                model.meta.pop(key, None)

    def _record(self, nbytes: int | None, obstacles: Sequence[Obstacle]) -> None:
        report = self.report
        report.after = survey.summarize(self.model, nbytes)
        report.interface_changes = survey.interface_changes(report.before, report.after)
        mapped = InterfaceMap.between(self._interface, self.model)
        report.interface_map = {"feeds": dict(mapped.feeds), "results": dict(mapped.results)}
        report.notes = list(self.context.notes)
        report.proven_ranges = dict(self.context.proven_ranges)
        report.half_precision = self.context.half_precision
        report.obstacles = list(obstacles)
        report.neighborhoods = survey.neighborhoods(self.model, obstacles) if obstacles else {}


def too_large(model: ir.Model, nbytes: int, reader: str) -> Obstacle:
    reason = f"the result takes {format_bytes(nbytes)}, and {reader} reads one file, of at most 2 GB"
    fix = advice("Use a smaller model, or export its parts as models of their own.")
    return _of_the_graph(model, Code.FILE_TOO_LARGE, reason, fix)


def _of_the_graph(model: ir.Model, code: Code, reason: str, fix: Remedy | None) -> Obstacle:
    return Obstacle(node=str(model.graph.name), operator="graph", code=code, reason=reason, fix=fix)


def check_conversion(conversion: Conversion, explain: str | None = None) -> Report:
    """Runs the conversion for its report alone, and adds the obstacles that it cleared."""
    if explain is not None:
        conversion.context.explained = _label_of(conversion.model, explain)
        conversion.report.explanation = conversion.context.explanation
    found: list[Obstacle] = []
    with contextlib.suppress(ConversionError):
        found = conversion.diagnose()
        conversion.report.cpu_fallback = conversion.cpu_fallback()
        conversion.run()
    report = conversion.report
    refused = set(map(_place, report.obstacles))
    # A refusal can come before a node was tried, and then nothing says that the pipeline would fix it.
    untried = set(map(_place, found)) if refused else set()
    if untried:
        with contextlib.suppress(ConversionError):
            untried = set(map(_place, conversion.diagnose()))
    for obstacle in found:
        if _place(obstacle) not in refused:
            (report.undecided if _place(obstacle) in untried else report.fixable).append(obstacle)
    return report


def _label_of(model: ir.Model, name: str) -> str:
    """A node is known by its name, or by that of any of its outputs."""
    nodes = list(survey.all_nodes(model))
    labels = {str(v.name): label(node) for node in nodes for v in node.outputs if v.name}
    labels |= {node.name: node.name for node in nodes if node.name}
    if name not in labels:
        raise unknown_name(name, labels, "node")
    return labels[name]


def _place(obstacle: Obstacle) -> tuple[str, str]:
    return obstacle.operator, obstacle.node


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Keeps our dependencies' logs off standard error, unless the application has set up logging."""
    loggers, handler = [logging.getLogger(name) for name in ("onnx_ir", "onnxscript")], logging.NullHandler()
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
