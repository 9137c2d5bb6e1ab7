"""Use our layers in a network of your own: a two-stream head on a timm Swin tuned with Mona."""

import timm
import torch
from torch import Tensor, nn

from reflectremove.layers import DualStreamBlock, GaussianAFLB, add_mona


class Separator(nn.Module):
    def __init__(self, dim: int = 96) -> None:
        super().__init__()
        swin = timm.create_model(
            "swin_tiny_patch4_window7_224", features_only=True, out_indices=[0]
        )
        self.backbone = add_mona(swin)  # pass pretrained=True above for real work
        self.streams = nn.Parameter(0.02 * torch.randn(2, 1, 1, 1, dim))
        self.frequency = GaussianAFLB(dim, heads=2)
        self.block = DualStreamBlock(dim, heads=2, window=14)
        self.head = nn.Linear(dim, 3)

    def forward(self, image: Tensor) -> Tensor:
        features = self.backbone(image)[0]  # (B, 56, 56, C): channels-last, as our layers want
        streams = self.frequency(features + self.streams, image.permute(0, 2, 3, 1))
        return self.head(self.block(streams))  # (2, B, 56, 56, 3)


model = Separator()
model(torch.rand(1, 3, 224, 224)).square().mean().backward()
print(sum(p.numel() for p in model.parameters() if p.grad is not None), "parameters train")
