"""The unified label and loss, with any network's outputs."""

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

import reflectremove as rr
from reflectremove.losses.unified import exclusion_loss, gradient_loss


def images(count, size=(20, 27), **options):
    return [torch.rand(2, 3, *size, **options) for _ in range(count)]


@pytest.mark.parametrize("kind", ["unified", "difference", "source"])
@pytest.mark.parametrize("size", [(1, 1), (3, 5), (20, 27)])
def test_signed_labels_sum_to_the_input(kind, size):
    blended, transmission, source = images(3, size)
    r, n = rr.unified_label(blended, transmission, kind=kind, reflection=source, signed=True)
    torch.testing.assert_close(transmission + r + n, blended)
    if kind != "unified":
        assert torch.equal(r, source if kind == "source" else blended - transmission)


def test_the_terms_are_the_papers():
    t, r, n, blended, truth = images(5)
    r_label, n_label = rr.unified_label(blended, truth)
    of_t, of_r = (
        0.3 * F.mse_loss(a, b) + 0.6 * gradient_loss(a, b) for a, b in ((t, truth), (r, r_label))
    )
    two = of_t + of_r + exclusion_loss(t, r)
    expected = [
        (t, of_t),
        ((t,), of_t),
        ((t, r), two + 0.2 * F.l1_loss(t + r + n_label, blended)),
        ([t, r, n], two + 0.3 * F.mse_loss(n, n_label) + 0.2 * F.l1_loss(t + r + n, blended)),
    ]
    for outputs, value in expected:
        torch.testing.assert_close(rr.UnifiedLoss(perceptual=0)(outputs, blended, truth), value)


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (20, 27)])
@pytest.mark.parametrize("device", ["cpu", "meta", *["cuda"] * torch.cuda.is_available()])
def test_autocast_on_any_device_and_size(size, device):
    loss = rr.UnifiedLoss(edges=1, features=nn.Conv2d(3, 4, 3))
    outputs = images(3, size, dtype=torch.bfloat16, device=device, requires_grad=True)
    with torch.autocast("cuda" if device == "cuda" else "cpu", torch.bfloat16):
        value = loss(outputs, *images(2, size, device=device))
    value.backward()
    assert value.shape == () and value.dtype == torch.float32 and value.device.type == device
    assert device == "meta" or all(x.grad.isfinite().all() for x in outputs)


def test_the_default_perceptual_term_is_vgg19(monkeypatch):
    """torchvision's network, with the authors' layer numbers, is the reference."""
    reference = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["E"])
    create = timm.create_model

    def without_download(name, pretrained):
        assert (name, pretrained) == ("vgg19.tv_in1k", True)
        model = create(name, mlp_ratio=0.01)
        model.features.load_state_dict(reference.state_dict())
        return model

    monkeypatch.setattr(timm, "create_model", without_download)
    output, truth = images(2, (32, 32))
    normalise = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    weights = {2: 1 / 2.6, 7: 1 / 4.8, 12: 1 / 3.7, 21: 1 / 5.6, 30: 10 / 1.5}
    expected = sum(
        w * F.l1_loss(*(reference[:i](normalise(x)) for x in (output, truth)))
        for i, w in weights.items()
    )
    torch.testing.assert_close(
        rr.UnifiedLoss(mse=0, gradient=0)(output, truth, truth), 0.01 * expected
    )


def test_a_named_feature_network_stays_frozen():
    loss, (output, truth) = (
        rr.UnifiedLoss(mse=0, gradient=0, features="resnet18.a1_in1k").train(),
        images(2),
    )
    before = [x.clone() for x in loss.buffers()]
    assert loss(truth, truth, truth) == 0 < loss(output, truth, truth)
    torch.testing.assert_close(list(loss.buffers()), before)


def test_the_edge_term_sees_shapes_but_not_brightness():
    loss, (truth,) = rr.UnifiedLoss(mse=0, gradient=0, perceptual=0, edges=1), images(1, (32, 32))
    floor = 1e-3  # under each of the four roots
    assert loss(truth + 0.2, truth, truth) == pytest.approx(4 * floor, rel=1e-3)
    # A step of 0.2 is one of 15 horizontal differences at half size, and one of 3 at an eighth.
    step = truth + 0.2 * (torch.arange(32) >= 16)
    expected = 0.2 / 15**0.5 + 0.2 / 3**0.5 + 2 * floor
    assert loss(step, truth, truth) == pytest.approx(expected, rel=1e-3)


def test_wrong_outputs_are_named():
    blended, truth = images(2)
    with pytest.raises(ValueError, match=r"\(T, R, N\)"):
        rr.UnifiedLoss(perceptual=0)(truth[:1], blended, truth)
