"""Reads a target description, from its own file or from inside a pipeline's."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from passes.named_files import BUILT_IN, SHIPPED, YAML_SUFFIXES, FileEntry, by_name, check_extends, find_file
from passes.plugins import installed_plugins
from passes.suggestions import fold
from passes.targets.descriptions import Description
from passes.targets.mistakes import check_description
from passes.targets.target import Support, Target, Types
from passes.typed_values import Keys
from passes.yaml_files import Document, read_yaml

Known = Mapping[str, FileEntry]


def load_target(reference: str | os.PathLike[str]) -> Target:
    """The target that is shipped or installed under a name, or described in a YAML file."""
    known = {
        Path(path).stem: FileEntry(Path(path).stem, Path(path), package)
        for package, plugin in installed_plugins()
        for path in plugin.targets
    }
    return read_target(reference, known | by_name(SHIPPED.glob("targets/*.yaml"), BUILT_IN))


def fallback_target(beside: Target) -> Target:
    """ONNX Runtime's CPU kernels, as far as the build that runs beside the target has them."""
    return _cpu_kernels(beside.cpu_lacks_types, tuple(beside.cpu_lacks_domains))


@functools.cache
def _cpu_kernels(without_types: Types, without_domains: tuple[str, ...]) -> Target:
    def reduced(support: Support) -> Support:
        by_variable = {name: types - without_types for name, types in support.types_by_variable.items()}
        return dataclasses.replace(support, declared_types=by_variable or support.types - without_types)

    full = read_target("onnxruntime", by_name([Path(__file__).with_name("onnxruntime.yaml")], BUILT_IN))
    kept = {
        name: reduced(support)
        for name, support in full.operators.items()
        if name.rpartition(".")[0] not in without_domains
    }
    return dataclasses.replace(full, declared_types=full.types - without_types, operators=kept)


def read_target(
    reference: str | os.PathLike[str], known: Known, folder: Path = Path(), children: Sequence[Path] = ()
) -> Target:
    """`reference` is a name or a path, and may end in `@EDITION`. `children` are the files that extend it."""
    reference, edition = _split_edition(reference, folder, known)
    entry = find_file(reference, folder, known, "target")
    check_extends(children, entry.path)
    is_shipped = entry.origin == BUILT_IN or entry.path.is_relative_to(SHIPPED / "targets")
    document = read_yaml(entry.path, is_shipped=is_shipped)
    # The tests check the shipped targets. They may name operators that the installed onnx has yet to learn.
    keys, data = _description_in(document)
    description, parent = _read(document, keys, data, known, children, is_shipped)
    target = description.over(
        parent, edition, lambda path: read_target(path, known, entry.path.parent, [*children, entry.path])
    )
    return dataclasses.replace(target, files=(entry.path.absolute(), *target.files))


def read_target_key(pipeline: Document, known: Known) -> Target | None:
    """The target that a pipeline's `target` key names or describes."""
    value = pipeline.data["target"]
    if value is None:
        return None
    if isinstance(value, str):
        with pipeline.at("target"):
            return read_target(value, known, pipeline.path.parent)
    description, parent = _read(pipeline, ("target",), value, known)
    return description.over(parent, None, lambda path: read_target(path, known, pipeline.path.parent))


def _description_in(document: Document) -> tuple[Keys, Any]:
    """A pipeline's file stands for the target that it describes."""
    for key, value in document.data.items() if isinstance(document.data, dict) else ():
        if fold(key) == "target" and isinstance(value, dict):
            return (key,), value
    return (), document.data


def _split_edition(
    reference: str | os.PathLike[str], folder: Path, known: Known
) -> tuple[str | os.PathLike[str], str | None]:
    """A path may hold an @ of its own."""
    path = folder / reference
    is_whole = reference in known or path.suffix.lower() in YAML_SUFFIXES or os.path.isfile(path)
    if is_whole or "@" not in path.name:
        return reference, None
    name, _, edition = os.fspath(reference).rpartition("@")
    return name, edition


def _read(
    document: Document,
    keys: Keys,
    data: Any,
    known: Known,
    children: Sequence[Path] = (),
    is_shipped: bool = False,
) -> tuple[Description, Target]:
    """The description, and the target that it is laid over."""
    with document.at(*keys):
        description, parent = Description.read(data), Target()
        if description.extends is not None:
            with document.at(*keys, "extends"):
                parent = read_target(
                    description.extends, known, document.path.parent, [*children, document.path]
                )
        if not is_shipped:
            check_description(description, parent)
    return description, parent
