"""Whole jobs on a CUDA card, in the default bfloat16 and in float32, against the CPU's float32."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from small_models import SMALL_VIT, photo, shaken, small_gfrrn, small_grl, write_pairs

import reflectremove as rr
from reflectremove.evaluation.metrics import psnr

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
MODELS = {
    "swin": small_gfrrn,
    "vit": lambda: small_gfrrn(backbone=SMALL_VIT, gate=True, second_look=True),
    "folded": lambda: shaken(small_grl(fold=2), 0.02),
    "base": lambda: shaken(small_grl("base", dim=36), 0.02),
    "sr": lambda: shaken(small_grl(task="sr", scale=2), 0.02),
    "shipped denoiser": lambda: rr.from_pretrained("grl_tiny_denoise"),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("precision", "least"), [("auto", 45), ("float32", 65)])
def test_restore_on_cuda_matches_the_cpu(name, precision, least):
    model, image = MODELS[name](), np.float32(photo(150, 211) / 255)
    expected = rr.restore(model, image, force=True, precision="float32")
    assert not np.array_equal(expected, image)
    out = rr.restore(model.cuda(), image, force=True, precision=precision)
    assert psnr(out.transpose(2, 0, 1), expected.transpose(2, 0, 1)) > least


@pytest.mark.parametrize("adversarial", [False, True])
def test_a_cuda_run_resumes_and_loads_on_the_cpu(tmp_path, adversarial):
    pairs = write_pairs(tmp_path / "pairs", count=6)
    recipe = rr.Recipe(steps=2, crop=32, optimizer="muon_with_convs", loss={"perceptual": 0})
    build, data = MODELS["vit"], {"pairs": pairs}
    if adversarial:
        recipe = replace(recipe, task="sr", scale=2, crop=16, adversarial_weight=0.1)
        build, data = MODELS["sr"], {"photos": pairs / "blended"}
    first = rr.train(build(), tmp_path / "run", recipe, **data)
    trained = rr.train(build(), tmp_path / "run", replace(recipe, steps=4), **data)
    assert next(trained.parameters()).is_cuda and trained.checksum() != first.checksum()
    torch.testing.assert_close(
        rr.from_pretrained(tmp_path / "run/last").state_dict(), trained.cpu().state_dict()
    )
