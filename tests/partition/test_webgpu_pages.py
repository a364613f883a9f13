"""A partition for WebGPU and the example that generates text, in Chromium."""

import json
import shutil

import numpy as np

import passes
from passes.consumers.browser import find_onnxruntime_web, serve
from passes.consumers.browser_chain import run_on_page
from tests.conftest import EXAMPLES
from tests.decoders import WORDS, Generation, exact, fused_decoder
from tests.support import assert_same, run_cpu, with_weights

AROUND_BITS = """g (float[96, 96] x, float[96, 96] v, float[96, 96] w) => (float[96, 96] y, int32[96] bits)
    <int64[1] axes = {1}> {
    a = MatMul(x, v)  high = ReduceMax<keepdims = 0>(a, axes)  low = ReduceMin<keepdims = 0>(a, axes)
    i = Cast<to = 6>(high)  j = Cast<to = 6>(low)  bits = BitwiseXor(i, j)  f = Cast<to = 1>(bits)
    b = Div(a, f)  y = MatMul(b, w) }"""
NO_WEBGPU = "Object.defineProperty(navigator, 'gpu', {value: undefined})"


def test_stages_on_the_gpu_and_on_webassembly_give_the_original_values(page, folder):
    model = with_weights(AROUND_BITS, 18, v=(96, 96), w=(96, 96))
    partition = passes.split(model, "webgpu")
    assert [stage.backend for stage in partition.stages] == ["webgpu", "wasm", "webgpu"]
    partition.save(folder)
    feeds = {"x": np.float32(np.random.default_rng(0).standard_normal((96, 96)))}
    assert_same(run_on_page(page, feeds, "webgpu").outputs, run_cpu(model, feeds))
    steps = page.evaluate("""async () => {
        const steps = [], ort = await import("../ort/ort.webgpu.min.mjs");
        await (await import("../model/model.mjs")).load({ort, onProgress: (step) => steps.push(step)});
        return steps;
    }""")
    assert len(steps) >= 3 and steps[-1]["loaded"] == steps[-1]["total"] > 2 * 96 * 96 * 4


def test_a_stage_on_webassembly_needs_no_kernel_that_its_build_lacks(page, folder):
    text = AROUND_BITS.replace("f = Cast<to = 1>(bits)", "s = Cast<to = 5>(bits)  f = Cast<to = 1>(s)")
    model = with_weights(text, 18, v=(96, 96), w=(96, 96))
    passes.split(model, "webgpu").save(folder)
    feeds = {"x": np.float32(np.random.default_rng(0).standard_normal((96, 96)))}
    assert_same(run_on_page(page, feeds, "webgpu").outputs, run_cpu(model, feeds))


def test_the_page_says_so_where_there_is_no_webgpu(page, tmp_path):
    passes.split(with_weights(AROUND_BITS, 18, v=(96, 96), w=(96, 96)), "webgpu").save(tmp_path)
    (tmp_path / "node_modules").symlink_to(find_onnxruntime_web().parent)
    with serve({"site": tmp_path}) as url, page.context.browser.new_page() as site:
        site.add_init_script(NO_WEBGPU)
        site.goto(f"{url}site/index.html")
        assert "this browser or device has none" in site.get_by_text("WebGPU is not available").inner_text()


def write_tokenizer(folder):
    """A token for each character."""
    special = ["<|im_start|>", "<|im_end|>"]
    words = [*special, "\n", *map(chr, range(65, 65 + WORDS - 3))]
    tokenizer = dict.fromkeys(("normalizer", "pre_tokenizer", "post_processor")) | {
        "added_tokens": [{"id": n, "content": word, "special": True} for n, word in enumerate(special)],
        "decoder": {"type": "Fuse"},
        "model": {"type": "BPE", "vocab": {word: n for n, word in enumerate(words)}, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"clean_up_tokenization_spaces": False}))
    return words


def test_the_example_generates_the_originals_text_under_capture(page, tmp_path):
    shutil.copytree(EXAMPLES / "generate", site := tmp_path / "site")
    (site / "node_modules").symlink_to(find_onnxruntime_web().parent)
    words, model = write_tokenizer(site), fused_decoder()
    passes.run(model, "webgpu-capture", cache_length=28, input_shapes={"input_ids": (1, 1)}).save(
        site / "model.onnx"
    )

    def answer(question):
        original, text = Generation(exact(model)), ""
        ids = [*map(words.index, [words[0], *f"user\n{question}", words[1], "\n", words[0], *"assistant\n"])]
        while original.count + len(ids) <= 28 and (ids := [original.step([ids])[0][0, -1].argmax()]) != [1]:
            text += words[ids[0]]
        return text

    with serve({"site": site}) as url, page.context.browser.new_page() as example:
        example.goto(f"{url}site/index.html")
        example.wait_for_function("!/Loading/.test(document.querySelector('#status').textContent)")
        assert example.text_content("#status") == "Ready"
        for question in ("Why", "Hi"):
            example.fill("input", question)
            example.click("button")
            example.wait_for_function("!document.querySelector('button').disabled", timeout=120_000)
            assert example.text_content("#answer") == answer(question) != "", example.text_content("#status")
