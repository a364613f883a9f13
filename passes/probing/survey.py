"""The first half of a probe: single nodes, operator by operator."""

from __future__ import annotations

import functools
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx
import onnx_ir as ir

from passes.errors import UsageError
from passes.probing import variations
from passes.probing.evidence import Evidence, Observation
from passes.probing.experiments import Experiment
from passes.probing.laboratory import Laboratory
from passes.probing.samples import Sample, spelled
from passes.probing.seeds import most_varied

_TELLING = "Add Relu MatMul Conv Reshape Softmax Unsqueeze Slice ReduceMean Cast Gather Transpose Resize Pad"
"""Most of them have changed between opsets, and nearly every model has some."""
_USUAL_OPSET = 21
_MOST_SEEDS, _SEEDS_TO_GIVE_UP, _FAILURES_TO_SIMPLIFY = 16, 5, 3
_NUDGE = 1 + 4e-7


class Survey:
    def __init__(self, laboratory: Laboratory, seeds: Mapping[str, Sequence[Sample]], seed: int) -> None:
        self._laboratory, self._seeds, self._seed = laboratory, seeds, seed

    def _experiment(self, sample: Sample, opset: int) -> tuple[Experiment, ir.Node] | None:
        """None if the sample is not valid at that opset, or if rounding alone decides its result."""
        model, feeds, laboratory = sample.model(), sample.feeds, self._laboratory
        if model is None or (proto := spelled(model, opset)) is None:
            return None
        if (expected := sample.expected or laboratory.reference(proto, feeds, strictly=True)) is None:
            return None
        for declared, array in zip(proto.graph.output, expected, strict=True):
            if not declared.type.tensor_type.HasField("shape"):
                dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
                declared.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, [None] * array.ndim))
        try:
            onnx.checker.check_model(proto, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            return None
        experiment = Experiment(proto, feeds, expected)
        if sample.expected is None:
            if _are_finite(feeds.values()) and not _are_finite(expected):
                return None
            if any(x.dtype == np.float32 and np.abs(x).max(initial=0) > 50 for x in feeds.values()):
                nudged = {
                    name: x * np.float32(_NUDGE) if x.dtype == np.float32 else x for name, x in feeds.items()
                }
                if not experiment.judge(laboratory.reference(proto, nudged, strictly=True) or ()).is_right:
                    return None
        return experiment, model.graph[0]

    def _observe(self, samples: Iterable[Sample], opset: int) -> dict[Sample, Observation]:
        made = {sample: found for sample in samples if (found := self._experiment(sample, opset))}
        verdicts = self._laboratory.verdicts([experiment for experiment, _ in made.values()])
        observations = {}
        for (sample, (experiment, node)), verdict in zip(made.items(), verdicts, strict=True):
            # To stop at an empty tensor is no wrong value, and no reason to refuse every dynamic axis.
            if verdict.word != "refused" or all(x.size for x in experiment.feeds.values()):
                names = (value.name for value in experiment.model.graph.output)
                arrays = {**experiment.feeds, **dict(zip(names, experiment.expected, strict=True))}
                observations[sample] = Observation.of(node, arrays, verdict, experiment)
        return observations

    def _of_attributes(self, right: Sequence[Sample], opset: int) -> Iterator[Sample]:
        """Each value on the first sample whose result it changes. On another, it could be ignored unseen."""
        made = functools.cache(lambda sample: self._experiment(sample, opset))
        bases = [each for sample in right for each in (variations.with_both_signs(sample), sample)]
        bases += variations.simpler(bases[0])
        for name, value in variations.attribute_settings(right[0], self._seeds[right[0].operator]):
            pairs = ((made(sample), variations.with_attribute(sample, name, value)) for sample in bases)
            telling = (
                changed
                for before, changed in pairs
                if before and (after := made(changed)) and not before[0].judge(after[0].expected).is_right
            )
            yield next(telling, variations.with_attribute(right[0], name, value))

    def begin(self, opsets: Sequence[int], also: Iterable[str]) -> Evidence:
        """Finds the opset at which most works, and what holds of all operators."""
        telling = [self._seeds[name][0] for name in _TELLING.split()]
        nearest_first = sorted(opsets, key=lambda opset: (abs(opset - _USUAL_OPSET), opset))
        best: dict[Sample, Observation] = {}
        opset, tried = nearest_first[0], list[Observation]()
        for candidate in nearest_first:
            found = self._observe(telling, candidate)
            tried += found.values()
            if len(right := {sample: each for sample, each in found.items() if each.is_right}) > len(best):
                opset, best = candidate, right
            if len(best) == len(telling):
                break
        if not best:
            others = self._observe((self._seeds[name][0] for name in also), opset)
            best = {sample: each for sample, each in others.items() if each.is_right}
        if not best:
            raise UsageError(f"the consumer fails on every model. On the first: {tried[0].verdict.detail}")
        evidence, experiments = (
            Evidence(opset),
            [each.experiment for each in best.values() if each.experiment],
        )
        for experiment in experiments[:5]:  # For its version and its speed, which no journal holds.
            self._laboratory.run(experiment)
        dynamic = [each for sample in best for each in variations.of_dynamic_axes(sample)]
        empty = [each for each in dynamic if not all(x.size for x in each.feeds.values())]
        batched = self._observe((each for each in dynamic if each not in empty), opset)
        evidence.static_shapes = not any(each.is_right for each in batched.values())
        if not evidence.static_shapes:
            trials = [made[0] for sample in empty if (made := self._experiment(sample, opset))]
            evidence.stops_at_empty = any(
                each.word == "refused" for each in self._laboratory.verdicts(trials)
            )
        if not self._laboratory.verdict(_with_an_unread_input(experiments[0])).is_right:
            evidence.hazards["unread-inputs"] = "a model with an input that nothing reads does not run"
        return evidence

    def operator(self, name: str, evidence: Evidence) -> list[Observation]:
        dice, opset = np.random.default_rng([self._seed, zlib.crc32(name.encode())]), evidence.opset
        seeds = most_varied(self._seeds[name], _MOST_SEEDS, opset)
        found = self._observe(seeds[:1], opset)

        def those(test: Callable[[Observation], bool]) -> list[Sample]:
            return [sample for sample, observation in found.items() if test(observation)]

        if not those(lambda each: each.is_right):
            frozen = (replace(s, constants=frozenset(range(1, len(s.inputs)))) for s in seeds[:2])
            found |= self._observe([*seeds[1:_SEEDS_TO_GIVE_UP], *frozen], opset)
        if not those(lambda each: each.is_right):
            return list(found.values())
        found |= self._observe((seed for seed in seeds if seed not in found), opset)
        right = those(lambda each: each.is_right)
        plain, fullest = right[0], max(right, key=lambda s: sum(x is not None for x in s.inputs))
        more = [
            s
            for failed in those(lambda each: not each.is_right)[:_FAILURES_TO_SIMPLIFY]
            for s in variations.simpler(failed)
        ]
        more += [*self._of_attributes(right, opset), *variations.simpler(fullest)]
        more += itertools.islice((each for s in right for each in variations.of_lengths(s)), 2)
        more += [*variations.of_constness(fullest), *variations.of_broadcasting(plain)]
        more += [*variations.of_magnitudes(plain, dice), *variations.of_ranks(plain)]
        if not evidence.static_shapes:
            more += variations.of_dynamic_axes(next((s for s in right if 0 not in s.constants), plain))
            more += variations.of_stretched_axes(plain)
        more += variations.of_types(plain, dice)
        if len(fullest.inputs) > len(plain.inputs):
            more += variations.of_types(fullest, dice)
        return list((found | self._observe(more, opset)).values())


def _are_finite(arrays: Iterable[np.ndarray]) -> bool:
    return all(x.dtype.kind != "f" or np.isfinite(x).all() for x in arrays)


def _with_an_unread_input(experiment: Experiment) -> Experiment:
    model = onnx.ModelProto.FromString(experiment.model.SerializeToString())
    model.graph.input.append(onnx.helper.make_tensor_value_info("unread", onnx.TensorProto.FLOAT, [2, 2]))
    return Experiment(model, {**experiment.feeds, "unread": np.ones((2, 2), np.float32)}, experiment.expected)


def interface_types(observations: Iterable[Observation]) -> set[ir.DataType]:
    """Those that went both into a model and out of one."""
    graphs = [each.experiment.model.graph for each in observations if each.is_right and each.experiment]
    going_in, going_out = (
        {ir.DataType(value.type.tensor_type.elem_type) for graph in graphs for value in getattr(graph, side)}
        for side in ("input", "output")
    )
    return going_in & going_out


def without_false_float64(observations: list[Observation]) -> list[Observation]:
    """A runtime that adds float64 with too few digits holds it as float32, whatever else came out right."""

    def has_float64(observation: Observation) -> bool:
        return any(dtype == ir.DataType.DOUBLE for _, dtype in observation.types)

    sums = [each for each in observations if each.operator == "Add" and has_float64(each)]
    if not sums or any(each.is_right for each in sums):
        return observations
    return [each for each in observations if not (each.is_right and has_float64(each))]
