"""The commands and their flags."""

from __future__ import annotations

import argparse
import functools
import re
import sys
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any, NoReturn

from passes import __version__
from passes.errors import UsageError
from passes.suggestions import unknown_name
from passes.typed_values import parse_integer

VERIFY_MODES = ("cpu", "target")
UNSPECIFIED = ""

_EPILOG = """exit status:
  0  valid ONNX that the target runs with the same values
  1  the model cannot be made so, or verification failed
  2  bad usage, or a file that cannot be read or written"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="passes" if Path(sys.argv[0]).stem == "passes" else "python -m passes",
        description="Make an ONNX model run on the runtime it must be deployed to.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"passes {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_arguments in _COMMANDS:
        command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(parser=command)
        add_arguments(command)
    if not argv:
        parser.print_help(sys.stderr)
        raise SystemExit(2)
    if not argv[0].startswith("-") and argv[0] not in subparsers.choices:
        raise unknown_name(argv[0], subparsers.choices, "command")
    arguments, extra = parser.parse_known_args(argv)
    if extra and extra[0].startswith("--"):
        flags = re.findall(r"(?<![\w-])--[a-z-]+", arguments.parser.format_help())
        raise unknown_name(extra[0].partition("=")[0], dict.fromkeys(flags), "flag")
    if extra:
        arguments.parser.error(f"unexpected argument {extra[0]!r}")
    return arguments


def _run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help="an ONNX file (default: standard input)")
    _pipeline(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="default: MODEL.PIPELINE.onnx beside MODEL; - is standard output",
    )
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="FILE",
        help="put the weights in this file beside OUT, which results can share",
    )
    _declarations(parser)
    parser.add_argument(
        "--report",
        type=_report_path,
        action="append",
        default=[],
        metavar="FILE",
        help="a .json or .html report",
    )
    parser.add_argument(
        "--partition",
        action="store_true",
        help="split off what the target cannot run; OUT is then a folder of stages",
    )
    parser.add_argument("--dump-dir", type=Path, metavar="DIR", help="save the model after each pass")
    parser.add_argument(
        "--verify",
        nargs="?",
        const=UNSPECIFIED,
        metavar="cpu|target",
        help="compare with the original, on ONNX Runtime (cpu, the default) or on the real target",
    )
    _comparison(parser)


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help="an ONNX file (default: standard input)")
    _pipeline(parser)
    _declarations(parser)
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument(
        "--explain", metavar="NODE", help="show the rules tried on a node, and why each declined"
    )


def _verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("original", metavar="ORIGINAL")
    parser.add_argument("converted", metavar="CONVERTED")
    parser.add_argument(
        "-p",
        "--pipeline",
        metavar="NAME|FILE",
        help="run CONVERTED on this pipeline's target (default: on ONNX Runtime)",
    )
    _target(parser, "run CONVERTED on this target")
    _declarations(parser)
    _comparison(parser)


def _probe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--consumer",
        required=True,
        metavar="NAME|FILE.py:FUNCTION",
        help="the runtime; FUNCTION(path, feeds) returns a list of arrays",
    )
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="FILE.yaml", help="the pipeline to write"
    )
    parser.add_argument("--against", metavar="TARGET", help="show what changed from this description")
    parser.add_argument("--operators", action="append", default=[], metavar="A,B", help="probe only these")
    parser.add_argument(
        "--for", dest="models", action="append", default=[], metavar="MODEL", help="probe only what it needs"
    )
    for flag, least, summary in (
        ("--jobs", 1, "trials at a time (default: one for each core, up to 8)"),
        ("--seconds", 1, "the time limit of one trial (default: 30)"),
        ("--opset", 11, "describe this one (default: the one at which most works)"),
        ("--seed", 0, "the same seed gives the same file (default: 0)"),
        ("--rounds", 1, "the most rounds of testing the description (default: 8)"),
        ("--graphs", 0, "random graphs in each round (default: 60)"),
    ):
        parser.add_argument(flag, type=functools.partial(_from, least), metavar="N", help=summary)


def _from(least: int, text: str) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
    return int(text)


def _target(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument("--target", metavar="NAME[@EDITION]|FILE", help=summary)


def _pipeline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p",
        "--pipeline",
        required=True,
        metavar="NAME|FILE",
        help="a name that `list` shows, or a YAML file",
    )
    _target(parser, "in place of the pipeline's target, as in tvm@0.27")
    parser.add_argument(
        "--cache-length", type=int, metavar="N", help="give a decoder's key-value cache this fixed length"
    )
    parser.add_argument("--skip", action="append", default=[], metavar="PASS", help="leave a pass out")
    parser.add_argument(
        "--set", type=_setting, action="append", default=[], metavar="PASS.OPTION=VALUE", help="set an option"
    )
    group = parser.add_argument_group("ways past a refusal")
    group.add_argument(
        "--cut-at", action="append", metavar="VALUE", help="make these values the outputs, and drop the rest"
    )
    group.add_argument(
        "--input-value",
        dest="input_values",
        type=_input_value,
        action=_Collect,
        default={},
        metavar="NAME:VALUES",
        help="make an input this constant, as in size:480,640",
    )
    group.add_argument(
        "--pad-outputs",
        type=int,
        metavar="N",
        help="give outputs whose size depends on the data this size, and a count",
    )
    group.add_argument(
        "--keep", action="append", metavar="OP|NODE", help="leave these nodes as they are, on your word"
    )


def _declarations(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what you know about the inputs (each can be repeated)")
    for flag, convert, metavar, summary in (
        ("--input-shape", _input_shape, "NAME:SIZES", "fix an input's shape, as in image:1,3,224,224"),
        ("--dim", _dim, "AXIS=SIZE", "fix a named axis, as in batch=1, or bound it, as in batch=1..64"),
        (
            "--input-range",
            _input_range,
            "NAME:LOW,HIGH",
            "inclusive bounds of an input, as in ids:0,99 or speed:0.5,2",
        ),
    ):
        group.add_argument(flag, type=convert, action=_Collect, default={}, metavar=metavar, help=summary)


def _comparison(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--consumer",
        metavar="NAME|FILE.py:FUNCTION",
        help="verify on this, in place of the target's; FUNCTION(path, feeds) returns a list of arrays",
    )
    parser.add_argument(
        "--inputs", type=Path, metavar="FILE.npz", help="verify, and measure half precision, on these"
    )
    parser.add_argument(
        "--tolerance", type=_tolerance, metavar="X", help="the difference that verifying allows"
    )


class _Collect(argparse.Action):
    """Gathers (name, value) pairs, and refuses two values for one name."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        (name, value), earlier = values, getattr(namespace, self.dest)
        if earlier.get(name, value) != value:
            raise argparse.ArgumentError(self, f"{name!r} is given twice, with different values")
        setattr(namespace, self.dest, {**earlier, name: value})


