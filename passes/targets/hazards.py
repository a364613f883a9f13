"""The faults between nodes that a target can name. `passes.workarounds` has the code for each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from passes.records import Key
from passes.targets.words import Editions, Prose
from passes.typed_values import integer_from


@dataclass(frozen=True, kw_only=True)
class HazardSettings:
    reason: Annotated[Prose, Key("What goes wrong, as the user will read it", "the hazard's name")] = ""
    editions: Editions = ()


@dataclass(frozen=True, kw_only=True)
class Views(HazardSettings):
    views: Annotated[Sequence[str], Key("Operators that only relabel a tensor")] = ()


@dataclass(frozen=True, kw_only=True)
class StaleLayouts(Views):
    readers: Annotated[Sequence[str], Key("Operators that misread one")] = ()
    readers_of_equal_shapes: Annotated[Sequence[str], Key("Those that do unless they broadcast")] = ()


@dataclass(frozen=True, kw_only=True)
class FusedActivations(HazardSettings):
    activations: Annotated[Sequence[str], Key("Operators that are fused into a Conv")] = ()


@dataclass(frozen=True, kw_only=True)
class StackedActivations(FusedActivations):
    wrong_when_fused: Annotated[Sequence[str], Key("Those of them that are kept out of any Conv")] = ()


@dataclass(frozen=True, kw_only=True)
class FalseFusions(HazardSettings):
    pairs: Annotated[
        Mapping[str, Sequence[str]],
        Key("For each operator, the readers that get an Identity in between", "none"),
    ] = field(default_factory=dict)
    broadcasting_pairs: Annotated[
        Mapping[str, Sequence[str]],
        Key("Those that get one only if they may broadcast its result, or that is an output", "none"),
    ] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LongNames(HazardSettings):
    max_bytes: Annotated[int, integer_from(1), Key("The longest name")] = 255


@dataclass(frozen=True, kw_only=True)
class NarrowLayers(HazardSettings):
    width: Annotated[int, Key("The fewest units that build quickly")] = 8


@dataclass(frozen=True, kw_only=True)
class MisreadDefaults(HazardSettings):
    written: Annotated[
        Mapping[str, Sequence[str]], Key("For each operator, the attributes that must be present", "none")
    ] = field(default_factory=dict)
    left_out: Annotated[
        Mapping[str, Sequence[str]], Key("Those that must be absent when they have their default", "none")
    ] = field(default_factory=dict)


HAZARDS: dict[str, tuple[type[HazardSettings], str]] = {
    "freed-constants": (Views, "Frees a constant after the first run, if a view of it was taken"),
    "stale-layouts": (StaleLayouts, "Reads a reshaped tensor in its old layout"),
    "fused-activations": (FusedActivations, "Shares a shader between Convs that have different activations"),
    "shared-kernels": (HazardSettings, "Repacks a Conv's weight, which other readers then misread"),
    "inputs-beside-sizes": (
        HazardSettings,
        "Moves a node to the CPU if it reads only sizes, small constants and inputs of the model",
    ),
    "pushed-transposes": (
        HazardSettings,
        "Runs layers channels last, and pushes the Transpose back on to booleans, bytes or int64",
    ),
    "stacked-activations": (StackedActivations, "Drops the first of two activations that follow a Conv"),
    "viewed-sizes": (HazardSettings, "Frees the result of a Shape while a view of it is still to be read"),
    "stale-outputs": (
        Views,
        "Leaves an output that is a view or a constant as it was, when it replays a captured run",
    ),
    "empty-reductions": (HazardSettings, "Leaves a sum or product over an empty axis unwritten"),
    "empty-outputs": (HazardSettings, "Cannot load a model that only gives out an empty constant"),
    "inclusive-overlap": (HazardSettings, "Suppresses a box whose overlap equals the threshold"),
    "size-formulas": (
        HazardSettings,
        "Keeps shapes as formulas, matches only those spelled alike, and cannot index an inner axis by a sum",
    ),
    "colliding-constants": (HazardSettings, "Merges small constants that have one hash modulo 2^31 - 1"),
    "false-fusions": (FalseFusions, "Fuses two neighbours into something that they are not"),
    "fused-unpacking": (HazardSettings, "Loses digits or scales where it unpacks a weight inside its reader"),
    "shared-constants": (HazardSettings, "Fails on a constant with several readers, so each gets a copy"),
    "unnamed-axes": (HazardSettings, "Takes all unnamed axes to be equal, and reads names as arithmetic"),
    "unread-inputs": (HazardSettings, "Fails on an input that nothing reads, so that leaves the interface"),
    "long-names": (LongNames, "Refuses a long name. An input with one is refused, and the rest is renamed"),
    "misread-defaults": (MisreadDefaults, "Has another default for an attribute, or misreads the right one"),
    "sliced-states": (
        HazardSettings,
        "Crashes on stacked recurrent layers with states cut from an inner axis",
    ),
    "widened-steps": (
        HazardSettings,
        "Fails on a recurrent layer whose data was just cast from half precision",
    ),
    "scaled-convolutions": (
        HazardSettings,
        "Fails on a convolution without a bias that is scaled and then cast",
    ),
    "narrow-layers": (NarrowLayers, "Takes minutes to build a recurrent layer with few units"),
    "split-factors": (
        HazardSettings,
        "Crashes on products with a Split's parts, if a size depends on the data",
    ),
}
"""Each with its settings, and what the consumer does."""
