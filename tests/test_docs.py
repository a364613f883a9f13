"""The examples in the README and the manual run, and print what they show."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import passes
from passes.obstacle import Code
from passes.remedy import Action

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
# Other pages show fragments, which need names or files that a reader brings.
_WHOLE = (
    "README builder cli float16 trtexec-fp16 partitioning library pipelines plugins refusals reports targets"
)
RUNNABLE = [page for page in PAGES if page.stem in _WHOLE.split()]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def examples(language):
    found = [(page, block) for page in RUNNABLE for block in blocks(page, language)]
    return [pytest.param(block, id=page.name) for page, block in found]


def without_figures(text):
    """File sizes and rounding errors differ between versions of ONNX and between machines."""
    return re.sub(r"\d[\d,.]* k?B|\d(\.\d+)?e-\d\d+", "#", text).split()


@pytest.mark.parametrize(
    "page", [page for page in RUNNABLE if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_raise_nothing(page, workspace):
    exec("\n".join(blocks(page, "python")), {"__name__": __name__})


@pytest.mark.parametrize("script", examples("sh"))
def test_shell_examples_succeed(script, workspace):
    script = script.replace("python -m", f"{shlex.quote(sys.executable)} -m")
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_way_to_a_running_iree_module(workspace):
    (script,), (program,) = (blocks(ROOT / "docs/iree.md", language) for language in ("sh", "python"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", script], check=True, env=environment)
    subprocess.run([sys.executable, "-c", f"{program}\nassert scores.to_host().shape == (1, 2)"], check=True)


@pytest.mark.parametrize("transcript", examples("console"))
def test_transcripts_show_what_is_printed(transcript, cli):
    for command, shown in re.findall(
        r"^\$ python -m passes (.*)\n((?:[^$].*\n|\n)*)", transcript, re.MULTILINE
    ):
        _, out, err = cli(command)
        assert without_figures(out + err) == without_figures(shown), f"it now prints:\n{out}{err}"


@pytest.mark.parametrize("text", examples("yaml"))
def test_pipeline_examples_convert_the_example_model(text, workspace):
    Path("mine.yaml").write_text(text)
    assert passes.check("model.onnx", "mine.yaml", dims={"batch": 1}).ok


def test_the_json_keys_are_the_documented_ones(workspace):
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reports.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert re.findall(r"\w+", " ".join(rows)) == list(passes.check("model.onnx", "tvm").to_dict())


def test_the_obstacle_is_the_one_shown(workspace):
    (shown,) = blocks(ROOT / "docs/reports.md", "json")
    assert json.loads(passes.check("model.onnx", "webgl").to_json())["obstacles"] == [json.loads(shown)]


def first_cells(page, heading):
    section = (ROOT / page).read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))


@pytest.mark.parametrize(("heading", "codes"), [("Obstacles", Code), ("Remedies", Action)])
def test_every_code_is_listed(heading, codes):
    assert sorted(re.findall(r"`(.*?)`", first_cells("docs/codes.md", heading))) == sorted(codes)


@pytest.mark.parametrize("cls", [passes.Builder, passes.Expr])
def test_the_reference_has_every_public_member(cls):
    listed = set(re.findall(r"`(\w+)", first_cells("docs/builder.md", cls.__name__)))
    assert {name for name in vars(cls) if not name.startswith("_")} - listed == set()


def test_the_readme_lists_every_page():
    manual = (ROOT / "README.md").read_text(encoding="utf-8").split("## Manual")[1]
    assert {ROOT / link for link in re.findall(r"\]\((.*?)\)", manual)} == set(PAGES[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
