"""What users stored with an earlier release still opens. Never rewrite the files in `formats/`."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import reflectremove as rr

FORMATS = Path(__file__).parent / "formats"
RECIPE = {"crop": 16, "optimizer": "muon", "holdout_share": 0, "loss": {"perceptual": 0}}


@pytest.mark.parametrize("name", ["gfrrn", "grl"])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_model_gives_its_stored_output(version, name):
    stored = load_file(FORMATS / version / "outputs.safetensors")
    out = rr.from_pretrained(FORMATS / version / name)(stored["input"])[0]
    torch.testing.assert_close(out, stored[name], atol=1e-5, rtol=0)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_training_state_resumes(version, tmp_path):
    shutil.copy(FORMATS / version / "state.pt", tmp_path)
    stored, pairs = torch.load(tmp_path / "state.pt"), FORMATS / "pairs"
    trained = rr.train(
        torch.nn.Conv2d(3, 3, 1), tmp_path, rr.Recipe(steps=3, **RECIPE), pairs=pairs
    )
    torch.testing.assert_close(trained.weight, stored["average"]["weight"], atol=1e-3, rtol=0)
    assert torch.load(tmp_path / "state.pt")["optimizers"][0]["state"][0]["step"] == 3


def test_a_version_1_state_with_muon_goes_on_as_its_release_did(tmp_path):
    """`muon.pt` is step 2 of this run, and `muon.safetensors` the release's step 4."""
    shutil.copy(FORMATS / "v1" / "muon.pt", tmp_path / "state.pt")
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3, padding=1), torch.nn.Conv2d(16, 3, 1))
    settings = {"optimizer": "muon_with_convs", "warmup_steps": 1, "precision": "float32"}
    recipe = rr.Recipe(steps=4, learning_rate=0.01, clean_share=0, **RECIPE | settings)
    trained = rr.train(model, tmp_path, recipe, pairs=FORMATS / "pairs")
    expected = load_file(FORMATS / "v1" / "muon.safetensors")
    torch.testing.assert_close(trained.state_dict(), expected, atol=3e-4, rtol=0)


def test_a_stored_run_gives_its_own_recipe():
    assert rr.Recipe.load(FORMATS / "v1" / "state.pt", steps=3) == rr.Recipe(steps=3, **RECIPE)


def test_a_run_of_a_preset_that_is_gone_resumes(command, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "reflectremove.zoo.building.build_model", lambda *_: torch.nn.Conv2d(3, 3, 1)
    )
    shutil.copy(FORMATS / "v1" / "state.pt", tmp_path)
    command(
        "train",
        "--preset",
        "gfrrn_tiny_more",
        "--pairs",
        FORMATS / "pairs",
        "-o",
        tmp_path,
        "--steps",
        3,
    )
    assert torch.load(tmp_path / "state.pt")["step"] == 3
