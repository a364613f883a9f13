"""A description as it is written: keys that are laid over a parent, and editions that are laid over those."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from passes.errors import UsageError
from passes.records import Key, fields_of, record
from passes.suggestions import choices, fold
from passes.targets.target import Target
from passes.targets.words import EditionNames
from passes.typed_values import NULL, TEXT, either, mapping_of

Layer = Mapping[str, Any]
"""The keys that one description or edition writes, by their fields in `Target`."""

SCHEMA_PLACE = "#/definitions/target"

_LAYER_KEYS = {name: each for name, each in fields_of(Target).items() if each.key.description}
_EDITION = either(
    dataclasses.replace(record(_LAYER_KEYS), schema={"$ref": SCHEMA_PLACE}), TEXT, NULL.then(lambda _: {})
)


@dataclass(frozen=True)
class Description:
    extends: Annotated[
        str | None,
        Key("The target to [start from](#extending-a-target): a name, or a path from this file", "none"),
    ] = None
    editions: Annotated[
        Mapping[str, Layer | str],
        mapping_of(_EDITION),
        Key(
            "Each [edition](#editions), with the keys that it changes, or the path of its own description",
            "none",
        ),
    ] = field(default_factory=dict)
    default_editions: Annotated[EditionNames, Key("Those that a result suits if none is chosen", "all")] = ()
    layer: Layer = field(default_factory=dict)

    @classmethod
    def read(cls, data: Any) -> Description:
        """Raises Mistake."""
        layer = DESCRIPTION.read(data, "a target")
        return cls(**{name: layer.pop(name) for name in _OWN_KEYS if name in layer}, layer=layer)

    def over(self, parent: Target, edition: str | None, read: Callable[[str], Target]) -> Target:
        """`read` gives the target of an edition that has a description of its own."""
        target = laid_over(parent, self.layer)
        if edition is None:
            return _for_editions(target, self.default_editions or self.editions)
        written, edition = (
            edition,
            next((name for name in self.editions if fold(name) == fold(edition)), None),
        )
        if edition is None:
            raise UsageError(f"{target.name} has no edition {written!r}.{choices(self.editions)}")
        layer = self.editions[edition]
        chosen = read(layer) if isinstance(layer, str) else laid_over(target, layer)
        name = layer.get("name") if isinstance(layer, Mapping) else None
        return _for_editions(dataclasses.replace(chosen, name=name or f"{target.name}@{edition}"), [edition])


_OWN_KEYS = {name: each for name, each in fields_of(Description).items() if each.key.description}
KEYS = _LAYER_KEYS | _OWN_KEYS
DESCRIPTION = record(KEYS)


def laid_over(parent: Target, layer: Layer) -> Target:
    """A key replaces the parent's, a mapping does so entry by entry, and faults are added."""
    changes = {**layer, "faults": (*parent.faults, *layer.get("faults", ()))}
    for name, value in layer.items():
        if isinstance(value, Mapping):
            entries = {**getattr(parent, name), **value}
            changes[name] = {key: entry for key, entry in entries.items() if entry is not False}
    return dataclasses.replace(parent, **changes)


def _for_editions(target: Target, editions: Collection[str]) -> Target:
    """With what any of the editions suffers from, and no more mention of them."""

    def had(items: Collection[Any]) -> tuple[Any, ...]:
        return tuple(
            dataclasses.replace(item, editions=()) if item.editions else item
            for item in items
            if not item.editions or any(name in editions for name in item.editions)
        )

    operators = dict(target.operators)
    for name, support in operators.items():
        if any(fault.editions for fault in support.faults):
            operators[name] = dataclasses.replace(support, faults=had(support.faults))
    hazards = {name: kept for name, settings in target.hazards.items() for kept in had([settings])}
    return dataclasses.replace(target, operators=operators, faults=had(target.faults), hazards=hazards)
