"""Every snippet in the docs, and every example, runs."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
from hub_stand_in import TOKEN, hub_handler
from huggingface_hub import constants, hf_hub_download
from PIL import Image
from small_models import photo, write_pairs
from spandrel_grl import spandrel_grl

from reflectremove.zoo import table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORT_RUN = ["--steps", "1", "--set", "crop=32", "--set", "batch_size=1", "--set", "compile=false"]
FEATURES = "timm/resnet18.a1_in1k"  # of the adversarial preset
# Installing is `.ci/run`'s job, the demo has tests of its own, and benchmarks are not tests.
RUN_ELSEWHERE = ("python3 -m venv", "reflectremove demo", "python -m benchmarks", "pytest")


@pytest.fixture
def workspace(shipped, tmp_path, monkeypatch, serve):
    """The files that the docs speak of, with stand-ins for the Hub and for GRL's release."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    Image.fromarray(photo()).save("photo.jpg")
    Image.fromarray(np.uint8([[0, 255]])).save("mask.png")
    write_pairs(tmp_path / "my_pairs")
    for name in ("photos", "their_results"):
        shutil.copytree("my_pairs/blended", name)

    (tmp_path / "hub").mkdir()
    hf_hub_download(FEATURES, "model.safetensors")
    for repo in (shipped.config.backbone.repo, FEATURES):
        cached = "models--" + repo.replace("/", "--")
        (tmp_path / "hub" / cached).symlink_to(Path(constants.HF_HUB_CACHE) / cached)
    with (
        serve(hub_handler({})) as hub,
        serve(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as release,
    ):
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(table, "RELEASE_URL", release)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setenv("TORCH_HOME", str(tmp_path))
        yield tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_snippets_run(page, workspace, command):
    text, namespace = page.read_text(), {}
    if "sigma=25, pretrained=True" in text:
        torch.save(spandrel_grl("small", 8, (8, 8), 4).state_dict(), "dn_grl_small_c3s25.ckpt")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        assert language in ("python", "sh", "bibtex")
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith(RUN_ELSEWHERE):
                continue
            program, *arguments = shlex.split(line)
            arguments += SHORT_RUN if "train" in arguments else []
            if program == "accelerate":
                launcher = [sys.executable, "-m", "accelerate.commands.accelerate_cli"]
                subprocess.run([*launcher, *arguments], check=True)
            else:
                done = command(*arguments)
                assert (program, done.returncode) == ("reflectremove", 0), f"{line}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_ci_calls_the_readmes_test_command():
    (line,) = [
        line for line in (ROOT / "README.md").read_text().splitlines() if "bin/pytest" in line
    ]
    assert line in (ROOT / ".ci" / "run").read_text().replace(" -q", "")


@pytest.mark.slow
def test_examples_run(workspace, monkeypatch, capsys):
    examples = {
        "embed_layers.py": "",
        "make_example.py": "window.jpg",
        "make_figures.py": ".",
        "other_network.py": "-o run --pairs my_pairs --photos photos --test my_pairs --steps 2 "
        "--clean large.jpg",
        "onnx_runtime.py": "run/network.onnx large.jpg onnx.jpg",
    }
    assert examples.keys() == {path.name for path in (ROOT / "examples").glob("*.py")}
    Image.fromarray(photo(3000, 4000)).save("large.jpg")
    for name, arguments in examples.items():
        monkeypatch.setattr(sys, "argv", [name, *arguments.split()])
        runpy.run_path(f"examples/{name}", run_name="__main__")
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["psnr"] > 10
    ours, theirs = (np.asarray(Image.open(f), np.int16) for f in ("run/clean.jpg", "onnx.jpg"))
    assert ours.shape == (3000, 4000, 3) and np.abs(ours - theirs).mean() < 0.5
    made, shipped = (np.asarray(Image.open(f), int) for f in ("window.jpg", "examples/window.jpg"))
    assert np.abs(made - shipped).mean() < 1
