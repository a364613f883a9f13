"""Holds a description to what its words refer to: operators, their operands, editions and remedies."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence

from ir_tools.schemas import Schema, find_schema, standard_operators
from passes.errors import UsageError
from passes.remedy import STATED_BY_TARGETS
from passes.suggestions import suggestion, unknown_name
from passes.targets.condition_types import check_condition
from passes.targets.descriptions import Description, Layer, laid_over
from passes.targets.target import Fault, Support, Target
from passes.typed_values import Keys, Mistake


def check_description(description: Description, parent: Target) -> None:
    """Raises Mistake for the first, be it in an edition that is not asked for."""
    whole = laid_over(parent, description.layer)
    if not whole.operators:
        raise Mistake("a target needs `operators`, or `extends` to inherit them", ("operators",))
    editions = description.editions
    _require_known(description.default_editions, editions, "edition", ("default_editions",))
    _LayerCheck(whole, editions).run(description.layer, ())
    for name, layer in editions.items():
        if not isinstance(layer, str):
            _LayerCheck(laid_over(whole, layer), editions).run(layer, ("editions", name))


def _require_known(names: Sequence[str], known: Collection[str], kind: str, keys: Keys) -> None:
    for name in names:
        if name not in known:
            raise Mistake(str(unknown_name(name, known, kind)), (*keys, name))


def _schema_of(name: str) -> Schema | None:
    domain, _, op_type = name.rpartition(".")
    return find_schema(op_type, domain=domain)


@dataclasses.dataclass(frozen=True)
class _LayerCheck:
    target: Target
    """With the layer in it."""
    editions: Collection[str]

    def run(self, layer: Layer, keys: Keys) -> None:
        for name, support in layer.get("operators", {}).items():
            if "." not in name and name not in standard_operators():
                cause = f"ONNX has no operator {name!r}.{suggestion(name, standard_operators())}"
                raise Mistake(cause, (*keys, "operators", name))
            if support:
                self._support(name, support, (*keys, "operators", name))
        self._faults(layer.get("faults", ()), None, (*keys, "faults"))
        for name, settings in layer.get("hazards", {}).items():
            for key, value in vars(settings).items() if settings else ():
                self._setting(key, value, (*keys, "hazards", name, key))

    def _setting(self, key: str, value: object, keys: Keys) -> None:
        """A list names editions or operators, and a mapping the attributes of operators."""
        if isinstance(value, tuple) and key == "editions":
            _require_known(value, self.editions, "edition", keys)
        elif isinstance(value, tuple):
            operators = {*standard_operators(), *(name.rpartition(".")[2] for name in self.target.operators)}
            _require_known(value, operators, "operator", keys)
        elif isinstance(value, dict) and key.endswith("pairs"):
            self._setting(key, (*value, *(reader for readers in value.values() for reader in readers)), keys)
        elif isinstance(value, dict):
            _require_known(list(value), self.target.operators, "operator of this target:", keys)
            for name, attributes in value.items():
                defaults = schema.defaults if (schema := _schema_of(name)) else ()
                _require_known(attributes, defaults, f"attribute of {name} with a default:", (*keys, name))

    def _support(self, name: str, support: Support, keys: Keys) -> None:
        schema = _schema_of(name)
        if schema is not None:
            inputs = [formal.name for formal in schema.inputs]
            _require_known(support.constant, inputs, f"input of {name}:", (*keys, "constant"))
            variables = dict.fromkeys(formal.variable for formal in (*schema.inputs, *schema.outputs))
            kind = f"type variable of {name}:"
            _require_known(list(support.types_by_variable), variables, kind, (*keys, "types"))
        self._faults(support.faults, schema, (*keys, "faults"), any_name=schema is None)

    def _faults(
        self, faults: Sequence[Fault], schema: Schema | None, keys: Keys, any_name: bool = False
    ) -> None:
        for index, fault in enumerate(faults):
            _require_known(fault.editions, self.editions, "edition", (*keys, index, "editions"))
            is_like_code = (
                "-" in fault.remedy and " " not in fault.remedy and fault.remedy not in STATED_BY_TARGETS
            )
            if is_like_code and (nearest := suggestion(fault.remedy, STATED_BY_TARGETS)):
                raise Mistake(f"unknown remedy {fault.remedy!r}.{nearest}", (*keys, index, "remedy"))
            try:
                if fault.when is not None:
                    check_condition(fault.when, schema, self.target.limits, any_name=any_name)
            except UsageError as error:
                raise Mistake(str(error), (*keys, index, "when")) from None
