"""Small models of each kind that is split differently. `w1`, `w2` and `w3` are 32 by 32 weights."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx.parser
import onnx_ir as ir

_SCALARS = {"zero": np.float32(0), "first": np.array([0]), "eight": np.array([8])}


def network(text: str, opset: int = 17) -> ir.Model:
    """The model in the text, with whichever of the usual constants it mentions."""
    random = np.random.default_rng(1)
    weights = {f"w{n}": (random.normal(size=(32, 32)) / 6).astype(np.float32) for n in (1, 2, 3)}
    domains = dict.fromkeys(re.findall(r"= ([a-z.]+)\.[A-Z]", text), 1) | {"": opset}
    imports = ", ".join(f'"{domain}": {version}' for domain, version in domains.items())
    proto = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]>\n{text}")
    for name, array in (weights | _SCALARS).items():
        if re.search(rf"\b{name}\b", text):
            proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return ir.from_proto(proto)


def feeds_for(model: ir.Model, seed: int = 0) -> dict[str, np.ndarray]:
    """Dynamic axes get the size 5, and an input called `id` does not fit in 32 bits."""
    random, feeds = np.random.default_rng(seed), {}
    for value in model.graph.inputs:
        shape = [dim if isinstance(dim, int) else 5 for dim in value.shape]
        drawn = random.normal(size=shape) if value.dtype.is_floating_point() else random.integers(0, 9, shape)
        drawn = drawn + 2**40 if value.name == "id" else drawn
        feeds[value.name] = np.asarray(drawn).astype(str if value.dtype.is_string() else value.dtype.numpy())
    return feeds


def read_manifest(folder: Path) -> dict:
    return json.loads((folder / "manifest.json").read_text())


class Kind(NamedTuple):
    backends: str
    text: str


DETECTOR = """g (float[32,32] x) => (float[n,32] rows, int64[1,n] found) {
    h = MatMul(x, w1)  score = ReduceMean<axes = [1], keepdims = 0>(h)  good = Greater(score, zero)
    found = NonZero(good)  index = Squeeze(found, first)  rows = Gather(h, index)
}"""

IN_THE_MIDDLE = """g (float[32,32] x) => (float[32,32] y, float[32,32] h, float[n] positive)
        <int64[1] all = {-1}> {
    h = MatMul(x, w1)  good = Greater(h, zero)  flat = Reshape(good, all)  positive = Compress(h, flat)
    mean = ReduceMean(positive)  scaled = Mul(h, mean)  y = MatMul(scaled, w2)
}"""

KINDS = {
    "wholly legal": Kind("webgl", "g (float[32,32] x) => (float[32,32] y) {h = MatMul(x, w1) y = Erf(h)}"),
    "wholly illegal": Kind("wasm", "g (float[9] x) => (int64[1,n] y) {y = NonZero(x)}"),
    "too little for a stage": Kind(
        "wasm", "g (float[9] x) => (int64[1,n] y) {s = Sigmoid(x) r = Relu(x) h = Mul(s, r) y = NonZero(h)}"
    ),
    "last": Kind("webgl wasm", DETECTOR),
    "first": Kind(
        "wasm webgl",
        """g (float[32,32] x) => (float[32,32] y) {
            r = Relu(x)  at = NonZero(r)  f = Cast<to = 1>(at)  u = Unique(f)
            m = ReduceMean<keepdims = 0>(u)  s = Div(x, m)  y = MatMul(s, w1)
        }""",
    ),
    "in the middle, with outputs from every stage": Kind("webgl wasm webgl", IN_THE_MIDDLE),
    "light work between two filters": Kind(
        "webgl wasm",
        """g (float[32,32] x) => (int64[2,n] y) {
            h = MatMul(x, w1)  r = Relu(h)  at = NonZero(r)  f = Cast<to = 1>(at)
            m = ReduceMean<axes = [1]>(f)  t = Floor(m)  y = NonZero(t)
        }""",
    ),
    "in an If": Kind(
        "webgl wasm",
        """g (float[32,32] x, bool c) => (int64[2,n] y) {
            h = MatMul(x, w1)  r = Relu(h)
            y = If(c) <then_branch = a () => (int64[2,n] p) {p = NonZero(r)},
                       else_branch = b () => (int64[2,n] q) {q = NonZero(x)}>
        }""",
    ),
    "in a Loop": Kind(
        "webgl wasm webgl",
        """g (float[32,32] x, int64 trips) => (float[32,32] y) {
            h = MatMul(x, w1)
            total = Loop(trips, "", zero)
                    <body = b (int64 i, bool go, float sum) => (bool again, float next) {
                again = Identity(go)  over = Greater(h, sum)  at = NonZero(over)  n = Size(at)
                f = Cast<to = 1>(n)  next = Sin(f)
            }>
            s = Add(h, total)  y = MatMul(s, w2)
        }""",
    ),
    "a body that uses a later value's name": Kind(
        "webgl wasm",
        """g (float[32,32] x, bool c) => (int64[2,n] y, int64[2,m] z) {
            y = If(c) <then_branch = a () => (int64[2,n] p) {h = Relu(x) p = NonZero(h)},
                       else_branch = b () => (int64[2,n] q) {q = NonZero(x)}>
            h = MatMul(x, w1)  z = NonZero(h)
        }""",
    ),
    "a sequence": Kind(
        "webgl wasm",
        """g (float[32,32] x, int64 i) => (float[n,32] y) <int64[9] cuts = {1, 2, 3, 4, 5, 6, 7, 2, 2}> {
            h = MatMul(x, w1)  parts = SplitToSequence(h, cuts)  y = SequenceAt(parts, i)
        }""",
    ),
    "an unknown rank": Kind(
        "webgl wasm",
        """g (float[32,32] x) => (float y) {
            h = MatMul(x, w1)  r = Relu(h)  at = NonZero(r)  s = Squeeze(at)  f = Cast<to = 1>(s)
            y = ReduceMean<keepdims = 0>(f)
        }""",
    ),
    "outputs that are an input, a constant and a repeat": Kind(
        "webgl wasm",
        """g (float[32,32] x, int64[2] id, float[3] unused) => (int64[2] id, int64[1] eight, float[32,32] h,
                int64[2,n] y, float[32,32] h, float[32,32] x) {
            h = MatMul(x, w1)  r = Relu(h)  y = NonZero(r)
        }""",
    ),
    "a legal model that passes its input on": Kind(
        "webgl", "g (float[32,32] x) => (float[32,32] x, float[32,32] y, float[32,32] y) {y = MatMul(x, w1)}"
    ),
    "a legal model that does not read a wide input": Kind(
        "webgl", "g (float[32,32] x, int64[2] id) => (float[32,32] y) {y = MatMul(x, w1)}"
    ),
    "no node at all": Kind("", "g (int64[2] x) => (int64[2] x) {}"),
    "int64 into and out of WebGL": Kind(
        "wasm webgl",
        """g (int64[64] ids) => (int64[32] best, float[32,32] h) <int64[1] length = {32}> {
            distinct = Unique(ids)  count = Size(distinct)  head = Slice(ids, first, length)
            rows = Add(head, count)  e = Gather(w1, rows)  h = MatMul(e, w2)
            best = ArgMax<axis = 1, keepdims = 0>(h)
        }""",
    ),
    "int64 too large for WebGL": Kind(
        "webgl wasm",
        """g (float[32,32] x, int64[32] id) => (int64[32] y) <int64 big = {1099511627777}> {
            h = MatMul(x, w1)  best = ArgMax<axis = 1, keepdims = 0>(h)  s = Mul(id, big)  y = Add(s, best)
        }""",
    ),
    "int64 that WebGL reads as a float, and WebAssembly in full": Kind(
        "wasm webgl wasm",
        """g (float[32,32] x, int64[5] id) => (int64[n] y) <int64 big = {16777217}> {
            distinct = Unique(id)  count = Size(distinct)  wide = Mul(count, big)
            f = Cast<to = 1>(wide)  s = Div(x, f)  t = Mul(s, f)  h = MatMul(t, w1)  r = Relu(h)
            at = NonZero(r)  top = ReduceMax<axes = [0], keepdims = 0>(at)  y = Add(top, wide)
        }""",
    ),
    "bool and uint8": Kind(
        "webgl wasm",
        """g (uint8[32,32] image) => (bool[32,32] good, uint8[32,32] level, uint8[n] kept)
                <int64[1] all = {-1}, float top = {255}> {
            x = Cast<to = 1>(image)  h = MatMul(x, w1)  good = Greater(h, zero)  c = Clip(h, zero, top)
            level = Cast<to = 2>(c)  mask = Reshape(good, all)  kept = Compress(level, mask)
        }""",
    ),
    "float16": Kind(
        "webgl wasm webgl",
        """g (float16[32,32] x) => (float16[32,32] h, float16[n] kept, float16[32,32] y)
                <int64[1] all = {-1}> {
            a = Cast<to = 10>(w1)  b = Cast<to = 10>(w2)  z = Cast<to = 10>(zero)  h = MatMul(x, a)
            good = Greater(x, z)  mask = Reshape(good, all)  kept = Compress(h, mask)
            top = ReduceMax(kept)  s = Div(h, top)  y = MatMul(s, b)
        }""",
    ),
    "strings": Kind(
        "webgl wasm",
        """g (float[32,32] x, string[32] labels) => (string[32] y) {
            h = MatMul(x, w1)  best = ArgMax<axis = 1, keepdims = 0>(h)  y = Gather(labels, best)
        }""",
    ),
    "operators of other domains": Kind(
        "webgl wasm",
        """g (float[32,32] x) => (float[32,32] y) {
            h = MatMul(x, w1)  s = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(h)
            y = com.microsoft.CDist<metric = "euclidean">(s, x)
        }""",
    ),
    "a dynamic side input": Kind(
        "webgl wasm",
        """g (float[32,32] x, int64[points] at) => (float[points,32] y) {
            h = MatMul(x, w1)  y = Gather(h, at)
        }""",
    ),
    "a size that only lowering fixes": Kind(
        "webgl wasm",
        """g (float[8,32] x) => (int64[2,n] y) <int64 twice = {2}> {
            grown = Loop(twice, "", x)
                    <body = b (int64 i, bool go, float[k,32] old) => (bool on, float[m,32] new) {
                on = Identity(go)  new = Concat<axis = 0>(old, x)
            }>
            h = MatMul(grown, w1)  r = Relu(h)  y = NonZero(r)
        }""",
    ),
    "an output that declares the size seen in tracing": Kind(
        "wasm webgl wasm",
        """g (float[32,32] x) => (int64[2,7] at, int64 count, float[n] y) {
            r = Relu(x)  at = NonZero(r)  f = Cast<to = 1>(at)  m = ReduceMean<keepdims = 0>(f)
            s = Div(x, m)  h = MatMul(s, w1)  pairs = Transpose(at)  y = GatherND(h, pairs)  count = Size(y)
        }""",
    ),
    "odd names": Kind(
        "webgl wasm",
        r"""g (float[32,32] "</script><img src=x onerror=alert(1)>")
                => (int64[2,"*/ `${n}`"] "7", float[32,32] "constructor", float[32,32] "../größe \"$x\"") {
            "constructor" = MatMul("</script><img src=x onerror=alert(1)>", w1)
            "__proto__" = MatMul("constructor", w2)  "../größe \"$x\"" = Neg("constructor")
            "7" = NonZero("__proto__")
        }""",
    ),
}
