"""Parity with the outputs of the authors' GFRRN and DSIT code."""

import json

import pytest
import torch
from golden_fill import GOLDEN, fill, uniform
from safetensors import safe_open
from safetensors.torch import load_file

import reflectremove as rr
from reflectremove import layers
from reflectremove._utils.tensors import under
from reflectremove.inference.separation import working_size
from reflectremove.losses.unified import exclusion_loss, gradient_loss
from reflectremove.zoo.gfrrn_checkpoints import convert_layers

FILE = GOLDEN / "gfrrn_release.safetensors"
TENSORS = load_file(FILE)


def close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


def filled(layer, case):
    shapes = json.loads(safe_open(FILE, "pt").metadata()[case])
    unused = ("conv.", "score_gen.")
    tensors = {
        key: fill(key, shape)
        for key, shape in shapes.items()
        if not key.startswith(unused) and not key.endswith("relative_position_index")
    }
    layer.load_state_dict(convert_layers(tensors))
    return layer.eval(), under(f"{case}.", TENSORS)


@pytest.fixture(params=[True, False], ids=["grad", "no_grad"])
def both_kernels(request):
    with torch.set_grad_enabled(request.param):
        yield


def test_fill_rule():
    samples = under("fill.", TENSORS)
    assert samples
    for key, expected in samples.items():
        assert torch.equal(fill(key, expected.shape), expected)


def test_mona():
    layer, case = filled(layers.Mona(32), "mona")
    close(layer(case["x"]), case["out"])


def test_daa(both_kernels):
    layer, case = filled(layers.DynamicAgentAttention(32, 2), "daa")
    close(layer(case["x"].view(2, 12, 12, 32)).reshape(2, 144, 32), case["out"])


def test_ldaa(both_kernels):
    layer = layers.LayerwiseDynamicAgentAttention(32, 2, agents=64, min_agents=36)
    layer, case = filled(layer, "ldaa")
    out = layer(case["x"].view(2, 2, 12, 12, 32).transpose(0, 1))
    close(out.transpose(0, 1).reshape(2, 288, 32), case["out"])


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("agent_block", lambda: layers.DualStreamBlock(32, 2)),
        ("wmsa_block", lambda: layers.DualStreamBlock(32, 2, attention="window")),
        ("mugi", lambda: layers.MuGIBlock(32)),
    ],
)
def test_dual_stream_blocks(name, build, both_kernels):
    layer, case = filled(build(), name)
    out = layer(torch.stack([case["x"], case["y"]]).movedim(2, -1)).movedim(-1, 2)
    close(out, torch.stack([case["out_x"], case["out_y"]]))


def test_gaflb(both_kernels):
    layer, case = filled(layers.GaussianAFLB(64, 2), "gaflb")
    close(layer(case["x"].movedim(1, -1), case["image"].movedim(1, -1)).movedim(-1, 1), case["out"])


def test_label():
    case = under("label.", TENSORS)
    close(rr.unified_label(case["i"], case["t"]), (case["r"], case["n"]))


def test_losses():
    case = under("loss.", TENSORS)
    close(exclusion_loss(case["a"], case["b"]), case["exclusion"].squeeze())
    close(gradient_loss(case["a"], case["b"]), case["gradient"].squeeze())


@pytest.mark.parametrize(
    ("network", "sizes", "parameters"),
    [
        # The authors' counts, less the layers that they never call.
        ("gfrrn", [(224, 320), (384, 384)], 345_191_675 - 5_376 - 41_166),
        ("dsit", [(224, 320)], 326_963_682 - 5_376),
    ],
)
@pytest.mark.slow
def test_full_model_from_the_authors_file(network, sizes, parameters, tmp_path):
    keys = json.loads((GOLDEN / f"{network}_release_keys.json").read_text())
    weights = {
        key: fill(key, shape) if "float" in dtype else torch.zeros(shape, dtype=torch.long)
        for key, shape, dtype in keys
    }
    torch.save({"weights": weights, "epoch": 1, "iterations": 2}, tmp_path / "release.pt")
    del weights
    model = rr.from_pretrained(tmp_path / "release.pt")
    (tmp_path / "release.pt").unlink()
    assert sum(p.numel() for p in model.parameters()) == parameters
    assert working_size(model.config, 3000, 4000) == (320, 448)

    expected = load_file(GOLDEN / f"{network}_release.safetensors")
    for height, width in sizes:
        case = f"full_{height}x{width}"
        with torch.no_grad():
            outputs = model(
                torch.from_numpy(0.5 + uniform(case, (1, 3, height, width)) / 2).float()
            )
        for name, output in zip("trn", outputs, strict=True):
            close(output[..., ::5, ::5], expected[f"{case}.{name}"], 1e-4)
