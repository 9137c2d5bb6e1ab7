"""Degradations, metrics and the shipped weights, against published figures."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from skimage import data as samples
from skimage.metrics import peak_signal_noise_ratio as psnr
from small_models import shaken, small_gfrrn, write_pairs

import reflectremove as rr
from reflectremove.data.degradations import crop_to_multiple, shrink_bicubic
from reflectremove.data.pairs import read_image, to_tensor
from reflectremove.evaluation.metrics import score
from reflectremove.evaluation.protocols import SET_WEIGHTS
from reflectremove.zoo.table import WEIGHTS


@pytest.mark.parametrize(
    ("quality", "published"), [(10, 27.82), (20, 30.12), (30, 31.48), (40, 32.43)]
)
def test_classic5_jpeg_input_scores(data, quality, published):
    damage = {"task": "jpeg", "quality": quality, "channels": 1}
    report = rr.evaluate(None, data / "restoration/test/Classic5", protocol="grl", **damage)
    assert report["average"]["input_psnr"] == pytest.approx(published, abs=0.005)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_bicubic_matches_set5(data, scale):
    folder = data / "restoration/test/Set5"
    files = zip(
        sorted((folder / "HR").iterdir()),
        sorted((folder / f"LR_bicubic/X{scale}").iterdir()),
        strict=True,
    )
    for large, small in files:
        ours = shrink_bicubic(crop_to_multiple(to_tensor(read_image(large)), scale), scale)
        assert ((ours - to_tensor(read_image(small))) * 255).round().abs().max() <= 1


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_bicubic_matches_pillow_away_from_the_border(scale):
    pixels = np.random.default_rng(0).integers(0, 256, (48, 60), dtype=np.uint8)
    image = to_tensor(pixels.T)  # Pillow shrinks across first, MATLAB down
    expected = Image.fromarray(pixels).resize((60 // scale, 48 // scale), Image.BICUBIC)
    np.testing.assert_allclose(
        255 * shrink_bicubic(image, scale)[0, 2:-2, 2:-2].T,
        np.asarray(expected)[2:-2, 2:-2],
        atol=1e-3,
    )


def test_the_protocols_differ_as_the_papers_do():
    truth = np.full((3, 16, 16), 100 / 255)
    output = truth + np.array([1.4, 10, 10])[:, None, None] / 255
    of_error = lambda levels: 20 * np.log10(255 / levels)  # noqa: E731
    assert score(output, truth, "stored")[0] == pytest.approx((of_error(1) + 2 * of_error(10)) / 3)
    assert score(output, truth, "gfrrn")[0] == pytest.approx((of_error(1.4) + 2 * of_error(10)) / 3)
    assert score(output, truth, "grl")[0] == pytest.approx(of_error((201 / 3) ** 0.5))


def test_grl_ssim_is_the_zero_padded_formula():
    a, b = (torch.randint(0, 256, (2, 1, 20, 24)).double() / 255).unbind()
    taps = (-((torch.arange(11.0).double() - 5) ** 2) / 4.5).softmax(0)
    ma, mb, aa, bb, ab = (
        F.conv2d(x, torch.outer(taps, taps)[None, None], padding=5)
        for x in (a, b, a * a, b * b, a * b)
    )
    top = (2 * ma * mb + 1e-4) * (2 * (ab - ma * mb) + 9e-4)
    expected = (top / ((ma**2 + mb**2 + 1e-4) * (aa - ma**2 + bb - mb**2 + 9e-4))).mean()
    assert score(a.numpy(), b.numpy(), "grl")[1] == pytest.approx(expected.item())


@pytest.mark.parametrize("protocol", ["stored", "gfrrn"])
def test_scoring_another_methods_outputs(command, tmp_path, protocol):
    pairs = write_pairs(tmp_path / "sets" / "[red]mine")
    arguments = [
        "evaluate",
        pairs.parent,
        "--protocol",
        protocol,
        "--json",
        tmp_path / "s.json",
        "--outputs",
    ]
    (theirs := tmp_path / "theirs").mkdir()
    for path in (pairs / "transmission_layer").iterdir():
        Image.fromarray(np.asarray(Image.open(path)) + 2).save(theirs / path.name)
    done = command(*arguments, theirs)
    report = json.loads((tmp_path / "s.json").read_text())
    assert "[red]mine" in done.stdout and f"Protocol {protocol}" in done.stdout
    assert report["protocol"] == protocol and report["sets"][0]["pictures"] == 4
    assert report["average"]["psnr"] == pytest.approx(20 * np.log10(255 / 2), abs=0.05)
    assert 20 < report["average"]["input_psnr"] < 35
    assert "no picture named 0" in command(*arguments, pairs.parent).stderr


def test_the_shipped_gfrrn_cleans_the_example(shipped):
    blended = np.asarray(Image.open(WEIGHTS.parent / "examples" / "window.jpg"))
    assert (
        psnr(samples.coffee(), rr.restore(shipped, blended)) > psnr(samples.coffee(), blended) + 3
    )


@pytest.mark.parametrize("grey", [False, True])
def test_the_shipped_denoiser_denoises(denoiser, grey):
    clean = samples.astronaut()[:160, 140:300, 1 if grey else slice(None)]
    noisy = (
        (clean + np.random.default_rng(0).normal(0, 25, clean.shape))
        .clip(0, 255)
        .round()
        .astype(np.uint8)
    )
    assert psnr(clean, rr.restore(denoiser, noisy)) > psnr(clean, noisy) + 8


def test_the_shipped_gfrrn_on_the_test_sets(shipped, data):
    report = rr.evaluate(
        shipped,
        [data / "reflection/test" / name for name in SET_WEIGHTS],
        weights=list(SET_WEIGHTS.values()),
    )
    assert report["average"]["input_psnr"] == pytest.approx(23.00, abs=0.01)
    assert report["average"]["psnr"] >= 26.6  # 26.85 in float32
    for row in report["sets"]:
        assert row["psnr"] > row["input_psnr"] + (row["set"] == "objects50")


def test_the_shipped_denoiser_on_the_test_sets(denoiser, data):
    white = rr.evaluate(denoiser, data / "restoration/test/CBSD68", sigma=25)["average"]
    camera = rr.evaluate(denoiser, data / "restoration/camera_noise_test")["average"]
    assert camera["input_psnr"] == pytest.approx(34.70, abs=0.01)
    assert white["psnr"] >= 30.5 and camera["psnr"] >= 37.0


def test_the_shipped_denoiser_leaves_no_seams_and_spares_a_clean_photo(denoiser):
    clean = samples.coffee()[:256, :384]
    noise = np.random.default_rng(0).normal(0, 25, clean.shape)
    noisy = (clean + noise).clip(0, 255).round().astype(np.uint8)
    tiled, whole = (rr.restore(denoiser, noisy, tile=tile) for tile in (128, 384))
    assert psnr(clean, tiled) == pytest.approx(psnr(clean, whole), abs=0.05)
    errors = [np.square(x - clean.astype(float)).mean((0, 2)) for x in (tiled, whole)]
    assert (errors[0] / errors[1]).max() < 1.15  # in every column
    assert psnr(clean, rr.restore(denoiser, clean)) > 40


def test_the_shipped_upscaler_beats_bicubic():
    truth = Image.fromarray(samples.astronaut()[:256, 100:356])
    small = truth.resize((64, 64), Image.Resampling.BICUBIC)
    ours = rr.restore(rr.grl(task="real_sr", pretrained=True), small)
    ours, plain = (
        psnr(np.asarray(truth), np.asarray(x))
        for x in (ours, small.resize(truth.size, Image.BICUBIC))
    )
    assert ours > plain + 0.6


def test_evaluate_gives_each_pictures_scores_its_outputs_and_its_provenance(tmp_path):
    model, pairs = small_gfrrn(), write_pairs(tmp_path / "mine")
    report = rr.evaluate(model, pairs, save_to=tmp_path / "out", metrics={"l1": F.l1_loss})
    for picture in report["sets"][0]["scores"]:
        name = f"{picture['name']}.png"
        saved, truth = (
            np.asarray(Image.open(f / name))
            for f in (tmp_path / "out/mine", pairs / "transmission_layer")
        )
        assert picture["l1"] == pytest.approx(np.abs(saved / 255 - truth / 255).mean(), abs=5e-4)
    assert rr.evaluate(None, pairs, outputs=tmp_path / "out")["average"]["psnr"] == pytest.approx(
        report["average"]["psnr"], abs=0.01
    )
    assert report["weights_sha256"] != rr.evaluate(shaken(model), pairs)["weights_sha256"]


def test_each_picture_gets_its_own_noise(tmp_path):
    (folder := tmp_path / "my_photos").mkdir()
    for number in range(3):
        Image.new("RGB", (16, 16), "gray").save(folder / f"IMG_{number}.png")
    scores = rr.evaluate(None, folder, task="denoise")["sets"][0]["scores"]
    assert len({picture["input_psnr"] for picture in scores}) == 3
