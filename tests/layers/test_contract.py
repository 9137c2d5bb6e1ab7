"""What every public layer and model promises."""

import copy
import pickle
from functools import partial

import pytest
import torch
from safetensors.torch import load, save
from small_models import SMALL_VIT, shaken, small_gfrrn, small_grl
from torch import nn

import reflectremove as rr
from reflectremove import layers
from reflectremove.hub.model import HubModel
from reflectremove.layers import _bands

DIM = 32
MAP, STREAMS, IMAGE, PHOTO = (f"B H W {DIM}", f"2 B H W {DIM}", "B H W 3", "B 3 H W")
LAYERS = {
    "AnchoredStripeAttention": [MAP],
    "DualStreamBlock": [STREAMS],
    "DynamicAgentAttention": [MAP],
    "GaussianAFLB": [MAP, IMAGE],
    "GaussianFMiM": [IMAGE],
    "LayerwiseDynamicAgentAttention": [STREAMS],
    "MixedAttention": [MAP],
    "Mona": [MAP],
    "MuGIBlock": [STREAMS],
    "WindowAttention": [MAP],
    "WindowImportanceEstimator": [MAP],
}
# Options that reach a path which the defaults do not.
VARIANTS = {
    "WindowAttention shifted": {"shift": True, "heads": 2},
    "WindowAttention small and shifted": {"shift": True, "window": 4},
    "MixedAttention shifted": {"shift_window": True, "shift_stripe": True, "window": 12},
    "DualStreamBlock windowed": {"attention": "window"},
}
MODELS = {
    "gfrrn": small_gfrrn,
    "gfrrn_painting": lambda: small_gfrrn(head="paint", attention="agent", tuning="full"),
    "gfrrn_vit": lambda: small_gfrrn(backbone=SMALL_VIT, gate=True),
    "gfrrn_lora": lambda: small_gfrrn(tuning="lora"),
    "grl": lambda: small_grl(drop_path=0.0),
    "gfrrn_gated": lambda: small_gfrrn(head="correct", gate=True),
    "grl_base_sr": lambda: small_grl("base", task="sr", scale=2, drop_path=0.0),
}


class Case:
    def __init__(self, name):
        self.name, self.layouts = name, LAYERS.get(name.split()[0], [PHOTO])
        self.module = shaken(self.build())

    def build(self):
        if self.name in MODELS:
            return MODELS[self.name]()
        return getattr(layers, self.name.split()[0])(DIM, **VARIANTS.get(self.name, {}))

    def inputs(self, batch=2, height=13, width=18):
        sizes = {"B": batch, "H": height, "W": width}
        return [torch.rand([int(sizes.get(a, a)) for a in text.split()]) for text in self.layouts]


def run(module, inputs):
    out = module(*inputs)
    return out if isinstance(out, torch.Tensor) else torch.stack(tuple(out), -1)


@pytest.fixture(params=[*LAYERS, *VARIANTS, *MODELS])
def case(request):
    return Case(request.param)


def test_every_public_layer_is_covered():
    assert {*LAYERS, "ChannelsFirst"} == {name for name in layers.__all__ if name[0].isupper()}


@pytest.fixture(params=[*LAYERS, *VARIANTS])
def layer_case(request):
    return Case(request.param)


@pytest.mark.parametrize("grad", [False, True])
def test_each_dense_submodule_is_called_once_and_its_output_is_left_alone(case, grad):
    dense = [
        m for m in case.module.modules() if isinstance(m, nn.Linear | nn.Conv2d | nn.LayerNorm)
    ]
    calls = {module: [] for module in dense}

    def record(module, inputs, output):
        if isinstance(module, nn.Conv2d):
            assert inputs[0].shape[1] == module.in_channels
        calls[module].append((output, output.clone()))

    for module in dense:
        module.register_forward_hook(record)
    with torch.set_grad_enabled(grad):
        case.module(*case.inputs(1, 130, 150))
    assert {len(outputs) for outputs in calls.values()} == {1}
    assert all(torch.equal(*outputs[0]) for outputs in calls.values())


@pytest.fixture
def thin_bands(monkeypatch):
    for name, value in {"_BAND_ELEMENTS": 1, "_FEWEST_TOKENS": 100, "_ROWS_PER_REACH": 2}.items():
        monkeypatch.setattr(_bands, name, value)


