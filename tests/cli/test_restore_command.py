"""The command, on the folders that people really have."""

import re
import subprocess
import sys

import numpy as np
import pytest
import pyvips
from PIL import Image
from small_models import photo


@pytest.fixture(params=["saved_gfrrn", "saved_grl"])
def restore(request, command):
    return lambda *arguments: command(
        "restore", *arguments, "--model", request.getfixturevalue(request.param)
    )


def save(path, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(photo(seed=seed)).save(path, **options)
    return path


def tree(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def test_names_and_folders_are_mirrored(restore, tmp_path):
    names = sorted(["A.JPG", "a.jpg", "a.png", "été [red] :smile: 1.jpeg", "sub dir/[b]/c.tif"])
    for seed, name in enumerate(names):
        save(tmp_path / "in" / name, seed)
    for stray in (".DS_Store", "notes.txt", "._a.jpg"):
        (tmp_path / "in" / stray).write_text("stray")
    assert restore(tmp_path / "in", "-o", tmp_path / "out", "--strength", 0).returncode == 0
    assert tree(tmp_path / "out") == names
    for seed, name in enumerate(names):
        assert (
            np.abs(np.asarray(Image.open(tmp_path / "out" / name), int) - photo(seed=seed)).mean()
            < 6
        )


def test_bad_files_are_named_and_the_rest_done(restore, tmp_path):
    folder = tmp_path / "in"
    save(folder / "good.png")
    more = {"save_all": True, "append_images": [Image.fromarray(photo(seed=1))]}
    causes = {"[bold]empty é.jpg": "empty", "text.png": "not a JPEG", "deep.png": "truncated"}
    (folder / "[bold]empty é.jpg").touch()
    (folder / "text.png").write_text("hello")
    deep = pyvips.Image.new_from_array(photo().astype(np.uint16) * 251).copy(interpretation="rgb16")
    (folder / "deep.png").write_bytes(deep.pngsave_buffer()[:-500])
    for name in ("cut.jpg", "cut.png", "cut.tif", "cut.webp", "cut.avif", "cut.bmp"):
        path = save(folder / name)
        path.write_bytes(path.read_bytes()[:-150])
        causes[name] = "truncated|cannot decode it"
    for name in ("moving.png", "moving.webp", "pages.tif"):
        save(folder / name, **more)
        causes[name] = "animated or multi-page"

    done = restore(folder, "-o", tmp_path / "out")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert tree(tmp_path / "out") == ["good.png"]
    lines = dict(line.split(": ", 1) for line in done.stderr.splitlines())
    for name, cause in causes.items():
        assert re.search(cause, lines[str(folder / name)]), name


def test_a_rerun_finishes_the_batch_and_replaces_nothing(restore, tmp_path):
    out = tmp_path / "out"  # inside the input, whose results must not become inputs
    save(tmp_path / "a.png"), save(tmp_path / "b.png")
    mine = save(out / "a.png", seed=5).read_bytes()
    for _ in range(2):
        assert restore(tmp_path, "-o", out).returncode == 0
        assert tree(out) == ["a.png", "b.png"] and (out / "a.png").read_bytes() == mine
    assert restore(tmp_path, "-o", out, "--overwrite").returncode == 0
    assert (out / "a.png").read_bytes() != mine


def test_the_input_is_not_replaced(restore, tmp_path):
    source = save(tmp_path / "a.png")
    before = source.read_bytes()
    for given, output in ((source, source), (tmp_path, tmp_path)):
        done = restore(given, "-o", output)
        assert done.returncode == 1 and "the output is the input" in done.stderr
    assert source.read_bytes() == before


def test_two_inputs_never_share_an_output(restore, tmp_path):
    first, second = save(tmp_path / "x" / "a.png"), save(tmp_path / "y" / "a.png")
    done = restore(first, second, "-o", tmp_path / "files", "--overwrite")
    assert done.returncode == 1 and "taken by" in done.stderr
    assert restore(first.parent, second.parent, "-o", tmp_path / "folders").returncode == 0
    assert tree(tmp_path / "folders") == ["x/a.png", "y/a.png"]


def test_one_file_with_its_extras(command, saved_gfrrn, tmp_path):
    arguments = [
        "-m",
        saved_gfrrn,
        "--reflection",
        "--comparison",
        "-v",
        "--device",
        "cpu",
        "--precision",
        "float32",
    ]
    done = command(
        "restore", save(tmp_path / "a.png"), "-o", tmp_path / "out" / "b.jpg", *arguments
    )
    assert "cpu, float32, fused attention" in done.stderr
    assert tree(tmp_path / "out") == ["b.comparison.jpg", "b.jpg", "b.reflection.jpg"]
    assert Image.open(tmp_path / "out" / "b.jpg").format == "JPEG"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-m", "gfrrn_tinny"], "Did you mean gfrrn_tiny"),
        (["--device", "abacus"], "unknown device"),
    ],
)
def test_faults_are_one_line(command, tmp_path, arguments, cause):
    done = command("restore", save(tmp_path / "a.png"), "-o", tmp_path / "out", *arguments)
    assert done.returncode == 1 and cause in done.stderr and len(done.stderr.splitlines()) == 1


def test_list(command):
    assert [line.split()[0] for line in command("list", "g*").stdout.splitlines()] == [
        "gfrrn_tiny",
        "gfrrn_base",
        "grl_tiny_denoise",
        "grl_tiny_upscale",
    ]


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import reflectremove.cli", ["torch", "numpy"]),
        (
            "import reflectremove as rr, torch; "
            "rr.restore(rr.gfrrn(pretrained=True), torch.rand(3, 9, 9)); "
            "rr.UnifiedLoss(perceptual=0)",
            ["timm", "torch._dynamo", "accelerate", "skimage", "tifffile"],
        ),
    ],
)
@pytest.mark.slow
def test_slow_imports_stay_off_the_path(code, unwanted):
    check = f"{code}; import sys; print([name for name in {unwanted} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "[]"
