"""The names of the tasks."""

from typing import Literal

# For these, a clean photo makes an example.
Synthesised = Literal["denoise", "sr", "real_sr", "jpeg", "demosaic"]
Restoration = Literal[Synthesised, "motion_deblur", "defocus", "defocus_dual", "paired"]
Trained = Literal["reflection", Synthesised, "paired"]
