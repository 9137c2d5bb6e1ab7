"""The demo's tasks in plain words, and what each must download first."""

from typing import Any

from huggingface_hub import try_to_load_from_cache

from ...hub.folder import read_manifest
from ...hub.transport import WEIGHTS_FILE
from ...zoo import table
from ...zoo.grl_downloads import cached_files

LABELS = {
    "gfrrn_tiny": "Remove reflections",
    "gfrrn_base": "Remove reflections with the larger, slower model",
    "grl_tiny_denoise": "Remove noise",
    "grl_tiny_upscale": "Enlarge a small picture 4 times",
    "sr_grl_tiny_c3x2": "Enlarge a sharp picture 2 times",
    "bsr_grl_base": "Enlarge a poor picture 4 times, inventing detail (slow)",
    "jpeg_grl_small_c3q20": "Repair JPEG blocks (slow)",
    "db_motion_grl_base_realblur_j": "Remove camera shake (very slow)",
    "db_defocus_single_pixel_grl_base": "Sharpen a missed focus (very slow)",
}


def pending_download(name: str) -> str | None:
    """What loading this model would fetch, in words."""
    if name in table.OFFICIAL:
        return (
            None
            if any(x.exists() for x in cached_files(name))
            else "its weights from GRL's authors, on GitHub"
        )
    backbone = read_manifest(table.WEIGHTS / name)["config"].get("backbone")
    if not backbone or isinstance(
        try_to_load_from_cache(backbone["repo"], WEIGHTS_FILE, revision=backbone["revision"]), str
    ):
        return None
    return f"{backbone['repo']} from the Hugging Face Hub"


def listing() -> list[dict[str, Any]]:
    return [
        {"name": name, "label": label, "enlarges": label.startswith("Enlarge")}
        for name, label in LABELS.items()
    ]
