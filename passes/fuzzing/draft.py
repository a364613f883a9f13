"""A graph under construction. Each node is run as it is added, and rejected unless it is valid and tame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

from passes.fuzzing.case import BATCH, OTHER_BATCH, Case, Tensor
from passes.fuzzing.conditioning import is_tame, nudge, rounds
from passes.fuzzing.evaluation import NotRunnable, node_runner

Option = TypeVar("Option")

MOST_ELEMENTS = 60_000
HIGHEST_RANK = 6
_SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9)
_LONG_SIZES = (257, 1031, 4099, 9001, 17011)
_INTEGER_BOUNDS = ((0, 1), (0, 9), (-7, 7), (-100, 100), (0, 255), (-3000, 3000))
_INTEGER_TYPES = ("int32", "int32", "int64", "int64", "int64", "int8", "uint8", "int16")


class Rejected(Exception):
    """This attempt does not give a valid, well-conditioned node. The generator tries something else."""


class Draft:
    tiny = False
    inner_sizes: tuple[int, int] | None = None
    """The two sizes of the dynamic axis, if it is not the first one."""

    def __init__(self, random: np.random.Generator, opset: int, float_type: str, *, dynamic: bool) -> None:
        self.random, self.opset, self.float_type, self.dynamic = random, opset, float_type, dynamic
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: dict[str, Tensor] = {}

    def choose(self, *options: Option) -> Option:
        if not options:
            raise Rejected
        return options[self.random.integers(len(options))]

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def integer(self, low: int, high: int) -> int:
        if low > high:
            raise Rejected
        return int(self.random.integers(low, high, endpoint=True))

    def integers(self, low: int, high: int, count: int) -> list[int]:
        return [self.integer(low, high) for _ in range(count)]

    def axis(self, rank: int) -> int:
        return self.choose(*self.axes(rank))

    def axes(self, rank: int) -> list[int]:
        """Distinct axes in any order, and sometimes counted from the end."""
        axes = self.random.permutation(rank)[: self.integer(1, rank)].tolist()
        return [axis - rank if self.opset >= 11 and self.chance(0.3) else axis for axis in axes]

    def pick(self, kinds: str = "fiub", ranks: Sequence[int] = range(HIGHEST_RANK + 1)) -> Tensor:
        """A tensor of one of these NumPy kinds and ranks: most often the newest, so that chains form."""
        found = self._find(lambda t: t.origin != "constant" and t.dtype.kind in kinds and t.rank in ranks)
        if found and self.chance(0.95):
            return found[-1] if self.chance(0.65) else self.choose(*found)
        shape = [self.choose(*_SIZES) for _ in range(self.choose(*ranks, *(r for r in ranks if 2 <= r <= 4)))]
        if self.tiny:
            shape = [self.choose(1, 1, 1, 2, 3) for _ in range(self.choose(*ranks[:3]))]
        elif 1 <= len(shape) <= 3 and self.chance(0.08):
            shape = [min(size, 2) for size in shape]
            shape[self.axis(len(shape))] = self.choose(*_LONG_SIZES)
        kind = "f" if "f" in kinds and self.chance(0.75) else self.choose(*kinds)
        dtype = {"f": self.float_type, "b": "bool"}.get(kind) or self.choose(*_INTEGER_TYPES)
        return self.input(shape, dtype, batched=self.dynamic and len(shape) > 1)

    def partner(self, tensor: Tensor, dtype: DTypeLike | None = None) -> Tensor:
        """A second operand that broadcasts to `tensor`."""
        dtype = tensor.dtype if dtype is None else dtype
        found = self._find(lambda t: t is not tensor and t.dtype == dtype and t.shape == tensor.shape)
        if self.tiny:
            found += self._find(lambda t: t is not tensor and t.dtype == dtype and t.shape in ((), (1,)))
        if found and self.chance(0.6):
            return self.choose(*found)
        shape = list(tensor.shape)
        if self.chance():
            shape = [size if self.chance(0.7) else 1 for size in shape[self.integer(0, tensor.rank) :]]
        return self.weight(shape, dtype, runtime=0.35)

    def weight(
        self, shape: Sequence[int], dtype: DTypeLike, scale: float = 1, runtime: float = 0.12
    ) -> Tensor:
        """Random values: a constant, now and then one already in use, or with `runtime` odds an input."""
        found = self._find(lambda t: t.origin == "constant" and t.dtype == dtype and t.shape == tuple(shape))
        if found and self.chance():
            return self.choose(*found)
        if self.chance(runtime):
            return self.input(shape, dtype)
        return self.constant(self._draw(shape, dtype, (-9, 9), scale))

    def input(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        bounds: tuple[int, int] | None = None,
        *,
        batched: bool = False,
    ) -> Tensor:
        if np.dtype(dtype).kind in "iu":
            bounds = _within_type(bounds or self.choose(*_INTEGER_BOUNDS), dtype)
        if batched:
            axis = self.integer(min(2, len(shape) - 1), len(shape) - 1) if self.inner_sizes else 0
            size, other = self.inner_sizes or (BATCH, OTHER_BATCH)
            rebatched = self._draw([*shape[:axis], other, *shape[axis + 1 :]], dtype, bounds)
            array = rebatched.take(range(size), axis)
        else:
            array = rebatched = self._draw(shape, dtype, bounds)
        return self._register("input", array, (array, array), rebatched, bounds)

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        array = np.asarray(values, dtype)
        return self._register("constant", array, (array, array), array)

    def add(self, operator: str, *inputs: Tensor | None, **parameters: Any) -> Tensor:
        return self.add_many(operator, 1, *inputs, **parameters)[0]

    def add_many(self, operator: str, count: int, *inputs: Tensor | None, **parameters: Any) -> list[Tensor]:
        """Add a node. Each parameter becomes an attribute or an operand, as the opset has it."""
        node = self._make_node(operator, count, inputs, parameters)
        alone = Case(self.opset, [node], self.tensors)
        arrays, ups, downs, rebatched = _run(alone)
        masked = any(not np.isfinite(t.array).all() for t in inputs if t is not None and t.dtype.kind == "f")
        results = []
        for index, array in enumerate(arrays):
            if not 0 < array.size <= MOST_ELEMENTS or array.ndim > HIGHEST_RANK:
                raise Rejected
            nudged = ups[index], downs[index]
            if rounds(operator, array):
                nudged = nudge(self.random, *nudged)
            if array.ndim != rebatched[index].ndim or not is_tame(array, nudged, is_masked=masked):
                raise Rejected
            results.append(self._register("node", array, nudged, rebatched[index]))
        try:
            onnx.checker.check_model(alone.proto(), full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            raise Rejected from None
        self.nodes.append(node)
        return results

    def _make_node(
        self, operator: str, count: int, inputs: Sequence[Tensor | None], parameters: dict[str, Any]
    ) -> onnx.NodeProto:
        """An operator of another domain is written with it, and takes only attributes as parameters."""
        domain, _, operator = operator.rpartition(".")
        if not (domain or onnx.defs.has(operator, self.opset)):
            raise Rejected
        schema = None if domain else onnx.defs.get_schema(operator, self.opset)
        positions = {formal.name: index for index, formal in enumerate(schema.inputs if schema else ())}
        operands, attributes = dict(enumerate(inputs)), {}
        for name, value in parameters.items():
            if value is None:
                continue
            if schema is None or name in schema.attributes:
                attributes[name] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            elif name in positions:
                operands[positions[name]] = self.constant(value)
            elif value != 0:  # Zero is what an attribute meant before it was introduced.
                raise Rejected
        names = {index: tensor.name for index, tensor in operands.items() if tensor is not None}
        outputs = [f"v{len(self.tensors) + index}" for index in range(count)]
        input_names = [names.get(index, "") for index in range(max(names) + 1)]
        return onnx.helper.make_node(operator, input_names, outputs, domain=domain, **attributes)

    def _find(self, suits: Callable[[Tensor], bool]) -> list[Tensor]:
        # Infinities and NaN are for the recipe that made them: most operators would spread them.
        return [
            t
            for t in self.tensors.values()
            if t.origin != "hidden" and suits(t) and np.isfinite(t.array).all()
        ]

    def _draw(
        self, shape: Sequence[int], dtype: DTypeLike, bounds: tuple[int, int] | None, scale: float = 1
    ) -> np.ndarray:
        if np.prod(shape) > MOST_ELEMENTS:
            raise Rejected
        if bounds and np.dtype(dtype).kind in "iu":
            return np.asarray(self.random.integers(*_within_type(bounds, dtype), shape, endpoint=True), dtype)
        values = self.random.normal(0, scale, shape)
        return np.asarray(values > 0 if np.dtype(dtype).kind == "b" else values, dtype)

    def _register(
        self,
        origin: Literal["input", "constant", "node"],
        array: np.ndarray,
        nudged: tuple[np.ndarray, np.ndarray],
        rebatched: np.ndarray,
        bounds: tuple[int, int] | None = None,
    ) -> Tensor:
        name = {"input": "x", "constant": "c", "node": "v"}[origin] + str(len(self.tensors))
        self.tensors[name] = Tensor(name, origin, array, nudged, rebatched, bounds)
        return self.tensors[name]


def _within_type(bounds: tuple[int, int], dtype: Any) -> tuple[int, int]:
    return max(bounds[0], np.iinfo(dtype).min), min(bounds[1], np.iinfo(dtype).max)


def _run(case: Case) -> list[list[np.ndarray]]:
    """One node's outputs: as they are, nudged up, nudged down, and at the other batch size."""
    variants = {tensor.name: (tensor.array, *tensor.nudged, tensor.rebatched) for tensor in case.inputs}
    try:
        run = node_runner(case, case.nodes[0])
        return [run({name: each[i] for name, each in variants.items()}) for i in range(4)]
    except NotRunnable:
        raise Rejected from None
