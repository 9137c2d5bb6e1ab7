"""GRL against spandrel, and the official checkpoints against a loopback server."""

import collections
import os
import sys
import types
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
from spandrel_grl import randomised, spandrel_grl

import reflectremove as rr
from reflectremove.zoo import table
from reflectremove.zoo.checkpoint_files import read_checkpoint
from reflectremove.zoo.grl_checkpoints import load_grl, official_config

# From the authors' configs, and kept apart from our own table so that each checks the other.
DENOISE, SR = (16, (64, 128), 4), (32, (64, 64), 4)
GEOMETRY = {
    "dn_grl_tiny_c1s15": ("tiny", *DENOISE, (1, 1)),
    "dn_grl_tiny_c3s25": ("tiny", *DENOISE),
    "dn_grl_small_c1s50": ("small", *DENOISE, (1, 1)),
    "dn_grl_small_c3s25": ("small", *DENOISE),
    "dn_grl_base_c1s25": ("base", 32, (64, 128), 2, (1, 1)),
    "dn_grl_base_c3s50": ("base", 32, (64, 128), 2),
    **{f"sr_grl_tiny_c3x{r}": ("tiny", *SR, (3, 3), r, "pixelshuffledirect") for r in (2, 3, 4)},
    **{f"sr_grl_small_c3x{r}": ("small", *SR, (3, 3), r, "pixelshuffle") for r in (2, 3, 4)},
    **{
        f"sr_grl_base_c3x{r}": ("base", 32, (64, 64), 2, (3, 3), r, "pixelshuffle")
        for r in (2, 3, 4)
    },
    "jpeg_grl_small_c1q30": ("small", 36, (72, 144), 4, (1, 1)),
    "jpeg_grl_small_c3q20": ("small", 36, (72, 144), 4),
    "dm_grl_small": ("small", 8, (32, 32), 4),
    "bsr_grl_base": ("base", 16, (32, 64), 4, (3, 3), 4, "nearest+conv"),
    "db_defocus_single_pixel_grl_base": ("base", 16, (48, 96), 4),
    "db_defocus_dual_pixel_grl_base": ("base", 16, (48, 96), 4, (6, 3)),
    "db_motion_grl_base_gopro": ("base", 12, (48, 96), 4),
}


@torch.no_grad()
def assert_same(ours, theirs, *sizes):
    for size in sizes:
        x = torch.rand(1, ours.config.in_channels, *size)
        torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=0)


def test_every_official_geometry_is_covered():
    assert {official_config(name) for name in table.OFFICIAL} == set(map(official_config, GEOMETRY))


@pytest.mark.slow
@pytest.mark.parametrize("name", GEOMETRY)
def test_matches_spandrel(name):
    """One stage of four layers holds every shift and stripe direction."""
    theirs = randomised(spandrel_grl(*GEOMETRY[name], depths=[4]))
    ours = load_grl(theirs.state_dict(), replace(official_config(name), depths=(4,)), name)
    unit = ours.config.padding_unit
    assert_same(ours, theirs, (1, 3), (unit - 7, unit - 13))  # padded by zeros, then by reflection


@pytest.mark.parametrize("name", ["dn_grl_tiny_c3s25", "dm_grl_small", "bsr_grl_base"])
@pytest.mark.slow
def test_matches_spandrel_at_full_depth_over_several_stripes(name, tmp_path):
    theirs = randomised(spandrel_grl(*GEOMETRY[name]))
    torch.save({f"model.{k}": v for k, v in theirs.state_dict().items()}, tmp_path / f"{name}.ckpt")
    ours = rr.from_pretrained(tmp_path / f"{name}.ckpt")
    unit = ours.config.padding_unit
    assert_same(ours, theirs, (unit + 5, unit + 11))


def test_the_training_path_matches_spandrel_too():
    theirs = randomised(spandrel_grl(*GEOMETRY["dm_grl_small"], depths=[4]))
    ours = load_grl(theirs.state_dict(), replace(official_config("dm_grl_small"), depths=(4,)), "")
    x = torch.rand(2, 3, 50, 70, requires_grad=True)
    outputs = [model(x) for model in (ours, theirs)]
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(out.square().sum(), x)[0] for out in outputs]
    assert (gradients[0] - gradients[1]).norm() < 1e-4 * gradients[1].norm()


@pytest.mark.parametrize(
    ("size", "counts"),
    [
        ("tiny", [877_921, 880_227, 885_420, 894_075, 906_192]),
        ("small", [3_115_617, 3_120_227, 3_340_003, 3_524_643, 3_487_715]),
        (
            "base",
            [19_798_781, 19_805_263, 20_053_587, 20_238_227, 20_201_299, 20_016_659, 19_810_123],
        ),
    ],
)
def test_parameter_counts(size, counts):
    tasks = [{"channels": 1}, {}, *({"task": "sr", "scale": r} for r in (2, 3, 4))]
    tasks += [{"task": "real_sr"}, {"task": "defocus_dual"}]
    found = [
        sum(p.numel() for p in rr.grl(size, **task).parameters()) for task in tasks[: len(counts)]
    ]
    assert found == counts


NAME = "sr_grl_tiny_c3x2"


@pytest.fixture(scope="module")
def official():
    return randomised(spandrel_grl(*GEOMETRY[NAME]))


@pytest.fixture
def release(official, serve, tmp_path, monkeypatch):
    """A folder served in place of the authors' release, and an empty cache."""
    folder = tmp_path / "release"
    folder.mkdir()
    tensors = {f"model.{key}": value for key, value in official.state_dict().items()}
    torch.save(tensors | {"model.table_w": torch.zeros(3)}, folder / f"{NAME}.ckpt")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    with serve(partial(SimpleHTTPRequestHandler, directory=folder)) as url:
        monkeypatch.setattr(table, "RELEASE_URL", url)
        yield folder


