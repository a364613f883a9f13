"""A consumer, described as data.

The hints are the file format: reading, the JSON Schema and the tables of docs/targets.md follow from them.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import onnx_ir as ir

from ir_tools.dtypes import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    TYPES_BY_NAME,
    first_ir_version,
)
from ir_tools.schemas import HIGHEST_OPSET
from passes.records import Field, Key, record, record_of
from passes.targets.conditions import Condition
from passes.targets.hazards import HAZARDS, HazardSettings
from passes.targets.words import Editions, Prose, Types, versions_from
from passes.typed_values import (
    INTEGER,
    NULL,
    TEXT,
    ValueType,
    either,
    integer_from,
    list_of,
    mapping_of,
    one_of,
)

OLDEST_OPSET = 11
IN_A_BROWSER = {"webgl": "webgl", "webgpu": "webgpu", "webgpu-capture": "webgpu"}
"""The consumers that are, with the execution provider of each."""


@dataclass(frozen=True)
class Fault:
    reason: Annotated[Prose, Key("What goes wrong, as the user will read it")]
    when: Annotated[
        Condition | None, TEXT.then(Condition), Key("A [condition](#conditions) on the node", "always")
    ] = None
    remedy: Annotated[Prose, Key("What the user can do, in words or as [a code](#remedies)", "none")] = ""
    editions: Editions = ()


Faults = Annotated[Sequence[Fault], list_of(record_of(Fault))]


@dataclass(frozen=True)
class Support:
    """How far the consumer runs one operator."""

    declared_types: Annotated[
        Types | Mapping[str, Types],
        Key("One list for every operand, or a list for each type variable", "the target's", name="types"),
    ] = frozenset()
    constant: Annotated[Sequence[str], Key("Inputs that must be initializers", "none")] = ()
    opsets: Annotated[
        range | None,
        versions_from(1),
        Key("The versions of its domain in which the consumer runs it", "all", name="opset"),
    ] = None
    faults: Annotated[Faults, Key("Cases that the consumer refuses or gets wrong", "none")] = ()

    @property
    def types(self) -> Types:
        return frozenset() if isinstance(self.declared_types, Mapping) else self.declared_types

    @property
    def types_by_variable(self) -> Mapping[str, Types]:
        return self.declared_types if isinstance(self.declared_types, Mapping) else {}


def _entry(cls: type[Any], kind: str = "key") -> ValueType:
    """Its details, nothing for the usual ones, or false to drop an inherited entry."""
    return either(record_of(cls, kind), NULL.then(lambda _: cls()), one_of(False))


_OPERATORS = either(
    list_of(TEXT).then(lambda names: dict.fromkeys(names, Support())), mapping_of(_entry(Support))
)
_HAZARD_ENTRIES = {cls: _entry(cls, "setting") for cls in {cls for cls, _ in HAZARDS.values()}}
_HAZARDS = record(
    {
        name: Field(name, None, _HAZARD_ENTRIES[cls], Key(text, "off"))
        for name, (cls, text) in HAZARDS.items()
    },
    "hazard",
)
_KNOWN_OPSETS = versions_from(OLDEST_OPSET).then(
    lambda span: range(min(span[0], HIGHEST_OPSET), min(span[-1], HIGHEST_OPSET) + 1)
)


@dataclass(frozen=True, kw_only=True)
class Target:
    name: Annotated[Prose, Key("Shown in messages")] = "custom"
    description: Annotated[Prose, Key("Shown by `list`", "none")] = ""
    opsets: Annotated[
        range,
        _KNOWN_OPSETS,
        Key(
            "One version, or `[lowest, highest]`. The model keeps its own where that is in range and enough",
            f"{OLDEST_OPSET} to the newest",
            name="opset",
        ),
    ] = range(OLDEST_OPSET, HIGHEST_OPSET + 1)
    max_ir_version: Annotated[
        int | None, integer_from(4), Key("The highest IR version that the consumer loads", "any")
    ] = None
    declared_types: Annotated[
        Types, Key("Element types of the operators that list none", "all of that IR version", name="types")
    ] = frozenset()
    declared_interface_types: Annotated[
        Types, Key("Element types of inputs and outputs", "all that the target names", name="interface_types")
    ] = frozenset()
    declared_constant_types: Annotated[
        Types, Key("Element types of initializers", "all that the target names", name="constant_types")
    ] = frozenset()
    static_shapes: Annotated[bool, Key("Whether every size must be known")] = False
    on_cpu: Annotated[
        Literal["constants", "sizes"] | None,
        Key(
            "For a provider of ONNX Runtime, what is [left to the CPU](#what-the-cpu-may-do): nodes on "
            "`constants`, or arithmetic on `sizes` too",
            "nothing",
        ),
    ] = None
    cpu_lacks_types: Annotated[
        Types, Key("Element types that are left out of the CPU kernels which come with the provider", "none")
    ] = frozenset()
    cpu_lacks_domains: Annotated[Sequence[str], Key("The same for domains of operators", "none")] = ()
    stops_at_empty: Annotated[
        bool,
        Key("Whether an empty tensor may end a run with an error. The summary then names that assumption"),
    ] = False
    lenient_indices: Annotated[
        bool,
        Key(
            "Whether an index out of range reads some value and never fails. If not, indices are clamped in "
            "code that the original may have skipped"
        ),
    ] = False
    single_file: Annotated[
        bool, Key("Whether the consumer reads no external data. A result over 2 GB is then refused")
    ] = False
    max_file_bytes: Annotated[
        int | None,
        integer_from(1),
        Key("The largest file that it loads. A larger result has its weights in files of that size", "any"),
    ] = None
    published: Annotated[
        bool,
        Key("Whether models go out to the public, and so lose their [stack traces](cli.md#what-is-kept)"),
    ] = False
    declared_web_provider: Annotated[
        str | None,
        Key(
            "The execution provider of onnxruntime-web that this is. A [partition](partitioning.md) then "
            "runs the rest on WebAssembly, and comes with a JavaScript module",
            "the `consumer`, if that runs in a browser",
            name="web_provider",
        ),
    ] = None
    operators: Annotated[
        Mapping[str, Support],
        _OPERATORS,
        Key("A list of names, or a mapping from name to [details](#operators)", "required, or inherited"),
    ] = field(default_factory=dict)
    faults: Annotated[Faults, Key("[Faults](#faults) of every operator", "none")] = ()
    hazards: Annotated[
        Mapping[str, HazardSettings], _HAZARDS, Key("[Faults between nodes](#hazards), by name", "none")
    ] = field(default_factory=dict)
    limits: Annotated[
        Mapping[str, int],
        mapping_of(INTEGER),
        Key("Numbers that conditions read, and that `--set legalize.NAME=N` changes", "none"),
    ] = field(default_factory=dict)
    consumer: Annotated[
        Literal["cpu", "webgpu", "webgpu-capture", "webgl", "tvm", "tensorrt", "iree", "opencv", "openvino"]
        | None,
        Key("The [runner](verification.md) behind `--verify target`, by its name", "none"),
    ] = None
    files: tuple[Path, ...] = ()
    """What the description was read from, unless it stands inside a pipeline's file. It is no key."""

    @property
    def web_provider(self) -> str | None:
        return self.declared_web_provider or IN_A_BROWSER.get(self.consumer or "")

    def has(self, operator: str) -> bool:
        """Whether it runs some form of the operator."""
        support = self.operators.get(operator)
        return support is not None and all(fault.when is not None for fault in support.faults)

    @functools.cached_property
    def types(self) -> Types:
        newest = self.max_ir_version
        loaded = (t for t in TYPES_BY_NAME.values() if newest is None or first_ir_version(t) <= newest)
        return self.declared_types or frozenset(loaded)

    @functools.cached_property
    def named_types(self) -> Types:
        """Every type that the description mentions. Comparisons and logic bring bool with them."""
        named = set(self.types | self.declared_interface_types | self.declared_constant_types)
        for support in self.operators.values():
            named.update(support.types, *support.types_by_variable.values())
        if not self.operators.keys().isdisjoint(("Equal", "Less", "Greater", "Not", "And", "Or", "Where")):
            named.add(ir.DataType.BOOL)
        return frozenset(named)

    @property
    def interface_types(self) -> Types:
        return self.declared_interface_types or self.named_types

    @property
    def constant_types(self) -> Types:
        return self.declared_constant_types or self.named_types

    @property
    def counting_type(self) -> ir.DataType:
        """The signed type in which it has most of plain arithmetic."""
        found = filter(None, map(self.operators.get, ("Add", "Mul", "Less", "Greater")))
        offers = [each.types or each.types_by_variable.get("T") or self.types for each in found] or [
            self.types
        ]
        preferred = FLOAT32, INT32, FLOAT16, INT64, FLOAT64, BFLOAT16, INT16, INT8
        return max(preferred, key=lambda dtype: sum(dtype in offer for offer in offers))
