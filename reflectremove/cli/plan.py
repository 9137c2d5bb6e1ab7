"""Deciding where each picture of a batch goes."""

import mimetypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import PictureError
from ..pictures.folders import format_of, has_picture_suffix, walk
from .report import Report

# Files that lie beside photos and are none.
_SIDECARS = {
    ".aae",
    ".csv",
    ".db",
    ".dop",
    ".ini",
    ".json",
    ".log",
    ".md",
    ".pp3",
    ".txt",
    ".xml",
    ".xmp",
}
_UNWRITTEN = {
    ".arw",
    ".cr2",
    ".cr3",
    ".dng",
    ".exr",
    ".jp2",
    ".jxl",
    ".nef",
    ".pdf",
    ".psd",
    ".raw",
    ".tga",
}


class Job(NamedTuple):
    source: Path
    name: Path  # within the input folder, and so within a folder of masks
    targets: dict[str, Path]  # by role
    right: Path | None


def plan(
    inputs: Sequence[Path], output: Path, extras: Sequence[str], right: Path | None, report: Report
) -> list[Job]:
    """The jobs. Each file that cannot have one goes into `report`."""
    inputs = list(dict.fromkeys(inputs))
    if len(inputs) > 1:  # on a second run, the shell's * matches the output folder too
        inputs = [
            path for path in inputs if not (os.path.isdir(path) and _real(path) == _real(output))
        ]
    to_file = len(inputs) == 1 and not os.path.isdir(inputs[0]) and _names_a_file(output)
    if to_file:
        format_of(output)
    elif output.is_file():
        raise PictureError(f"{output} is a file, but the output must be a folder")
    if right is not None and len(inputs) > 1:
        raise PictureError("with a right view, give one input file or one input folder")
    jobs = []

    def add(source: Path, name: Path, target: Path, second_view: Path | None) -> None:
        if not (to_file or has_picture_suffix(source)):
            if source.suffix.lower() not in _SIDECARS or inputs == [source]:
                report.add(
                    source,
                    "failed" if inputs == [source] else "unsupported",
                    "not a format that is read",
                )
        elif not os.path.isfile(source):
            report.add(source, "failed", "not a file that can be read")
        else:
            beside = {
                role: target.with_name(f"{target.stem}.{role}{target.suffix}") for role in extras
            }
            jobs.append(Job(source, name, {"output": target, **beside}, second_view))

    for given in inputs:
        if not os.path.lexists(given):
            report.add(given, "failed", "no such file or folder")
        elif os.path.isdir(given):
            root, before = output if len(inputs) == 1 else output / _own_name(given), len(jobs)
            # An output folder inside the input holds an earlier run's results, not new work.
            inner = _real(output) if _real(output) != _real(given) else None
            for path in walk(given, lambda path, cause: report.add(path, "failed", cause), inner):
                add(path, name := path.relative_to(given), root / name, right and right / name)
            if len(jobs) == before and len(inputs) == 1:
                report.add(given, "failed", "holds no pictures")
        else:
            add(given, Path(given.name), output if to_file else output / given.name, right)
    if not jobs and not report.count("failed"):
        raise PictureError("none of the inputs is a picture")
    return _without_clashes(jobs, report)


def _real(path: Path) -> str:
    return os.path.realpath(path)


def _own_name(folder: Path) -> str:
    return Path(os.path.abspath(folder)).name


def _names_a_file(output: Path) -> bool:
    media = (mimetypes.guess_type(output)[0] or "").startswith(("image/", "video/"))
    return not output.is_dir() and (
        has_picture_suffix(output) or media or output.suffix.lower() in _UNWRITTEN
    )


def _without_clashes(jobs: list[Job], report: Report) -> list[Job]:
    made = {_real(t) for job in jobs for t in job.targets.values() if _real(t) != _real(job.source)}
    owners: dict[str, Path] = {}
    kept = []
    for job in jobs:
        if _real(job.source) in made:  # an earlier run's output, matched by the same pattern
            continue
        taken = [
            t for t in job.targets.values() if owners.setdefault(_real(t), job.source) != job.source
        ]
        if taken:
            report.add(
                job.source, "failed", f"its output {taken[0]} is taken by {owners[_real(taken[0])]}"
            )
        else:
            kept.append(job)
    return kept
