"""Take a network that is not ours all the way: train, clean a photo, evaluate and export.

python examples/other_network.py -o runs/other --pairs my_pairs --photos my_photos \\
    --test my_test --clean photo.jpg
"""

import argparse
import json
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import reflectremove as rr

SIDE = 128


class Exchange(nn.Module):
    """Each stream hands the other what its ReLU discards, as in YTMT (Hu and Guo, 2021)."""

    def __init__(self, dim: int, out_dim: int, stride: int = 1) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(dim, out_dim, 3, stride, 1) for _ in range(2))

    def forward(self, streams: list[Tensor]) -> list[Tensor]:
        t, r = (conv(x) for conv, x in zip(self.convs, streams, strict=True))
        return [t.relu() + r.clamp(max=0), r.relu() + t.clamp(max=0)]


class TwoStreamUNet(nn.Module):
    """Maps `(B, 3, H, W)`, centred on 0 and with sides that 16 divides, to (T, R)."""

    def __init__(self, dims: tuple[int, ...] = (16, 32, 48, 64)) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(Exchange(a, b, 2), Exchange(b, b))
            for a, b in zip((3, *dims), dims, strict=False)
        )
        self.up = nn.ModuleList(
            Exchange(a, b) for a, b in zip(dims[::-1], dims[-2::-1], strict=False)
        )
        self.heads = nn.ModuleList(nn.Conv2d(dims[0], 3, 3, padding=1) for _ in range(2))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        skips = [[image.contiguous(memory_format=torch.channels_last)] * 2]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        streams = skips.pop()
        for stage in self.up:
            pairs = zip(stage(streams), skips.pop(), strict=True)
            streams = [
                F.interpolate(x, scale_factor=2, mode="bilinear") + skip for x, skip in pairs
            ]
        change, reflection = (
            F.interpolate(0.25 * head(x).float().contiguous(), image.shape[2:], mode="bilinear")
            for head, x in zip(self.heads, streams, strict=True)
        )
        return image + change, reflection - 0.5


def build() -> nn.Module:
    return rr.Wrapped(TwoStreamUNet(), mean=0.5, multiple=16, working_size=SIDE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--pairs", nargs="*", default=[])
    parser.add_argument("--photos", nargs="*", default=[])
    parser.add_argument("--test", nargs="+", type=Path, required=True)
    parser.add_argument("--clean", type=Path, required=True, help="a photo of any size")
    parser.add_argument("--label", choices=["unified", "difference", "source"], default="unified")
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    recipe = rr.Recipe(
        steps=args.steps,
        seed=args.seed,
        crop=SIDE,
        learning_rate=1e-3,
        synthesis="paper",
        loss={"label": args.label, "perceptual": 0},
        holdout_share=0,
        save_every=1000,
    )
    trained = rr.train(build(), args.output, recipe, pairs=args.pairs, photos=args.photos)
    rr.restore(trained, args.clean, args.output / f"clean{args.clean.suffix}", overwrite=True)
    report = rr.evaluate(trained, args.test)
    scores = [(x["psnr"], f"{s['set']}/{x['name']}") for s in report["sets"] for x in s["scores"]]
    for psnr, name in sorted(scores)[:5]:
        print(f"{psnr:.2f} dB  {name}")
    rr.export_onnx(trained, args.output / "network.onnx", overwrite=True)
    print(json.dumps(report["average"]))
