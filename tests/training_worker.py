"""A short run in a process of its own, which can be killed, or launched several times over."""

import os
import signal
import sys

import torch
from safetensors.torch import save_file
from small_models import small_gfrrn

import reflectremove as rr
from reflectremove.layers import Mona

pairs, output = sys.argv[1:]
model, unified, batches = small_gfrrn(gate=True), rr.UnifiedLoss(perceptual=0), []
for module in model.modules():
    if isinstance(module, Mona):
        module.dropout.p = 0.2  # resuming must also repeat random draws


def loss(outputs, *sample):
    batches.append(sample[0])
    if len(batches) == int(os.environ.get("KILL_AT_CALL", 0)):
        os.kill(os.getpid(), signal.SIGKILL)
    return unified(outputs, *sample)


recipe = rr.Recipe(steps=6, batch_size=2, crop=32, save_every=2, warmup_steps=3, optimizer="muon")
rr.train(model, output, recipe, pairs=pairs, photos=f"{pairs}/transmission_layer", loss=loss)
extra = {"first_batch": batches[0]} if torch.distributed.is_initialized() else {}
save_file(model.state_dict() | extra, f"{output}/rank{os.environ.get('RANK', 0)}.safetensors")
