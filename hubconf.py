"""Entry points for `torch.hub.load`, which runs this file from a clone."""

from reflectremove import from_pretrained, gfrrn, grl, restore

__all__ = ["from_pretrained", "gfrrn", "grl", "restore"]
dependencies = ["einops", "huggingface_hub", "lazy_loader", "pydantic", "safetensors", "torch"]
