"""The passes by name. A built-in one is imported only when it is asked about."""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from passes.named_files import BUILT_IN
from passes.records import OTHERS, Field, fields_of, object_schema
from passes.typed_values import JsonSchema

BUILT_IN_CLASSES = {
    "canonicalize-batchnorm": "CanonicalizeBatchNormPass",
    "fix-cache": "FixCachePass",
    "fix-sizes": "FixSizesPass",
    "fold-constants": "FoldConstantsPass",
    "infer-types": "InferTypesPass",
    "legalize": "LegalizePass",
    "narrow-int64": "NarrowInt64Pass",
    "pad-outputs": "PadOutputsPass",
    "repair-types": "RepairTypesPass",
    "shorten-names": "ShortenNamesPass",
    "simplify": "SimplifyPass",
    "to-float16": "ToFloat16Pass",
}
"""Each is in the module of `passes.transforms` that has the pass's name."""


@dataclass(frozen=True)
class PassSpec:
    name: str
    origin: str
    load: Callable[[], type[Any]]

    @property
    def schema(self) -> JsonSchema:
        summary = " ".join((self.load().__doc__ or "").strip().split("\n\n")[0].split())
        options = {name: field.schema for name, field in self.options.items()}
        others = self.fields[OTHERS].schema if OTHERS in self.fields else False
        return object_schema(
            options, description=summary, type=["object", "null"], additionalProperties=others
        )

    @property
    def options(self) -> Mapping[str, Field]:
        return {name: field for name, field in self.fields.items() if name != OTHERS}

    @functools.cached_property
    def fields(self) -> Mapping[str, Field]:
        return fields_of(self.load())


def built_in_class(name: str) -> type[Any]:
    module = importlib.import_module(f"passes.transforms.{name.replace('-', '_')}")
    return getattr(module, BUILT_IN_CLASSES[name])


def built_in_passes() -> list[PassSpec]:
    return [PassSpec(name, BUILT_IN, functools.partial(built_in_class, name)) for name in BUILT_IN_CLASSES]


def describe_class(cls: type[Any], origin: str) -> PassSpec:
    return PassSpec(name_of_class(cls), origin, lambda: cls)


def name_of_class(cls: type[Any]) -> str:
    """Without a `name`, FuseGeluPass is `fuse-gelu`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__.removesuffix("Pass")).lower()
    return getattr(cls, "name", words)
