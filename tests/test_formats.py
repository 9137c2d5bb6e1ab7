"""What users stored with an earlier release still opens. Never rewrite the files in `formats/`."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from small_models import write_pairs

import reflectremove as rr

FORMATS = Path(__file__).parent / "formats"
RECIPE = {"crop": 16, "optimizer": "muon", "holdout_share": 0, "loss": {"perceptual": 0}}


@pytest.mark.parametrize("name", ["gfrrn", "grl"])
def test_a_version_1_model_gives_its_stored_output(name):
    stored = load_file(FORMATS / "v1" / "outputs.safetensors")
    out = rr.from_pretrained(FORMATS / "v1" / name)(stored["input"])[0]
    torch.testing.assert_close(out, stored[name], atol=1e-5, rtol=0)


def test_a_version_1_training_state_resumes(tmp_path):
    shutil.copy(FORMATS / "v1" / "state.pt", tmp_path)
    stored, pairs = torch.load(tmp_path / "state.pt"), write_pairs(tmp_path / "pairs")
    trained = rr.train(
        torch.nn.Conv2d(3, 3, 1), tmp_path, rr.Recipe(steps=3, **RECIPE), pairs=pairs
    )
    torch.testing.assert_close(trained.weight, stored["average"]["weight"], atol=1e-3, rtol=0)
    assert torch.load(tmp_path / "state.pt")["optimizers"][0]["state"][0]["step"] == 3
