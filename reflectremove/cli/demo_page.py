"""A local web page for trying the models."""

import os
import tempfile
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import WeightsError, needs_extra
from ..inference.api import restore
from ..pictures.comparison import side_by_side
from ..pictures.reading import read_picture
from ..zoo.loading import from_pretrained
from ..zoo.table import DEFAULT, list_pretrained

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
with needs_extra("demo"):
    import gradio as gr


def build(scratch: Path, device: str = "auto") -> gr.Blocks:
    """The page. Results are written under `scratch`."""
    load = lru_cache(maxsize=2)(lambda name: from_pretrained(name, device=device))

    def run(upload: str | None, name: str, strength: float) -> tuple[Any, Any]:
        if upload is None:
            return None, gr.update(value=None, interactive=False)
        source = Path(upload)
        output = Path(tempfile.mkdtemp(dir=scratch)) / f"{source.stem}.restored{source.suffix}"
        try:
            restore(load(name), source, output, strength=strength)
        except (ValueError, WeightsError) as error:
            raise gr.Error(
                escape(str(error).replace(upload, source.name)), print_exception=False
            ) from error
        previews = side_by_side(
            *(read_picture(path, strip_metadata=True) for path in (source, output))
        )
        halves = np.hsplit(np.asarray(previews.to_pil()), 2)
        return tuple(halves), gr.update(value=str(output), interactive=True)

    names = [name for name in list_pretrained() if "dual_pixel" not in name]  # that needs two files
    with gr.Blocks(
        title="reflectremove", analytics_enabled=False, delete_cache=(3600, 3600)
    ) as page:
        gr.Markdown("# reflectremove\nYour photo stays on this computer.")
        with gr.Row():
            with gr.Column(scale=1):
                upload = gr.File(label="Photo")  # not `gr.Image`, which re-encodes
                model = gr.Dropdown(names, value=DEFAULT, label="Model")
                strength = gr.Slider(0, 1, value=1, step=0.05, label="Strength")
                download = gr.DownloadButton("Download at full size", interactive=False)
            slider = gr.ImageSlider(
                label="Before and after",
                scale=3,
                format="png",
                interactive=False,
                buttons=["fullscreen"],
            )
        gr.on(
            [upload.change, model.change, strength.change],
            run,
            [upload, model, strength],
            [slider, download],
            trigger_mode="always_last",
            api_name="restore",
        )
    return page


def serve(port: int | None = None, device: str = "auto") -> None:
    """Serve the page on loopback until interrupted."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GRADIO_TEMP_DIR"] = scratch  # so that uploads go when the demo does
        theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])
        build(Path(scratch), device).launch(
            server_name="127.0.0.1",
            server_port=port,
            share=False,
            theme=theme,
            footer_links=[],
            ssr_mode=False,
        )