def cached(tmp_path):
    return [path.name for path in (tmp_path / "torch").rglob("*") if path.is_file()]


def test_downloads_once_and_caches_as_safetensors(release, official, tmp_path):
    assert_same(rr.grl("tiny", task="sr", scale=2, pretrained=True), official, (9, 11))
    assert cached(tmp_path) == [f"{NAME}.safetensors"]
    (release / f"{NAME}.ckpt").unlink()
    assert_same(rr.from_pretrained(NAME), official, (9, 11))


@pytest.mark.parametrize("fault", ["absent", "cut", "offline"])
def test_a_failed_download_says_where_to_put_the_file(fault, release, tmp_path):
    file = release / f"{NAME}.ckpt"
    whole, folder = file.read_bytes(), tmp_path / "torch" / "hub" / "reflectremove"
    file.unlink() if fault == "absent" else file.write_bytes(whole[:-999])
    with pytest.raises(rr.WeightsError) as caught:
        rr.from_pretrained(NAME, local_files_only=fault == "offline")
    assert f"{table.RELEASE_URL}/{NAME}.ckpt and put it in {folder}" in str(caught.value)
    assert cached(tmp_path) == []
    folder.mkdir(parents=True)
    (folder / file.name).write_bytes(whole)
    assert rr.from_pretrained(NAME, local_files_only=True).config.scale == 2


def test_every_official_entry_is_reached_through_grl(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "reflectremove.zoo.factories.load_named",
        lambda name: asked.append(name) or torch.nn.Identity(),
    )
    for entry in table.OFFICIAL.values():
        rr.grl(entry.size, task=entry.task, pretrained=True, **entry.choice)
    assert asked == list(table.OFFICIAL)
    with pytest.raises(rr.WeightsError, match="sigma 25"):
        rr.grl("small", sigma=30, pretrained=True)


def test_geometry_is_never_guessed(release, official):
    renamed = (release / f"{NAME}.ckpt").rename(release / "mine.pth")
    with pytest.raises(rr.WeightsError, match="architecture"):
        rr.from_pretrained(renamed)
    assert_same(rr.from_pretrained(renamed, architecture=NAME), official, (9, 11))


def test_a_lightning_checkpoint_loads_and_runs_nothing(official, tmp_path, monkeypatch):
    marker = tmp_path / "ran"

    class Settings:
        def __setstate__(self, state):
            marker.mkdir()

    class Call:
        def __reduce__(self):
            return print, (str(marker),)

    Settings.__module__, Settings.__qualname__ = "omegaconf", "DictConfig"
    monkeypatch.setitem(sys.modules, "omegaconf", types.SimpleNamespace(DictConfig=Settings))
    settings = Settings()
    settings.content = {
        "parent": settings,
        "cache": collections.defaultdict(dict, a={}),
        "type": list,
    }
    tensors = {f"model_g.{key}": value for key, value in official.state_dict().items()}
    content = {
        "state_dict": tensors | {"model_d.weight": torch.zeros(1)},
        "hyper_parameters": settings,
    }
    torch.save(content | {"callbacks": Call()}, tmp_path / f"{NAME}.ckpt")
    monkeypatch.setattr("builtins.print", os.mkdir)
    assert_same(rr.from_pretrained(tmp_path / f"{NAME}.ckpt"), official, (9, 11))
    assert not marker.exists()


def with_tables(network):
    """As the authors' code saves it; spandrel keeps the tables out of its state dict."""
    return network.state_dict() | dict(network.named_buffers())


@pytest.mark.parametrize(
    ("key", "geometry", "shift"),
    [
        ("model_state_dict", ("tiny", 8, (8, 8), 2, (3, 3), 4, "nearest+conv"), False),
        ("params_ema", ("tiny", 32, (64, 64), 4, (3, 3), 2, "pixelshuffledirect"), True),
        ("params", ("base", 8, (32, 32), 4, (3, 3), 1, ""), True),
    ],
)
def test_a_communitys_file_reveals_its_geometry(key, geometry, shift, tmp_path):
    theirs = randomised(spandrel_grl(*geometry, depths=[4, 1], shift=shift))
    torch.save({"params": {"stale": torch.zeros(1)}, key: with_tables(theirs)}, tmp_path / "x.pth")
    assert_same(rr.from_pretrained(tmp_path / "x.pth"), theirs, (17, 21))
    with pytest.raises(rr.WeightsError, match=r"has window .* but the architecture has 16"):
        rr.from_pretrained(tmp_path / "x.pth", architecture="bsr_grl_base")


class Settings(dict):
    pass


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("zipped", [True, False])
def test_ordinary_pickles_load(protocol, zipped, tmp_path):
    weights = Settings(w=torch.nn.Parameter(torch.rand(2)), h=torch.rand(3).half()[1:])
    content = Settings(state_dict=weights, best=np.float32(1), curve=np.ones(2), seen={Path("a")})
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    torch.save(content, tmp_path / "x.pth", **options)
    torch.testing.assert_close(read_checkpoint(tmp_path / "x.pth"), dict(weights))


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_not_run(tmp_path):
    torch.save({}, tmp_path / "x.pt")
    with zipfile.ZipFile(tmp_path / "x.pt", "a") as archive:  # the mark of what older torch wrote
        archive.writestr("x/constants.pkl", b"")
    with pytest.raises(rr.WeightsError, match="code that is not run"):
        rr.from_pretrained(tmp_path / "x.pt")