@pytest.mark.parametrize("size", [(2, 61, 35), (1, 96, 7)])
def test_bands_give_what_the_whole_map_does(case, size, thin_bands):
    inputs = case.inputs(*size)
    whole = run(case.module, inputs)  # with gradients there are no bands
    with torch.no_grad():
        torch.testing.assert_close(run(case.module, inputs), whole, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_only_a_layer_as_it_was_built_works_in_bands(thin_bands, monkeypatch):
    block, x = copy.deepcopy(layers.DualStreamBlock(DIM)), torch.rand(2, 1, 36, 20, DIM)
    heights, forward = [], block.norm.forward
    monkeypatch.setattr(block.norm, "forward", lambda x: heights.append(x.shape[2]) or forward(x))
    block(x)
    with block.within.qkv.register_forward_hook(lambda *_: None):
        block(x)
    block.within = layers.WindowAttention(DIM, shift=True)
    block(x)
    assert heights == [12, 12, 12, 36, 36]


def test_wrong_ranks_and_layouts_are_named(layer_case):
    x, *others = layer_case.inputs()
    wrong = [x.flatten(-3, -2), x[None, None], x.movedim(-1, -3)]
    wrong += [] if layer_case.name == "GaussianAFLB" else [x[None]]
    for tensor in wrong:
        with pytest.raises(ValueError, match=r"B, H, W, C\) tensor"):
            layer_case.module(tensor, *others)


def test_channels_first_gives_the_same_maps(layer_case):
    inputs = layer_case.inputs()
    out = layers.ChannelsFirst(layer_case.module)(*(x.movedim(-1, -3).contiguous() for x in inputs))
    expected = layer_case.module(*inputs)
    if isinstance(out, tuple):
        out, expected = torch.stack(out), torch.stack(expected)
    torch.testing.assert_close(out.movedim(-3, -1) if out.ndim > 3 else out, expected)


def test_pickling(case):
    inputs = case.inputs()
    assert torch.equal(
        run(pickle.loads(pickle.dumps(case.module)), inputs), run(case.module, inputs)
    )


def test_torch_func_gives_the_same_gradients(case):
    inputs, weights = tuple(case.inputs(1, 40, 70)), dict(case.module.named_parameters())

    def cost(weights):
        call = partial(torch.func.functional_call, case.module, weights)
        return run(lambda *x: call(x), inputs).square().mean()

    gradients = torch.func.grad(cost)(weights)
    cost(weights).backward()
    for name, weight in weights.items():
        if weight.requires_grad:
            torch.testing.assert_close(gradients[name], weight.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_export_leaves_height_and_width_open(layer_case):
    inputs, open_size = tuple(layer_case.inputs(2, 100, 200)), torch.export.Dim.DYNAMIC
    shapes = [{x.ndim - 3: open_size, x.ndim - 2: open_size} for x in inputs]
    exported = torch.export.export(layer_case.module, inputs, dynamic_shapes=shapes).module()
    for size in [(96, 192), (77, 131), (130, 260)]:
        inputs = layer_case.inputs(2, *size)
        torch.testing.assert_close(
            run(exported, inputs), run(layer_case.module, inputs), atol=1e-4, rtol=1e-4
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gfrrn", "grl"])
def test_lora_on_the_projections_trains_and_changes_the_output(name):
    import peft

    model, inputs = MODELS[name](), [torch.rand(1, 3, 40, 70)]
    before = run(model, inputs)
    peft.inject_adapter_in_model(peft.LoraConfig(target_modules=["qkv", "proj", "stem"]), model)
    run(model, inputs).square().sum().backward()
    ups = [p for key, p in model.named_parameters() if "lora_B" in key]
    assert len(ups) > 8 and all(p.grad.any() for p in ups)
    for p in ups:
        nn.init.normal_(p, std=0.1)
    assert not torch.allclose(run(model, inputs), before, atol=1e-4)


def test_backward_reaches_every_trainable_parameter(case):
    module = shaken(case.module, 0.1).train()
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            parameter.data.abs_()  # no narrow ReLU is dead by chance
    out = run(module, case.inputs(height=40, width=70))
    (out * torch.randn_like(out)).sum().backward()
    trainable = {name: p.grad for name, p in module.named_parameters() if p.requires_grad}
    assert [
        name for name, grad in trainable.items() if grad is None or not grad.isfinite().all()
    ] == []
    # A gate with one or two hidden units and no bias can still be dead on one batch.
    silent = [name for name, grad in trainable.items() if not grad.any()]
    assert [name for name in silent if "cutoff" not in name and "channel_gate" not in name] == []


@pytest.mark.parametrize("size", [(1, 1), (1, 37), (33, 2), (31, 65)])
@pytest.mark.parametrize("training", [False, True])
def test_any_size(case, size, training):
    inputs = case.inputs(1, *size)
    out = case.module.train(training)(*inputs)
    out = out if isinstance(out, torch.Tensor) else out[0]
    assert out.isfinite().all()
    if case.name in MODELS:
        scale = getattr(case.module.config, "scale", 1)
        assert out.shape == (1, 3, size[0] * scale, size[1] * scale)
    elif case.name != "WindowImportanceEstimator":
        assert out.shape == (*inputs[0].shape[:-1], DIM)


def test_batch_items_do_not_affect_each_other(case):
    inputs = case.inputs(batch=3, height=40, width=70)
    axis = case.layouts[0].split().index("B")
    alone = run(case.module, [x.narrow(axis, 1, 1) for x in inputs])
    torch.testing.assert_close(
        run(case.module, inputs).narrow(axis, 1, 1), alone, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("how", ["autocast", "cast"])
def test_bfloat16(case, how):
    inputs = case.inputs()
    expected = run(case.module, inputs)
    if how == "cast":
        case.module.bfloat16()
        inputs = [x.bfloat16() for x in inputs]
    with torch.autocast("cpu", torch.bfloat16, enabled=how == "autocast"):
        out = run(case.module, inputs)
    out.float().sum().backward()
    assert (out - expected).norm() < 0.05 * expected.norm()


@pytest.mark.slow
def test_compiles_without_a_graph_break(case):
    torch.compiler.reset()
    inputs = case.inputs()
    compiled = torch.compile(case.module, fullgraph=True, backend="eager")
    torch.testing.assert_close(
        run(compiled, inputs), run(case.module, inputs), atol=1e-4, rtol=1e-4
    )


@pytest.mark.slow
def test_inductor_compiles_a_bfloat16_training_step():
    block, x = (
        shaken(layers.DualStreamBlock(32, window=4, attention="window")),
        torch.rand(2, 1, 4, 8, 32),
    )
    gradients = []
    for module in (block, torch.compile(block, fullgraph=True)):
        with torch.autocast("cpu", torch.bfloat16):
            gradients += torch.autograd.grad(module(x).square().sum(), list(block.parameters()))[:1]
    assert (gradients[0] - gradients[1]).norm() < 0.05 * gradients[0].norm()


def test_deep_copy_is_equal_and_independent(case):
    inputs = case.inputs()
    expected, twin = run(case.module, inputs), copy.deepcopy(case.module)
    shaken(case.module)
    assert torch.equal(run(twin, inputs), expected)


def test_save_and_load(case, tmp_path):
    if isinstance(case.module, HubModel):
        case.module.save_pretrained(tmp_path)
        loaded = rr.from_pretrained(tmp_path)
        assert loaded.config == case.module.config
        assert not loaded.training
    else:
        loaded = case.build().eval()
        loaded.load_state_dict(load(save(case.module.state_dict())))
    inputs = case.inputs()
    assert torch.equal(run(loaded, inputs), run(case.module, inputs))


def test_built_under_inference_mode_runs(case):
    inputs = case.inputs()
    with torch.inference_mode():
        twin = case.build().eval()
        twin.load_state_dict(case.module.state_dict())
    with torch.no_grad():
        assert torch.equal(run(twin, inputs), run(case.module, inputs))


def test_nothing_goes_stale(case):
    module, inputs = case.module, case.inputs()

    @torch.inference_mode()
    def infer(module=module, dtype=torch.float32):
        return run(module, [x.to(dtype) for x in inputs])

    first, weights = infer(), copy.deepcopy(module.state_dict())
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    run(module, inputs).square().sum().backward()
    optimizer.step()
    fresh = case.build().eval()
    fresh.load_state_dict(module.state_dict())
    assert not torch.equal(infer(), first)
    assert torch.equal(infer(), infer(fresh))
    module.load_state_dict(weights)
    assert torch.equal(infer(), first)
    torch.testing.assert_close(
        infer(module.double(), torch.double), first.double(), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_model_loaded_under_inference_mode_runs_and_trains(name, tmp_path):
    MODELS[name]().save_pretrained(tmp_path)
    with torch.inference_mode():
        model = rr.from_pretrained(tmp_path)
    x = torch.rand(1, 3, 20, 24)
    rr.restore(model, x)
    run(model.train(), [x]).sum().backward()
    assert all(p.grad is not None for p in model.parameters() if p.requires_grad)


@pytest.mark.parametrize("attention", ["window", "agent", "scored_agent"])
@pytest.mark.parametrize(("mask", "tuning"), [("hard", "frozen"), ("none", "full")])
def test_ablations_are_options(attention, mask, tuning):
    model = small_gfrrn(attention=attention, frequency_mask=mask, tuning=tuning)
    kinds = {type(module) for module in model.modules()}
    assert (layers.DynamicAgentAttention in kinds) == (attention != "window")
    assert (layers.GaussianAFLB in kinds) == (mask != "none")
    assert layers.Mona not in kinds
    assert {p.requires_grad for p in model.backbone.parameters()} == {tuning == "full"}
    run(model, [torch.rand(1, 3, 9, 9)]).sum().backward()
    assert all(p.grad is not None for p in model.parameters() if p.requires_grad)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_matches_the_cpu_on_fused_kernels(case):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    inputs = case.inputs(height=40, width=70)
    expected = run(case.module, inputs)
    fused = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION]
    with sdpa_kernel(fused), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        out = run(case.module.cuda(), [x.cuda() for x in inputs])
        out.sum().backward()
    torch.testing.assert_close(out.cpu(), expected, atol=1e-4, rtol=1e-4)
