"""Run the benchmarks: `python -m benchmarks [GROUP ...] [--device cuda]`, from the checkout."""

import argparse

import torch

from . import exported, interfaces, layers, peers, photos

GROUPS = {
    "photos": photos.run,
    "grl": peers.run_grl,
    "large": peers.run_large,
    "interfaces": interfaces.run,
    "denoiser": interfaces.run_denoiser,
    "onnx": exported.run,
    "layers": layers.run,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "groups", nargs="*", metavar="GROUP", help=f"from {', '.join(GROUPS)}; default all"
)
parser.add_argument("--device", default="cpu")
args = parser.parse_args()
if unknown := set(args.groups) - GROUPS.keys():
    parser.error(f"unknown group {unknown.pop()}")
print(f"torch {torch.__version__}, {args.device}, {torch.get_num_threads()} threads")
for name in args.groups or GROUPS:
    GROUPS[name](args.device)
