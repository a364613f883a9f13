"""The description of one operator of another domain."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx
from onnx.defs import OpSchema

from ir_tools.dtypes import TYPES_BY_NAME

TYPE_ATTRIBUTES = ("dtype", "output_datatype", "output_dtype")
"""They give the element type of the first output, where no input does."""

_OPERAND = re.compile(r"(\w+)([?*]?): *(\w+)")
_OPTIONS = {
    "": OpSchema.FormalParameterOption.Single,
    "?": OpSchema.FormalParameterOption.Optional,
    "*": OpSchema.FormalParameterOption.Variadic,
}
_ATTRIBUTE_TYPES = {
    int: OpSchema.AttrType.INT,
    float: OpSchema.AttrType.FLOAT,
    str: OpSchema.AttrType.STRING,
    list[int]: OpSchema.AttrType.INTS,
    list[float]: OpSchema.AttrType.FLOATS,
    list[str]: OpSchema.AttrType.STRINGS,
}


@dataclass(frozen=True, eq=False)
class Signature:
    """An operator of another domain: its operands, and what follows from them. docs/plugins.md has more."""

    name: str
    """With its domain, as in `com.acme.Scale`."""
    operands: str
    """As in `x: T, bias?: T, shape: int64 -> y: T`. `?` marks an optional one, and `*` any number."""
    types: Mapping[str, str] = field(default_factory=dict)
    """The element types of each variable, as in `{"T": "float32 float16"}`."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """For each, its default, or else its type."""
    shapes: Callable[..., Sequence[Sequence[Any] | None]] | None = None
    """Takes each input's sizes and, by keyword, the attributes. Gives the sizes of the first outputs."""
    ranges: Callable[..., Sequence[tuple[float, float] | None]] | None = None
    """The same for the lowest and the highest value."""
    fallback_types: Mapping[str, str] = field(default_factory=dict)
    """For a variable that only absent inputs have, the variable whose type it takes."""

    def to_onnx(self) -> OpSchema:
        """Raises ValueError if the signature is not well formed."""
        domain, _, op_type = self.name.rpartition(".")
        inputs, _, outputs = self.operands.partition("->")
        if not outputs.strip():
            raise ValueError(f"the signature of {self.name} has no output after ->")
        return OpSchema(
            op_type,
            domain,
            1,
            inputs=self._formals(inputs),
            outputs=self._formals(outputs),
            type_constraints=[(name, [*map(self._tensor, t.split())], "") for name, t in self.types.items()],
            attributes=[_attribute(name, default) for name, default in self.attributes.items()],
        )

    def _formals(self, text: str) -> list[OpSchema.FormalParameter]:
        formals = []
        for part in filter(None, map(str.strip, text.split(","))):
            if (match := _OPERAND.fullmatch(part)) is None:
                raise ValueError(f"the signature of {self.name} has {part!r}, which is not `name: type`")
            name, mark, type_ = match.groups()
            type_ = type_ if type_ in self.types else self._tensor(type_)
            formals.append(
                OpSchema.FormalParameter(name, type_, param_option=_OPTIONS[mark], is_homogeneous=mark != "*")
            )
        return formals

    def _tensor(self, name: str) -> str:
        if name not in TYPES_BY_NAME:
            raise ValueError(f"the signature of {self.name} has the unknown type {name!r}")
        return f"tensor({TYPES_BY_NAME[name].name.lower()})"


def _attribute(name: str, default: Any) -> OpSchema.Attribute:
    if isinstance(default, list) or default not in _ATTRIBUTE_TYPES:
        return OpSchema.Attribute(name, onnx.helper.make_attribute(name, default))
    return OpSchema.Attribute(name, _ATTRIBUTE_TYPES[default], required=False)


def like_first_input(first: Any, *_: Any, **__: Any) -> list[Any]:
    return [first]
