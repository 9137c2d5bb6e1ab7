"""A batch accounts for every file, and says what it did."""

import json
import os
import threading

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from small_models import photo, small_gfrrn, small_grl
from test_restore_command import save, tree

import reflectremove as rr
from reflectremove.cli import batch
from reflectremove.inference import job


@pytest.fixture
def restore(command, saved_gfrrn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: command("restore", "-m", saved_gfrrn, *arguments)


def test_links_are_followed_and_the_rest_is_named(restore, tmp_path, monkeypatch):
    album, others = tmp_path / "album", ["b.gif", "c.jxl", "d.CR3", "e.mov"]
    save(album / "a.jpg"), save(tmp_path / "elsewhere" / "f.png"), save(album / "locked" / "g.png")
    for name in [*others, "a.xmp"]:
        (album / name).touch()
    for name, target in {"trip": "../elsewhere", "loop": ".", "self.jpg": "self.jpg"}.items():
        (album / name).symlink_to(target)
    listing = type(album).iterdir

    def iterdir(folder):  # permissions do not stop a test that runs as root
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied")
        return listing(folder)

    monkeypatch.setattr(type(album), "iterdir", iterdir)
    done = restore("album", "-o", "out")
    assert tree(tmp_path / "out") == ["a.jpg", "trip/f.png"] and done.returncode == 1
    assert done.stdout == "2 cleaned, 0 unchanged, 0 kept, 3 failed, 4 unsupported\n"
    named = {line.split(": ")[0].removeprefix("album/") for line in done.stderr.splitlines()}
    assert named == {*others, "loop", "locked", "self.jpg"}


def test_a_name_too_long_for_its_extras_fails_alone(restore, tmp_path):
    save(tmp_path / "in" / f"{'a' * 245}.jpg"), save(tmp_path / "in" / "b.jpg")
    (tmp_path / "out").mkdir()
    done = restore("in", "-o", "out", "--comparison")
    assert "too long" in done.stderr and tree(tmp_path / "out") == ["b.comparison.jpg", "b.jpg"]


@pytest.mark.parametrize(("pattern", "made"), [("*", "a.png"), ("**/*.png", "a.png")])
def test_a_pattern_that_matches_the_outputs_leaves_them_alone(restore, tmp_path, pattern, made):
    save(tmp_path / "a.png")
    for _ in range(2):
        done = restore(*tmp_path.glob(pattern), "-o", "out")
        assert done.returncode == 0 and tree(tmp_path / "out") == [made]
    assert (
        done.stdout == "0 cleaned, 0 unchanged, 1 kept, 0 failed; --overwrite replaces those kept\n"
    )


@pytest.mark.parametrize("links", [True, False])
def test_the_second_of_two_writers_is_told(restore, tmp_path, monkeypatch, links):
    def encode_while_another_finishes(*_):
        (tmp_path / "out.png").write_bytes(b"the first")
        return b"the second", []

    def no_links(*_):
        raise PermissionError

    monkeypatch.setattr(job, "encode", encode_while_another_finishes)
    monkeypatch.setattr(os, "link", os.link if links else no_links)
    done = restore(save(tmp_path / "a.png"), "-o", "out.png")
    assert done.returncode == 1 and "exists" in done.stderr
    assert (
        tree(tmp_path) == ["a.png", "out.png"]
        and (tmp_path / "out.png").read_bytes() == b"the first"
    )


def test_a_reflection_is_added_to_a_finished_deep_file(restore, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", photo().astype(np.uint16) * 257)
    assert [
        restore("a.tif", "-o", "b.tif", *more).returncode for more in ([], ["--reflection"])
    ] == [0, 0]
    assert tifffile.imread(tmp_path / "b.reflection.tif").dtype == np.uint16


def test_an_output_in_an_unknown_format_is_refused(restore, tmp_path):
    done = restore(save(tmp_path / "a.png"), "-o", "clean.gif")
    assert ".jpg, .jpeg" in done.stderr and not (tmp_path / "clean.gif").exists()


def test_the_report_and_the_copy_of_a_clean_photo(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = small_gfrrn(gate=True, gate_threshold=0.5)
    files = [save(tmp_path / "in" / f"{seed}.jpg", seed) for seed in range(2)]
    logits = np.log([(p := rr.reflection_score(model, file)) / (1 - p) for file in files])
    model.gate.bias -= logits.mean()
    model.gate.weight *= 100
    model.gate.bias *= 100
    model.save_pretrained("model")
    (tmp_path / "in" / "bad.jpg").touch()
    arguments = ["restore", "in", "-o", "out", "-m", "model", "--report", "report.json"]
    assert command(*arguments).stdout == "1 cleaned, 1 unchanged, 0 kept, 1 failed\n"
    *rows, bad = json.loads((tmp_path / "report.json").read_text())
    assert (bad["outcome"], bad["note"]) == ("failed", "the file is empty")
    for row, file in zip(rows, files, strict=True):
        copied = (tmp_path / row["output"]).read_bytes() == file.read_bytes()
        assert (
            copied
            == (row["score"] < 0.5)
            == (row["outcome"] == "unchanged")
            == (row["change"] == 0)
        )
        assert row["score"] == rr.reflection_score(model, file)
    command(*arguments)
    assert json.loads((tmp_path / "report.json").read_text())[:2] == [
        r | {"outcome": "kept"} for r in rows
    ]
    assert command(*arguments, "--force", "--overwrite").stdout.startswith("2 cleaned")
    assert "exists" in command(*arguments[:-1], files[0]).stderr


def test_a_folder_of_masks(restore, tmp_path):
    save(tmp_path / "in" / "day" / "a.png"), save(tmp_path / "in" / "b.png")
    (tmp_path / "masks" / "day").mkdir(parents=True)
    Image.fromarray(np.uint8([[0, 255]])).save(tmp_path / "masks" / "day" / "a.bmp")
    done = restore("in", "-o", "out", "--mask", "masks", "--fast")
    changed = np.asarray(Image.open(tmp_path / "out" / "day" / "a.png")) != photo()
    assert changed[:, 28:].any() and not changed[:, :28].any()
    assert "no mask named b" in done.stderr and tree(tmp_path / "out") == ["day/a.png"]


def test_two_models_run_in_order(restore, saved_grl, tmp_path):
    restore(save(tmp_path / "a.png"), "-m", saved_grl, "-o", "b.png")
    expected = rr.restore(small_grl(), rr.restore(small_gfrrn(), photo()))
    np.testing.assert_array_equal(Image.open(tmp_path / "b.png"), expected)


@pytest.fixture
def album(tmp_path):
    """Enough photos, and threads, for two jobs at once."""
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield [save(tmp_path / "in" / f"{seed}.png", seed) for seed in range(8)]
    assert torch.get_num_threads() == 2
    torch.set_num_threads(threads)


def test_two_jobs_run_at_once_and_keep_their_own_results(restore, album, tmp_path, monkeypatch):
    meeting = threading.Barrier(2, timeout=60)

    def meet(*arguments, **options):
        meeting.wait()
        return job.run_job(*arguments, **options)

    monkeypatch.setattr(batch, "run_job", meet)
    album.pop().write_bytes(b"")
    assert restore("in", "-o", "out").stdout == "7 cleaned, 0 unchanged, 0 kept, 1 failed\n"
    for file in album:
        expected = np.asarray(rr.restore(small_gfrrn(), file), int)
        assert np.abs(Image.open(tmp_path / "out" / file.name) - expected).max() <= 1


def test_an_interrupt_stops_both_jobs(restore, album, tmp_path, monkeypatch):
    def interrupted(networks, source, targets, options, **_):
        if source == album[0].relative_to(tmp_path):
            raise KeyboardInterrupt
        for _ in range(6000):  # a minute of tiles
            options.progress(0.5)
            threading.Event().wait(0.01)
        (tmp_path / "finished").touch()

    monkeypatch.setattr(batch, "run_job", interrupted)
    assert restore("in", "-o", "out").returncode == 130 and not (tmp_path / "finished").exists()
