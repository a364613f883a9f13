"""`probe`: describes a runtime, as a pipeline file."""

from __future__ import annotations

import argparse
import importlib.util
import os
import warnings

from passes.api import load_pipeline
from passes.cli.common import read_source
from passes.cli.terminal import say
from passes.consumers.catalog import install_hint, require
from passes.errors import UsageError
from passes.named_files import YAML_SUFFIXES
from passes.report import survey
from passes.targets.files import load_target

_BUILDING_BLOCKS = """Abs Add And Cast Clip Concat Div Equal Exp Expand Floor Gather Greater Identity Less
    Log MatMul Max Min Mul Neg Not Or Pad ReduceMax ReduceMean ReduceSum Relu Reshape Shape Sigmoid Slice
    Sqrt Squeeze Sub Transpose Unsqueeze Where"""
"""What most lowerings are written in."""


def execute(arguments: argparse.Namespace) -> int:
    output = arguments.output
    if output.suffix.lower() not in YAML_SUFFIXES:
        raise UsageError(f"the output is a pipeline file, so {output.name!r} must end in .yaml")
    if not output.parent.is_dir():
        raise UsageError(f"cannot write {output}: there is no such folder")
    if not importlib.util.find_spec("onnxruntime"):
        raise UsageError(f"probe compares with ONNX Runtime: {install_hint('verify', 'onnxruntime')}")
    require(arguments.consumer)
    from ir_tools.schemas import standard_operators
    from passes.probing.probe import Plan, Probe

    operators = {name.strip() for names in arguments.operators for name in names.split(",") if name.strip()}
    for path in arguments.models:
        used = {node.op_type for node in survey.all_nodes(read_source(path).model)}
        operators |= used & standard_operators() | set(_BUILDING_BLOCKS.split())
    given = {name: getattr(arguments, name) for name in ("opset", "seed", "seconds", "rounds", "graphs")}
    plan = Plan(
        consumer=arguments.consumer,
        output=output,
        operators=operators,
        against=load_target(arguments.against) if arguments.against else None,
        jobs=arguments.jobs or min(os.cpu_count() or 1, 8),
        **{name: value for name, value in given.items() if value is not None},
    )
    with warnings.catch_warnings(action="ignore"):  # Extreme values overflow on purpose.
        lines = Probe(plan, load_pipeline).run()
    say([*lines, f"wrote {output}", *[f"wrote {plan.examples}"] * plan.examples.is_dir()])
    return 0