def _named_numbers(
    text: str, pattern: str, read: Callable[[str], Any], example: str, counts: Container[int] | None = None
) -> tuple[str, tuple[Any, ...]]:
    """`pattern` matches what stands between the numbers. The example shows what ends the name."""
    name, _, listed = text.rpartition(":" if ":" in example else "=")
    parts = re.split(pattern, listed.strip("[]() ").rstrip(","))
    try:
        numbers = () if parts == [""] else tuple(map(read, parts))
    except ValueError:
        name = ""
    if not name or (counts is not None and len(numbers) not in counts):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form {example}")
    return name, numbers


def _number(text: str) -> float:
    """A whole number stays exact, as the ends of an int64 range must."""
    try:
        return parse_integer(text)
    except ValueError:
        return float(text)


def _input_shape(text: str) -> tuple[str, tuple[int, ...]]:
    return _named_numbers(text, "[,x]", parse_integer, "image:1,3,224,224")


def _input_range(text: str) -> tuple[str, tuple[float, ...]]:
    return _named_numbers(text, r"[,x]|\.\.", _number, "ids:0,30521", [2])


def _input_value(text: str) -> tuple[str, tuple[float, ...]]:
    def read(word: str) -> float:
        truths = {"true": 1, "false": 0}
        return truths[key] if (key := word.strip().lower()) in truths else _number(word)

    return _named_numbers(text, ",", read, "size:480,640")


def _dim(text: str) -> tuple[str, int | tuple[int, ...]]:
    name, sizes = _named_numbers(text, r"\.\.", parse_integer, "batch=1 or batch=1..64", [1, 2])
    return name, sizes if sizes[1:] else sizes[0]


def _setting(text: str) -> tuple[str, ...]:
    if not (match := re.fullmatch(r"([^.=]+)\.([^=]+)=(.*)", text, re.DOTALL)):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form fold-constants.max_bytes=1000000")
    return match.groups()


def _report_path(text: str) -> Path:
    if Path(text).suffix.lower() not in (".json", ".html", ".htm"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .json or .html")
    return Path(text)


def _tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")


def _no_arguments(parser: argparse.ArgumentParser) -> None:
    """The command takes none."""


_COMMANDS = (
    ("run", "convert a model for a target", _run),
    ("check", "say what stands in the way; writes nothing", _check),
    ("verify", "compare a converted model's values with the original's", _verify),
    ("probe", "describe a runtime by running small models on it", _probe),
    ("list", "show pipelines, targets, passes and their options", _no_arguments),
    ("schema", "print the JSON Schema of pipeline files, for editors", _no_arguments),
)
