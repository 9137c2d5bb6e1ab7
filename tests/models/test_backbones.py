"""The backbones equal timm's."""

import pytest
import timm
import torch
from safetensors.torch import save_file
from small_models import SWIN_T, shaken

import reflectremove as rr
from reflectremove.models.backbones.swin import Swin
from reflectremove.zoo.backbone_checkpoints import convert_swin


def assert_same_maps(ours, theirs, size, **options):
    image = torch.rand(1, *size, 3)
    planes = ((image - ours.mean) / ours.std).movedim(-1, 1)
    expected = theirs.forward_intermediates(planes, intermediates_only=True, **options)
    torch.testing.assert_close(
        [x.movedim(-1, 1) for x in ours(image)], expected, atol=1e-3, rtol=1e-4
    )


@torch.no_grad()
def test_swin():
    theirs, ours = (
        shaken(timm.create_model("swin_tiny_patch4_window7_224"), 0.02),
        Swin(SWIN_T, "frozen"),
    )
    ours.load_state_dict(convert_swin(theirs.state_dict()))
    assert_same_maps(ours, theirs, (224, 224))


@pytest.mark.parametrize("tuning", ["mona", "lora", "adaptformer", "bitfit"])
@torch.no_grad()
def test_dinov2_at_another_shape_with_each_fresh_tuning(tuning, tmp_path):
    theirs = shaken(
        timm.create_model("vit_small_patch14_dinov2", dynamic_img_size=True, init_values=0.5), 0.02
    )
    save_file(theirs.state_dict(), tmp_path / "timm.safetensors")
    ours = rr.gfrrn(backbone=tmp_path / "timm.safetensors", tuning=tuning).backbone
    assert_same_maps(ours, theirs, (98, 154), indices=[2, 5, 8, 11])
