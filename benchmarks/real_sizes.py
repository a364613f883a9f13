"""One node of each operator that some target lowers, at a size that real models use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir


class Floats(NamedTuple):
    shape: tuple[int, ...]
    low: Any = -2
    high: Any = 2
    is_weight: bool = False


class Integers(NamedTuple):
    shape: tuple[int, ...]
    below: int
    dtype: type = np.int64


@dataclass(frozen=True)
class Sample:
    name: str
    operands: tuple[Any, ...]
    """`Floats` and `Integers` are drawn. Anything else is a constant."""
    attributes: dict[str, Any]
    outputs: int
    rows: int | None
    """For `--pad-outputs`."""

    def build(self) -> tuple[ir.Model, dict[str, np.ndarray]]:
        dice, feeds, values = np.random.default_rng(0), dict[str, np.ndarray](), list[ir.Value | None]()
        for number, operand in enumerate(self.operands):
            name, is_fed = f"x{number}", isinstance(operand, Integers | Floats)
            if isinstance(operand, Floats):
                array = dice.uniform(operand.low, operand.high, operand.shape).astype(np.float32)
                is_fed = not operand.is_weight
            elif isinstance(operand, Integers):
                array = dice.integers(operand.below, size=operand.shape).astype(operand.dtype)
            elif operand is not None:
                array = np.asarray(operand, np.float32 if np.asarray(operand).dtype == float else None)
            tensor = ir.tensor(array, name=name)
            value = ir.val(name, tensor.dtype, array.shape, const_value=None if is_fed else tensor)
            values.append(None if operand is None else value)
            feeds |= {name: array} if is_fed else {}
        outputs = [ir.Value(name=f"y{number}") for number in range(self.outputs)]
        node = ir.node(self.name.split()[0], values, self.attributes, outputs=outputs)
        graph = ir.Graph(
            [value for value in values if value and value.name in feeds],
            outputs,
            nodes=[node],
            initializers=[value for value in values if value and value.name not in feeds],
            opset_imports={"": 23 if node.op_type in _NEWER else 21},
            name="one",
        )
        return ir.Model(graph, ir_version=10), feeds


def _sample(
    name: str, *operands: Any, outputs: int = 1, rows: int | None = None, **attributes: Any
) -> Sample:
    return Sample(name, operands, attributes, outputs, rows)


def _weight(*shape: int) -> Floats:
    return Floats(shape, -0.1, 0.1, is_weight=True)


_NEWER = ("Attention", "RMSNormalization", "RotaryEmbedding")
_MAP, _TOKENS, _LOGITS = Floats((1, 64, 112, 112)), Floats((1, 384, 768)), Floats((16, 50257))
_SHARE, _HEADS = Floats(_MAP.shape, 0.01, 0.99), Floats((1, 12, 384, 64))
_ACTIVATIONS = """Celu Elu Erf Gelu HardSigmoid HardSwish Mish Selu Shrink Softplus Softsign ThresholdedRelu
    Sin Cos Tan Atan Sinh Cosh Asinh Round Sign Reciprocal IsNaN IsInf"""
_WINDOW: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
_BOXES = Floats((1, 8400, 4), 0, 600)
_REGIONS = Floats((100, 4), (0, 0, 25, 25), (25, 25, 50, 50))
_EDGES = Floats((2708, 64)), Integers((10556, 1), 2708), Floats((10556, 64))

OPERATORS = [
    *(_sample(name, _MAP) for name in _ACTIVATIONS.split()),
    *(_sample(name, _SHARE) for name in ("Log", "Atanh", "Asin")),
    *(_sample(name, _MAP, _SHARE) for name in ("Min", "Mean", "LessOrEqual")),
    _sample("Max of 64x400x400", Floats((64, 400, 400)), Floats((64, 400, 400))),
    _sample("Pow", _SHARE, _MAP),
    _sample("Mod", _MAP, 0.7, fmod=1),
    _sample("PRelu", _MAP, _weight(64, 1, 1)),
    _sample("Where", Integers(_MAP.shape, 2, bool), _MAP, _MAP),
    _sample("Cast", _MAP, to=6),
    _sample("BitwiseAnd", Integers((512, 512), 256, np.uint8), Integers((512, 512), 256, np.uint8)),
    _sample("BitShift", Integers((512, 512), 256, np.uint8), np.uint8(2), direction="RIGHT"),
    *(_sample(name, _LOGITS, axis=1) for name in ("ArgMax", "LogSoftmax", "Hardmax")),
    *(_sample(name, _TOKENS, [2]) for name in ("ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceMax")),
    _sample("CumSum", _LOGITS, 1),
    _sample("TopK 50 of 50,257", Floats((1, 50257)), [50], outputs=2),
    _sample("TopK 300 of 8,400", Floats((1, 8400)), [300], outputs=2),
    _sample("TopK 4,096 of 4,096", Floats((4096,)), [4096], outputs=2),
    _sample("TopK 20 in 1,024 rows", Floats((1024, 1024)), [20], outputs=2),
    _sample("NonMaxSuppression", _BOXES, Floats((1, 1, 8400), 0, 0.26), [100], [0.45], [0.25], rows=100),
    _sample("NonZero", Integers((200, 200), 2, bool), rows=1000),
    _sample("Compress", Floats((8400, 84)), Integers((8400,), 2, bool), axis=0, rows=300),
    _sample("ScatterND of a graph's messages", *_EDGES, reduction="add"),
    _sample("ScatterND of rows", Floats((2048, 768)), Integers((512, 1), 2048), Floats((512, 768))),
    _sample("ScatterElements", _LOGITS, Integers((16, 50), 50257), Floats((16, 50)), axis=1),
    _sample("GatherElements", _TOKENS, Integers((1, 300, 768), 384), axis=1),
    _sample("GatherND", _TOKENS, Integers((300, 2), 1)),
    _sample("OneHot", Integers((512,), 1000), 1000, [0.0, 1.0]),
    _sample("ReverseSequence", Floats((200, 8, 512)), Integers((8,), 200)),
    _sample("Trilu", Floats((12, 384, 384))),
    _sample("Tile", Floats((1, 384, 64)), [12, 1, 1]),
    _sample("Expand", Floats((1, 1, 384, 384)), [1, 12, 384, 384]),
    _sample("Slice", _MAP, [0, 0], [112, 112], [2, 3], [2, 2]),
    _sample("Pad", _MAP, [0, 0, 3, 3, 0, 0, 3, 3], mode="reflect"),
    _sample("DepthToSpace", _MAP, blocksize=2),
    _sample("SpaceToDepth", _MAP, blocksize=2),
    _sample("Col2Im", Floats((1, 144, 3136)), [56, 56], [3, 3], pads=[1, 1, 1, 1]),
    *(
        _sample(f"Resize {mode}", _MAP, None, [1.0, 1, 2, 2], mode=mode)
        for mode in ("nearest", "linear", "cubic")
    ),
    _sample(
        "Resize antialiased",
        Floats((1, 3, 720, 1280)),
        None,
        None,
        [1, 3, 224, 224],
        mode="linear",
        antialias=1,
    ),
    _sample("GridSample", Floats((8, 32, 80, 80)), Floats((8, 300, 4, 2), -1, 1)),
    _sample("AffineGrid", Floats((4, 2, 3)), [4, 3, 224, 224]),
    *(
        _sample(
            f"RoiAlign {name}",
            Floats((1, 256, 50, 68)),
            _REGIONS,
            Integers((100,), 1),
            output_height=7,
            output_width=7,
            sampling_ratio=ratio,
        )
        for name, ratio in (("with 2 samples", 2), ("adaptive", 0))
    ),
    _sample("MaxPool with indices", _MAP, outputs=2, **_WINDOW),
    _sample(
        "MaxUnpool",
        Floats((1, 16, 56, 56)),
        Integers((1, 16, 56, 56), 200704),
        kernel_shape=[2, 2],
        strides=[2, 2],
    ),
    _sample("AveragePool", _MAP, ceil_mode=1, count_include_pad=1, **_WINDOW),
    _sample("LpPool", _MAP, **_WINDOW),
    _sample("GlobalMaxPool", _MAP),
    _sample("Conv in 1-D", Floats((1, 128, 3000)), _weight(128, 128, 3), pads=[1, 1]),
    _sample("Conv in 3-D", Floats((1, 16, 16, 56, 56)), _weight(16, 16, 3, 3, 3), pads=[1] * 6),
    _sample("ConvTranspose in 1-D", Floats((1, 128, 500)), _weight(128, 64, 16), strides=[8], pads=[4, 4]),
    _sample("DeformConv", Floats((1, 64, 40, 40)), _weight(64, 64, 3, 3), Floats((1, 18, 38, 38))),
    _sample("LRN", _MAP, size=5),
    _sample("InstanceNormalization", _MAP, _weight(64), _weight(64)),
    _sample("GroupNormalization", _MAP, _weight(64), _weight(64), num_groups=32),
    _sample("MeanVarianceNormalization", _MAP),
    _sample("LpNormalization", _TOKENS),
    *(_sample(name, _TOKENS, _weight(768)) for name in ("LayerNormalization", "RMSNormalization")),
    _sample("Attention", _HEADS, _HEADS, _HEADS, is_causal=1),
    _sample("RotaryEmbedding", _HEADS, Floats((1, 384, 32)), Floats((1, 384, 32))),
    _sample("Einsum", _HEADS, _HEADS, equation="bhqd,bhkd->bhqk"),
    _sample("Det", Floats((4096, 3, 3))),
    _sample("LSTM", Floats((100, 1, 256)), _weight(1, 1024, 256), _weight(1, 1024, 256), hidden_size=256),
    _sample("GRU", Floats((100, 1, 256)), _weight(1, 768, 256), _weight(1, 768, 256), hidden_size=256),
    _sample("DFT", Floats((300, 512, 1))),
    _sample("STFT", Floats((1, 160000, 1)), 160, _weight(400)),
    _sample("QuantizeLinear", _MAP, 0.02, np.uint8(100)),
    _sample("DynamicQuantizeLinear", _TOKENS, outputs=3),
    _sample("MatMulInteger", Integers((384, 768), 256, np.uint8), np.ones((768, 768), np.int8)),
    _sample("SoftmaxCrossEntropyLoss", _LOGITS, Integers((16,), 50257)),
]
