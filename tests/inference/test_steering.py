"""Masks, scores, bytes, threads and other people's networks."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from small_models import photo, small_gfrrn, small_grl
from torch import nn

import reflectremove as rr
from reflectremove._utils import devices
from reflectremove.inference.runner import Runner


class Darken(nn.Module):
    def __init__(self, pack=lambda x: x):
        super().__init__()
        self.gain, self.pack, self.seen = nn.Parameter(torch.tensor(0.5)), pack, []

    def forward(self, x):
        self.seen.append(x)
        return self.pack(x * self.gain)


@pytest.mark.parametrize("seed", range(12))
def test_black_comes_back_exactly_and_white_changes(seed):
    rng, model = np.random.default_rng(seed), [small_gfrrn(), small_grl(depths=(1,))][seed % 2]
    cells = rng.random(rng.integers(1, 7, 2)) < 0.4
    pixels = photo(*np.array(cells.shape) * 30) / 255
    white = cells.repeat(30, 0).repeat(30, 1)
    changed = (rr.restore(model, pixels, mask=cells) != pixels).any(2)
    assert not changed[~white].any() and changed[15::30, 15::30][cells].all()


def test_the_change_fades_in_and_is_whole_inside_and_at_the_photos_edge():
    pixels, mask = np.full((300, 400, 3), 200, np.uint8), np.zeros((300, 400), bool)
    mask[100:200, 250:] = True
    row = rr.restore(Darken(), pixels, mask=mask)[150, :, 0].astype(int)
    assert row[249] == 200 and row[300] == row[-1] == 100 and np.abs(np.diff(row)).max() <= 6
    assert rr.restore(Darken(), pixels, mask=mask, strength=0.5)[150, 300, 0] == 150


def test_each_small_region_gets_a_close_look():
    model, mask = Darken(), np.zeros((1000, 1500), np.uint8)
    mask[100:200, 100:200] = mask[700:800, 1200:1300] = 255
    pixels = photo(1000, 1500)
    rr.restore(model, pixels, mask=mask)
    _, first, _ = model.seen
    np.testing.assert_allclose(first[0].permute(1, 2, 0) * 255, pixels[38:262, 38:262], atol=1e-3)


def test_a_shut_gate_changes_nothing_unless_forced_or_masked():
    model, pixels = small_gfrrn(gate=True, gate_threshold=0.5, gate_allowance=0.1), photo()
    model.gate.bias.fill_(-30)
    assert rr.reflection_score(model, pixels) < 0.01
    assert len(rr.reflection_score(model, torch.rand(2, 3, 9, 9))) == 2
    np.testing.assert_array_equal(out := rr.restore(model, pixels), pixels)
    assert not np.shares_memory(out, pixels)
    for options in ({"force": True}, {"mask": np.ones((1, 1))}):
        np.testing.assert_array_equal(
            rr.restore(model, pixels, **options), rr.restore(small_gfrrn(), pixels)
        )
    with pytest.raises(ValueError, match="no gate"):
        rr.reflection_score(small_grl(), pixels)


def test_fast_skips_the_second_look():
    fast = rr.restore(small_gfrrn(second_look=True), photo(), fast=True)
    np.testing.assert_array_equal(fast, rr.restore(small_gfrrn(), photo()))


def test_bytes_in_give_bytes_out_with_their_metadata():
    (exif := Image.Exif())[271] = "Acme"
    Image.fromarray(photo()).save(file := io.BytesIO(), "PNG", exif=exif)
    model, light = small_gfrrn(), io.BytesIO()
    out = rr.restore(model, file.getvalue(), reflection=light)
    assert out == rr.restore(model, io.BytesIO(file.getvalue()))
    assert (out, light.getvalue()) == rr.separate(model, file.getvalue())
    assert Image.open(io.BytesIO(out)).getexif()[271] == "Acme"
    clean, removed = rr.separate(model, photo())
    np.testing.assert_array_equal(Image.open(io.BytesIO(out)), clean)
    np.testing.assert_array_equal(removed, (photo().astype(int) - clean).clip(0))


def test_threads_that_share_a_model_in_train_mode_get_the_serial_result():
    model, inside, gone = small_grl(drop_path=0.9).train(), threading.Barrier(2), threading.Event()
    expected = rr.restore(model, photo())

    def hold_one_until_the_other_has_left(*_):
        if inside.wait(30):
            gone.wait(30)

    model.register_forward_pre_hook(hold_one_until_the_other_has_left)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: (rr.restore(model, photo()), gone.set())[0], range(2)))
    np.testing.assert_array_equal(results, [expected] * 2)
    assert all(module.training for module in model.modules())


def test_torch_hub_loads_a_shipped_model(denoiser):
    model = torch.hub.load(str(Path(__file__).parents[2]), "grl", source="local", pretrained=True)
    assert torch.equal(model.stem.weight, denoiser.stem.weight)


PACKS = {
    "tuple": lambda t: (t, 0 * t),
    "dict": lambda t: {"reflection": 0 * t, "transmission": t},
    "list": lambda t: [t, 0 * t],
    "stages": lambda t: [0 * t, 0 * t, 0 * t, t],
    "stages of tuples": lambda t: [(0 * t, t), (t, 0 * t)],
}


@pytest.mark.parametrize("pack", PACKS)
def test_any_form_of_output(pack):
    model, x = Darken(PACKS[pack]), torch.rand(2, 3, 16, 16)
    np.testing.assert_array_equal(rr.restore(model, photo()), rr.restore(Darken(), photo()))
    rr.UnifiedLoss(perceptual=0)(model(x), x, x).backward()
    assert model.gain.grad < 0


def test_the_wrapper_states_normalisation_multiple_and_size():
    inner = Darken()
    model = rr.Wrapped(inner, mean=0.5, std=0.25, multiple=48, working_size=64)
    assert rr.restore(model, np.full((300, 300, 3), 0.9)) == pytest.approx(0.7, abs=1e-3)
    assert inner.seen[0].shape == (1, 3, 96, 96) and inner.seen[0].mean() == pytest.approx(1.6)
    enlarger = nn.Upsample(scale_factor=2)
    assert rr.restore(rr.Wrapped(enlarger, task="sr", scale=2), photo()).shape == (80, 112, 3)
    with pytest.raises(ValueError, match="Wrapped"):
        rr.restore(enlarger, photo())


def test_apples_out_of_memory_leads_to_smaller_tiles():
    def little_memory(x):
        if x.shape[-1] > 100:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")
        return x

    pixels = photo(200, 200) // 2 * 2
    model = rr.Wrapped(Darken(little_memory), task="denoise")
    np.testing.assert_array_equal(rr.restore(model, pixels), pixels // 2)


def test_verbose_names_an_apple_gpu():
    model = small_grl()
    model.parameters = lambda: iter(
        [SimpleNamespace(device=torch.device("mps"), dtype=torch.float)]
    )
    assert str(Runner(model, "auto")).startswith("mps, float32")


def test_auto_passes_over_a_card_with_no_kernels(monkeypatch):
    def no_kernels(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch, "ones", no_kernels)
    with pytest.warns(UserWarning, match="no kernel image"):
        assert devices.pick_device().type == "cpu"


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
def test_float32_on_cuda_is_not_tf32():
    before = torch.backends.cudnn.conv.fp32_precision
    first, second = (devices.computing_in(torch.float32, torch.device("cuda")) for _ in range(2))
    first.__enter__()
    with second:  # as two threads overlap
        first.__exit__(None, None, None)
        assert torch.backends.cudnn.conv.fp32_precision == "ieee" != before
    assert torch.backends.cudnn.conv.fp32_precision == before
