import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from skimage.data import astronaut, coffee
from skimage.metrics import peak_signal_noise_ratio as psnr
from small_models import shaken, small_grl

import reflectremove as rr
from reflectremove.zoo.table import WEIGHTS

pytestmark = pytest.mark.slow


def planes(pixels):
    return np.asarray(pixels).transpose(2, 0, 1)[None] / np.float32(255)


def test_the_bare_network_matches_pytorch(command, shipped, tmp_path):
    file, image = tmp_path / "model.onnx", planes(coffee()[:280:4, :400:4])
    assert command("export", "--size", "70x100", "-o", file).returncode == 0
    actual = onnxruntime.InferenceSession(file).run(None, {"image": image})
    with torch.no_grad():
        np.testing.assert_allclose(actual, np.stack(shipped(torch.from_numpy(image))), atol=1e-3)
    assert str(WEIGHTS.parent).encode() not in file.read_bytes()
    assert "exists" in command("export", "-o", file).stderr


def test_one_file_does_what_restore_does_at_any_size(command, shipped, tmp_path):
    file = tmp_path / "model.onnx"
    assert command("export", "-o", file).returncode == 0
    session = onnxruntime.InferenceSession(file)
    window = Image.open(WEIGHTS.parent / "examples" / "window.jpg")
    for size in (window.size, (1500, 2100), (190, 90)):
        image = planes(window.resize(size))
        restored, score = session.run(None, {"image": image})
        expected = rr.restore(shipped, tensor := torch.from_numpy(image), precision="float32")
        assert np.abs(restored - expected.numpy()).max() < 1e-3 < np.abs(restored - image).mean()
        assert score == pytest.approx(
            rr.reflection_score(shipped, tensor, precision="float32"), 1e-3
        )
    clean = planes(astronaut())
    np.testing.assert_array_equal(session.run(None, {"image": clean})[0], clean)


@pytest.mark.parametrize(
    "options",
    [{"fold": 2}, {"task": "sr", "scale": 2}, {"task": "demosaic"}, {"task": "defocus_dual"}],
    ids=str,
)
def test_grl_exports_at_any_size(options, tmp_path):
    model = shaken(small_grl(depths=(3 if "fold" in options else 1,), **options))
    session = onnxruntime.InferenceSession(rr.export_onnx(model, tmp_path / "model.onnx"))
    for height, width in ((70, 100), (32, 16), (5, 7)):
        views = [planes(x[:height, :width]) for x in (coffee(), astronaut())]
        left, *right = map(torch.from_numpy, views := views[: model.config.in_channels // 3])
        expected = rr.restore(model, left, right=right[0] if right else None, precision="float32")
        (restored,) = session.run(None, {"image": np.concatenate(views, 1)})
        assert psnr(expected.numpy(), restored + 1e-9, data_range=1) > 70
