"""Deciding where each picture of a batch goes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import PictureError
from ..pictures.folders import find_pictures, has_picture_suffix


class Job(NamedTuple):
    source: Path
    output: Path
    reflection: Path | None
    comparison: Path | None
    right: Path | None

    @property
    def targets(self) -> list[Path]:
        return [path for path in (self.output, self.reflection, self.comparison) if path]


def plan(
    inputs: Sequence[Path], output: Path, *, reflection: bool, comparison: bool, right: Path | None
) -> tuple[list[Job], list[str]]:
    """The jobs, and a line for each input that cannot have one."""
    to_file = (
        len(inputs) == 1
        and not inputs[0].is_dir()
        and has_picture_suffix(output)
        and not output.is_dir()
    )
    if output.is_file() and not to_file:
        raise PictureError(f"{output} is a file, but the output must be a folder")
    if right is not None and len(inputs) > 1:
        raise PictureError("with a right view, give one input file or one input folder")

    def job(source: Path, target: Path, second_view: Path | None) -> Job:
        def beside(role: str, wanted: bool) -> Path | None:
            return target.with_name(f"{target.stem}.{role}{target.suffix}") if wanted else None

        return Job(
            source,
            target,
            beside("reflection", reflection),
            beside("comparison", comparison),
            second_view,
        )

    jobs, faults = [], []
    for given in dict.fromkeys(inputs):
        if not given.exists():
            faults.append(f"{given}: no such file or folder")
        elif given.is_dir():
            root = output if len(inputs) == 1 else output / given.resolve().name
            names = [path.relative_to(given) for path in _pictures_outside(given, output)]
            jobs += [job(given / name, root / name, right and right / name) for name in names]
            faults += [] if names else [f"{given}: holds no pictures"]
        elif to_file or has_picture_suffix(given):
            jobs.append(job(given, output if to_file else output / given.name, right))
        elif len(inputs) == 1:  # among several, it is a stray file that the shell's * matched
            faults.append(f"{given}: not the name of a picture")
    if not jobs and not faults:
        faults.append("none of the inputs has the name of a picture")
    return _without_clashes(jobs, faults)


def _pictures_outside(folder: Path, output: Path) -> list[Path]:
    """An output folder inside the input holds an earlier run's results, not new work."""
    found = find_pictures(folder)
    if folder.resolve() not in output.resolve().parents:
        return found
    inner = folder / output.resolve().relative_to(folder.resolve())
    return [path for path in found if inner not in path.parents]


def _without_clashes(jobs: list[Job], faults: list[str]) -> tuple[list[Job], list[str]]:
    owners = {job.source.resolve(): job.source for job in jobs}
    kept = []
    for job in jobs:
        clashes = [
            t for t in job.targets if owners.setdefault(t.resolve(), job.source) != job.source
        ]
        if clashes:
            other = owners[clashes[0].resolve()]
            faults.append(f"{job.source}: its output {clashes[0]} is taken by {other}")
        else:
            kept.append(job)
    return kept, faults
