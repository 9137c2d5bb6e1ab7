"""spandrel's GRL, built with explicit geometry: its loader's guesses are wrong for most files."""

import math

import torch
from spandrel.architectures.GRL import GRL

SIZES = {
    "tiny": (64, [4, 4, 4, 4], 2),
    "small": (128, [4, 4, 4, 4], 2),
    "base": (180, [4, 4, 8, 8, 8, 4, 4], 3),
}


def spandrel_grl(
    size,
    window,
    stripe,
    factor,
    channels=(3, 3),
    scale=1,
    head="",
    depths=None,
    img_size=None,
    shift=True,
):
    dim, full_depths, heads = SIZES[size]
    depths = depths or full_depths
    return GRL(
        img_size=img_size or max(window, *stripe),
        in_channels=channels[0],
        out_channels=channels[1],
        embed_dim=dim,
        upscale=scale,
        upsampler=head,
        depths=depths,
        num_heads_window=[heads] * len(depths),
        num_heads_stripe=[heads] * len(depths),
        window_size=window,
        stripe_size=list(stripe),
        stripe_groups=[None, None],
        stripe_shift=shift,
        mlp_ratio=2,
        anchor_window_down_factor=factor,
        local_connection=size == "base",
    ).eval()


@torch.no_grad()
def randomised(model):
    """Every parameter drawn afresh; logit scales run from 3 to past their cap of 100."""
    for name, parameter in model.named_parameters():
        if "logit_scale" in name:
            parameter.uniform_(math.log(3), math.log(130))
        elif parameter.ndim > 1:
            parameter.normal_(0, 0.7 * parameter[0].numel() ** -0.5)
        elif name.endswith("weight"):
            parameter.uniform_(0.1, 0.4)
        else:
            parameter.normal_(0, 0.1)
    return model
