"""`restore` on arrays and tensors: kinds, options, the small-to-full transfer, tiles and tasks."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from small_models import photo, small_gfrrn, small_grl

import reflectremove as rr
from reflectremove.inference.mosaic import interpolate_mosaic, mosaic
from reflectremove.inference.tiles import run_tiled, spans
from reflectremove.inference.transfer import apply_correction, fit_correction
from reflectremove.pictures.resizing import shrink


@pytest.fixture(params=["gfrrn", "grl"])
def model(request):
    return small_gfrrn() if request.param == "gfrrn" else small_grl()


def tensor(pixels):
    return torch.from_numpy(pixels).permute(2, 0, 1)


KINDS = {
    "uint8": lambda x: x,
    "uint16": lambda x: x.astype(np.uint16) * 257,
    "float16": lambda x: (x / 255).astype(np.float16),
    "float64": lambda x: x / 255,
    "backwards": lambda x: x[::-1].copy()[::-1],
    "tensor": lambda x: (tensor(x) / 255).requires_grad_(),
    "uint8 tensor": tensor,
    "bfloat16 tensor": lambda x: (tensor(x) / 255).bfloat16(),
    "batch": lambda x: torch.stack([tensor(x) / 255] * 2),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_kind_comes_back(model, kind):
    given = KINDS[kind](photo())
    out = rr.restore(model, given, precision="float32")
    assert (type(out), out.shape, out.dtype) == (type(given), given.shape, given.dtype)
    expected = KINDS[kind](rr.restore(model, photo(), precision="float32"))
    a, b = (
        x.detach().double().numpy() if torch.is_tensor(x) else x.astype(float)
        for x in (out, expected)
    )
    assert np.abs(a - b).mean() < 0.01 * b.mean()
    assert (given == KINDS[kind](photo())).all()


def test_grey_and_pil(model):
    grey = photo(channels=1)[..., 0]
    assert (
        rr.restore(model, grey).shape
        == rr.restore(model, torch.from_numpy(grey)).shape
        == grey.shape
    )
    assert rr.restore(model, Image.fromarray(grey.astype(np.uint16) * 257)).mode == "I;16"
    np.testing.assert_array_equal(
        rr.restore(model, Image.fromarray(photo())), rr.restore(model, photo())
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.zeros((3, 9, 9), np.uint8), r"\(H, W, 1 to 4\)"),
        (torch.zeros(9, 9, 3), r"\(C, H, W\)"),
        (np.full((9, 9, 3), 255.0), r"\[0, 1\], got 255"),
        (-torch.ones(3, 9, 9), r"\[0, 1\]"),
        (np.full((9, 9), np.nan), "NaN"),
        (np.zeros((9, 9, 3), int), "uint8, uint16 or floats"),
        (np.zeros((0, 9, 3), np.uint8), "one pixel"),
    ],
)
def test_bad_arrays_say_what_was_expected(model, given, expected):
    with pytest.raises(rr.PictureError, match=expected):
        rr.restore(model, given)


def test_strength(model):
    pixels = photo() / 255
    np.testing.assert_array_equal(rr.restore(model, photo(), strength=0), photo())
    halfway = (pixels + rr.restore(model, pixels)) / 2
    np.testing.assert_allclose(rr.restore(model, pixels, strength=0.5), halfway, atol=1e-5)
    with pytest.raises(ValueError, match="strength"):
        rr.restore(model, pixels, strength=float("nan"))


@pytest.mark.parametrize("channels", [1, 3])
def test_the_second_look_is_the_mean_with_a_larger_mirrored_pass(channels):
    pixels = photo(300, 300, channels) / 255
    first = rr.restore(small_gfrrn(working_size=224), pixels)
    second = rr.restore(small_gfrrn(working_size=288), pixels[:, ::-1])[:, ::-1]
    both = rr.restore(small_gfrrn(working_size=224, second_look=True), pixels)
    assert np.abs(both - (first + second) / 2).mean() < 0.2 * np.abs(first - second).mean() / 2


def test_reflection_and_comparison(tmp_path):
    out = rr.restore(
        small_gfrrn(), photo(), reflection=tmp_path / "r.png", comparison=tmp_path / "c.png"
    )
    np.testing.assert_array_equal(
        Image.open(tmp_path / "r.png"), (photo().astype(int) - out).clip(0)
    )
    np.testing.assert_array_equal(Image.open(tmp_path / "c.png"), np.hstack([photo(), out]))


def test_the_model_and_torch_are_left_as_found(model):
    def snapshot():
        modes = [module.training for module in model.modules()]
        parameters = [
            (p.dtype, p.stride(), p.requires_grad, p.sum().item()) for p in model.parameters()
        ]
        settings = (
            torch.is_grad_enabled(),
            torch.is_autocast_enabled("cpu"),
            torch.get_num_threads(),
        )
        return modes, parameters, settings, torch.get_rng_state().tolist()

    expected = rr.restore(model, photo())
    model.train().head.eval()
    before = snapshot()
    np.testing.assert_array_equal(rr.restore(model, photo()), expected)
    assert snapshot() == before


def test_non_finite_output_is_never_written(model, tmp_path):
    model.stem.bias.data[0] = float("nan")
    with pytest.raises(rr.PictureError, match="not finite"):
        rr.restore(model, photo(), tmp_path / "a.png")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("size", [(700, 900), (20, 31), (5, 4000)])
def test_strips_equal_one_whole_enlargement(size):
    pixels, gain, offset = (
        photo(*size) / 255,
        torch.rand(1, 3, 16, 24),
        torch.rand(1, 3, 16, 24) / 9,
    )
    maps = [F.interpolate(x, size, mode="bilinear", antialias=True)[0] for x in (gain, offset)]
    expected = (maps[0] * tensor(pixels) + maps[1]).permute(1, 2, 0)
    np.testing.assert_allclose(apply_correction(pixels, gain, offset), expected, atol=1e-4)


def test_the_gain_is_the_slope_up_to_the_borders():
    before = torch.rand(1, 3, 20, 24, generator=torch.Generator().manual_seed(0))
    gain, _ = fit_correction(before, 1.5 * before - 0.3)
    torch.testing.assert_close(gain, torch.full_like(gain, 1.5), atol=0.02, rtol=0)


def test_the_transfer_leaves_no_halo_and_keeps_texture():
    truth = np.where(np.arange(1024)[:, None, None] < 500, 0.1, 0.8) * np.ones((1, 256, 3))
    truth += np.random.default_rng(0).normal(0, 0.02, truth.shape)
    veiled = 0.3 + 0.7 * truth
    out = apply_correction(veiled, *fit_correction(shrink(veiled, 64, 16), shrink(truth, 64, 16)))
    assert np.abs((out - truth).mean((1, 2))).max() < 0.025  # an offset alone is off by 0.1
    assert out[:300].std() > 0.95 * veiled[:300].std()


def test_specks_that_are_gone_from_the_small_copy_fade_at_full_size():
    truth = np.full((256, 256, 3), 0.1)
    specked = truth + 0.6 * (np.random.default_rng(0).random((256, 256, 1)) < 0.05)
    out = apply_correction(specked, *fit_correction(shrink(specked, 64, 64), shrink(truth, 64, 64)))
    assert out.std() < 0.4 * specked.std()


@pytest.mark.parametrize("seed", range(40))
def test_tiles_cover_every_pixel_exactly_once(seed):
    rng = np.random.default_rng(seed)
    (height, width), tile, scale = rng.integers(1, 150, 2), rng.integers(16, 70), rng.integers(1, 4)
    expected, out = (
        torch.rand(height * scale, width * scale, 2),
        np.zeros((height * scale, width * scale, 2)),
    )
    margin, unit = rng.integers(0, 20), rng.choice([1, 8, 16])

    def read(rows, columns):
        assert rows.start % 2 == columns.start % 2 == 0
        return expected[
            rows.start * scale : rows.stop * scale, columns.start * scale : columns.stop * scale
        ]

    run_tiled(
        read, out, *(spans(side, tile, margin, unit) for side in (height, width)), lambda _: None
    )
    np.testing.assert_allclose(out, expected, atol=1e-6)


def test_out_of_memory_leads_to_smaller_tiles():
    model, pixels = small_grl(), photo(100, 120)
    expected = rr.restore(model, pixels, tile=32)

    def little_memory(_, inputs):
        if max(inputs[0].shape) > 40:
            raise torch.OutOfMemoryError

    model.register_forward_pre_hook(little_memory)
    np.testing.assert_array_equal(rr.restore(model, pixels), expected)


def test_a_grey_model_keeps_a_colour_photo_in_colour():
    model, pixels = small_grl(channels=1), photo()
    np.testing.assert_array_equal(
        rr.restore(model, pixels)[..., 2], rr.restore(model, pixels[..., 2])
    )


def test_demosaicking_takes_a_mosaic_or_samples_one():
    model, pixels = small_grl(task="demosaic"), photo(41, 57)
    bayer = mosaic(tensor(pixels)[None])[0, 0].numpy()
    assert bayer[:2, :2].tolist() == [
        [pixels[0, 0, 0], pixels[0, 1, 1]],
        [pixels[1, 0, 1], pixels[1, 1, 2]],
    ]
    np.testing.assert_array_equal(rr.restore(model, bayer), rr.restore(model, pixels))
    assert np.abs(rr.restore(model, bayer, strength=0, tile=32) - pixels.astype(int)).mean() < 1


def test_mosaic_interpolation_uses_the_published_taps():
    red_dot = torch.zeros(1, 1, 12, 12)
    red_dot[..., 6, 6] = 8
    red, green, blue = interpolate_mosaic(red_dot)[0]
    assert red[5:8, 5:8].tolist() == [[2, 4, 2], [4, 8, 4], [2, 4, 2]]
    assert (green[6, 6], green[6, 8], blue[6, 6], blue[8, 6], blue[6, 7]) == (4, -1, 6, -1.5, 0)


def test_dual_pixel_needs_two_views():
    model = small_grl(task="defocus_dual")
    left, right = (tensor(photo(seed=seed)) / 255 for seed in (0, 1))
    expected = model(torch.cat([left, right])[None])[0].clamp(0, 1)
    torch.testing.assert_close(rr.restore(model, left, right=right, precision="float32"), expected)
    with pytest.raises(rr.PictureError, match="second view"):
        rr.restore(model, left)
