"""Layers against their plain formulas, and against timm."""

import copy
import pickle

import plain_layers
import pytest
import timm
import torch
from small_models import shaken
from torch.profiler import profile

import reflectremove as rr
from reflectremove import layers
from reflectremove.layers._maps import Linear
from reflectremove.layers._windows import Windows


def plain_attention(q, k, v, bias):
    return (q @ k.mT / q.shape[-1] ** 0.5 + bias).softmax(-1) @ v


@pytest.mark.parametrize("width", [8, 30, 300])
@pytest.mark.parametrize("bias_shape", [(5, 7), (3, 5, 7), (2, 3, 5, 7)])
@pytest.mark.parametrize("learned_bias", [False, True])
def test_attention_matches_the_formula_forward_and_backward(width, bias_shape, learned_bias):
    q, k, v = (torch.randn(2, 3, n, width, requires_grad=True) for n in (5, 7, 7))
    bias = torch.randn(bias_shape, requires_grad=learned_bias)
    inputs = [x for x in (q, k, v, bias) if x.requires_grad]
    actual, expected = layers.attention(q, k, v, bias), plain_attention(q, k, v, bias)
    torch.testing.assert_close(actual, expected)
    gradients = (torch.autograd.grad(x.square().sum(), inputs) for x in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("network", ["shipped", "denoiser"])
def test_restore_runs_on_the_fused_kernel(network, precision, request):
    model = request.getfixturevalue(network)
    with profile() as run:
        rr.restore(model, torch.rand(3, 40, 50), precision=precision)
    names = {event.name for event in run.events()}
    assert "aten::_scaled_dot_product_flash_attention_for_cpu" in names
    assert "aten::_scaled_dot_product_attention_math" not in names


@pytest.mark.parametrize("seed", range(20))
def test_merge_undoes_split(seed):
    torch.manual_seed(seed)
    height, width, *window = torch.randint(1, 12, (4,)).tolist()
    x = torch.randn(*[2][: seed % 2], 3, height, width, 2)
    windows = Windows(x, tuple(window), shift=seed % 4 > 1)
    assert torch.equal(windows.merge(windows.split(x)), x)


def test_shifted_windows_pass_exact_gradients():
    layer = shaken(layers.WindowAttention(2, window=(2, 4), shift=True), 0.5).double()
    assert torch.autograd.gradcheck(
        layer, torch.randn(1, 3, 6, 2, dtype=torch.double, requires_grad=True)
    )


@torch.no_grad()
def test_linear_matches_the_product_on_a_large_map():
    x, layer = torch.randn(501, 70, 64), Linear(64, 8)
    torch.testing.assert_close(layer(x), x @ layer.weight.T + layer.bias, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("case", plain_layers.cases(24, 48), ids=lambda c: type(c[0]).__name__)
def test_layers_match_their_plain_formulas(case):
    layer, formula, shapes = case
    layer = shaken(layer, 0.2).double()
    inputs = [torch.rand(shape, dtype=torch.double, requires_grad=True) for shape in shapes]
    actual, expected = layer(*inputs), formula(layer, *inputs)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-5)
    gradients = (torch.autograd.grad(x[0].square().sum(), inputs) for x in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)

    before = [x.clone() for x in inputs]
    with torch.no_grad():
        torch.testing.assert_close(layer(*inputs), expected, atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(inputs, before, atol=0, rtol=0)


@pytest.mark.parametrize("size", [(9, 14), (1, 6)])
def test_fmim_matches_the_fft_at_odd_sizes(size):
    layer, image = shaken(layers.GaussianFMiM(8), 0.3), torch.rand(2, *size, 3)
    torch.testing.assert_close(layer(image), plain_layers.fmim(layer, image))


def test_hard_mask_is_empty_below_256_and_passes_the_mean_above():
    layer = layers.GaussianFMiM(8, mask="hard")
    assert not layer(torch.rand(1, 64, 64, 3))[0].any()
    low, _ = layer(torch.rand(1, 384, 384, 3))
    assert low.mean() > 100 * low.std((1, 2)).mean()


def test_importance_scores_each_window_alone():
    layer, x = (
        shaken(layers.WindowImportanceEstimator(16, window=4), 0.3),
        torch.randn(2, 9, 12, 16),
    )
    scores = layer(x)
    assert scores.shape == (2, 3, 3)
    torch.testing.assert_close(scores[1, 0, 2], layer(x[1:, :4, 8:])[0, 0, 0])


def test_wrong_layouts_and_sizes_are_named():
    with pytest.raises(ValueError, match=r"\(2, B, H, W, C\)"):
        layers.LayerwiseDynamicAgentAttention(8)(torch.rand(2, 4, 4, 8))
    with pytest.raises(ValueError, match="dynamc"):
        layers.DynamicAgentAttention(8, weighting="dynamc")
    with pytest.raises(ValueError, match="soft"):
        layers.GaussianAFLB(8, mask="soft")
    with pytest.raises(ValueError, match="windows"):
        layers.DualStreamBlock(8, attention="windows")
    with pytest.raises(ValueError, match="ChannelsFirst"):
        layers.Mona(8)(torch.rand(1, 8, 5, 5))
    with pytest.raises(ValueError, match="square"):
        layers.DynamicAgentAttention(8, agents=10)
    with pytest.raises(ValueError, match="3 heads"):
        layers.WindowAttention(8, heads=3)


TIMM = {
    "swin_tiny_patch4_window7_224": ({"img_size": (64, 96), "embed_dim": 24}, 24),
    "vit_small_patch14_reg4_dinov2": ({"dynamic_img_size": True, "patch_size": 16, "depth": 3}, 6),
    "convnext_atto": ({}, 12),
}


@pytest.mark.parametrize("features_only", [False, True])
@pytest.mark.parametrize("name", TIMM)
def test_add_mona_trains_only_adapters_and_keeps_the_network(name, features_only):
    options, count = TIMM[name]
    network = shaken(timm.create_model(name, features_only=features_only, **options))
    x = torch.rand(2, 3, 64, 96)
    before = network(x)
    network = pickle.loads(pickle.dumps(layers.add_mona(network)))
    adapters = [module for module in network.modules() if isinstance(module, layers.Mona)]
    assert len(adapters) == count
    network(x)[-1].square().sum().backward()
    assert {p for p in network.parameters() if p.grad is not None} == {
        p for a in adapters for p in a.parameters()
    }
    assert not torch.equal(network(x)[0], before[0])
    for adapter in adapters:
        torch.nn.init.zeros_(adapter.up.weight)
    torch.testing.assert_close(network(x), before)
    with pytest.raises(ValueError, match="already"):
        layers.add_mona(network)


def test_add_mona_adapts_each_residual_sum_and_passes_the_class_token():
    vit = timm.create_model("vit_tiny_patch16_224", img_size=(32, 48), depth=1).eval()
    plain = copy.deepcopy(vit.blocks[0])
    block, x = shaken(layers.add_mona(vit).blocks[0], 0.2), torch.rand(2, 7, 192)
    plain.load_state_dict(block.block.state_dict())
    vit(torch.rand(1, 3, 32, 48))

    def adapt(adapter, x):
        return torch.cat([x[:, :1], adapter(x[:, 1:].unflatten(1, (2, 3))).flatten(1, 2)], 1)

    first = adapt(block.attention_adapter, x + plain.attn(plain.norm1(x)))
    expected = adapt(block.mlp_adapter, first + plain.mlp(plain.norm2(first)))
    torch.testing.assert_close(block(x), expected)
