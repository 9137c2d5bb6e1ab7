"""What became of each file of a batch."""

import json
from pathlib import Path
from typing import Any, Literal, get_args

from .._utils.atomic import check_replaceable, write_atomically
from .options import complain

Fate = Literal["cleaned", "unchanged", "kept", "failed", "unsupported"]


class Report:
    """Tells stderr as it goes, and may end as a JSON file."""

    def __init__(self, path: Path | None, overwrite: bool) -> None:
        self.path = path
        self.rows: list[dict[str, Any]] = []
        self.earlier: dict[str, dict[str, Any]] = {}
        if path and path.exists():
            try:  # a rerun brings its own report up to date, but replaces no other file
                self.earlier = {
                    row["output"]: row for row in json.loads(path.read_bytes()) if row["outcome"]
                }
            except ValueError, TypeError, KeyError:
                check_replaceable(path, overwrite)

    def add(
        self,
        source: Path,
        outcome: Fate,
        note: str = "",
        output: Path | None = None,
        **measures: float | None,
    ) -> None:
        row = {"input": str(source), "output": output and str(output), "outcome": outcome}
        old = self.earlier.get(str(output), {}) if outcome == "kept" else {}
        self.rows.append(
            row
            | {name: measures.get(name, old.get(name)) for name in ("score", "change")}
            | {"note": note}
        )
        if note:
            complain(f"{source}: {note}")

    def count(self, outcome: Fate) -> int:
        return sum(row["outcome"] == outcome for row in self.rows)

    def close(self) -> None:
        """Write the file, and print the last line."""
        counts = [
            f"{self.count(x)} {x}" for x in get_args(Fate) if x != "unsupported" or self.count(x)
        ]
        print(", ".join(counts) + "; --overwrite replaces those kept" * bool(self.count("kept")))
        if self.path:
            seen = {row["output"] for row in self.rows}  # a run that stops early loses no figures
            rows = self.rows + [
                row for output, row in self.earlier.items() if output and output not in seen
            ]
            rows = sorted(rows, key=lambda row: str(row.get("input")))
            write_atomically(self.path, json.dumps(rows, indent=2).encode() + b"\n")
