import numpy as np
import onnxruntime
import pytest
import torch
from skimage.data import coffee

import reflectremove as rr
from reflectremove.zoo.table import WEIGHTS


@pytest.mark.parametrize("name", ["gfrrn_tiny", "grl_tiny_denoise"])
@pytest.mark.slow
def test_onnx_runtime_matches_pytorch(command, tmp_path, name):
    file = tmp_path / "model.onnx"
    assert command("export", "-m", name, "--size", "70x100", "-o", file).returncode == 0
    image = (coffee()[:280:4, :400:4].transpose(2, 0, 1)[None] / 255).astype(np.float32)
    actual = onnxruntime.InferenceSession(file).run(None, {"image": image})
    with torch.no_grad():
        expected = rr.from_pretrained(name)(torch.from_numpy(image))
    np.testing.assert_allclose(
        actual, np.stack(expected if name == "gfrrn_tiny" else [expected]), atol=1e-3, rtol=0
    )
    assert str(WEIGHTS.parent).encode() not in file.read_bytes()
    assert "exists" in command("export", "-m", name, "-o", file).stderr
