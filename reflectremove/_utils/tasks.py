"""The names of the tasks."""

from typing import Literal

Synthesised = Literal["denoise", "sr", "jpeg", "demosaic"]  # a clean photo makes an example
Restoration = Literal[Synthesised, "real_sr", "motion_deblur", "defocus", "defocus_dual", "paired"]
Trained = Literal["reflection", Synthesised, "paired"]
