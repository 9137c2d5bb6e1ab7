"""The trainer: data checks, resuming, several processes, other people's networks."""

import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from small_models import photo, small_gfrrn, small_grl, write_pairs
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import reflectremove as rr
from reflectremove.data.pairs import Pair
from reflectremove.data.survey import hold_out
from reflectremove.training.recipe import PRESETS
from reflectremove.training.tasks import load_data
from reflectremove.zoo.building import build_model

RECIPE = rr.Recipe(
    steps=6,
    batch_size=2,
    crop=32,
    save_every=2,
    warmup_steps=2,
    learning_rate=3e-3,
    loss={"perceptual": 0},
    precision="float32",
)
WORKER = Path(__file__).parents[1] / "training_worker.py"


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("pairs"), count=6)


def test_a_run_learns_and_logs(pairs, tmp_path):
    model, recipe = small_gfrrn(), replace(RECIPE, steps=30, save_every=15, holdout_share=0.5)
    frozen = model.backbone.stages[0][0].attention.qkv.weight.clone()
    trained = rr.train(model, tmp_path, recipe, pairs=pairs, photos=pairs / "transmission_layer")
    board = EventAccumulator(str(tmp_path / "logs")).Reload()
    losses = [event.value for event in board.Scalars("train/loss")]
    assert len(losses) == 30 and sum(losses[-10:]) < sum(losses[:10])
    assert len(board.Scalars("held_out/psnr")) == len(board.Images("input, output, truth")) == 2
    torch.testing.assert_close(
        rr.from_pretrained(tmp_path / "last").state_dict(), trained.state_dict()
    )
    assert "held-out" in (tmp_path / "best" / "README.md").read_text()
    assert torch.equal(trained.backbone.stages[0][0].attention.qkv.weight, frozen)


def worker(pairs, output, launcher=(), **environment):
    arguments = [sys.executable, *launcher, str(WORKER), str(pairs), str(output)]
    return subprocess.run(arguments, env=os.environ | environment, timeout=300).returncode


def test_a_killed_run_resumes_to_the_same_weights(pairs, tmp_path):
    assert worker(pairs, tmp_path / "whole") == 0
    assert worker(pairs, tmp_path / "killed", KILL_AT_CALL="4") == -9
    assert torch.load(tmp_path / "killed" / "state.pt")["step"] == 2
    assert worker(pairs, tmp_path / "killed") == 0
    for file in ("rank0.safetensors", "last/model.safetensors"):
        whole, resumed = (load_file(tmp_path / run / file) for run in ("whole", "killed"))
        torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


def test_two_processes_train_to_the_same_weights(pairs, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    assert (
        worker(
            pairs,
            tmp_path,
            launcher.split(),
            CUDA_VISIBLE_DEVICES="",
            GLOO_SOCKET_IFNAME=socket.if_indextoname(1),
        )
        == 0
    )
    first, second = (load_file(tmp_path / f"rank{rank}.safetensors") for rank in (0, 1))
    assert not torch.equal(first.pop("first_batch"), second.pop("first_batch"))
    assert not torch.equal(first["stem.weight"], small_gfrrn().stem.weight)
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_a_non_finite_loss_never_overwrites_good_weights(pairs, tmp_path):
    rr.train(small_gfrrn(), tmp_path, RECIPE, pairs=pairs)
    good = (tmp_path / "last" / "model.safetensors").read_bytes()
    with pytest.raises(FloatingPointError):
        rr.train(
            small_gfrrn(),
            tmp_path,
            replace(RECIPE, steps=40),
            pairs=pairs,
            loss=lambda out, *_: out[0].sum() * torch.nan,
        )
    assert (tmp_path / "last" / "model.safetensors").read_bytes() == good


def test_another_run_is_not_resumed_by_mistake(pairs, tmp_path):
    rr.train(small_gfrrn(), tmp_path, replace(RECIPE, steps=1), pairs=pairs)
    with pytest.raises(ValueError, match="crop"):
        rr.train(small_gfrrn(), tmp_path, replace(RECIPE, crop=64), pairs=pairs)
    with pytest.raises(ValueError, match="data"):
        rr.train(small_gfrrn(), tmp_path, RECIPE, pairs=[pairs, pairs])
    with pytest.raises(ValueError, match="starting weights"):
        rr.train(small_gfrrn(frequency_mask="hard", tuning="frozen"), tmp_path, RECIPE, pairs=pairs)


def test_a_run_resumes_after_its_starting_network_changed(command, pairs, tmp_path):
    start, run = tmp_path / "start", tmp_path / "run"
    for steps, head in enumerate(["correct", "refine"], 1):
        small_gfrrn(head=head).save_pretrained(start)
        settings = ["--steps", steps, "--set", "crop=32"]
        assert command("train", "--pairs", pairs, "-o", run, "-m", start, *settings).returncode == 0
    assert torch.load(run / "state.pt")["step"] == 2
    assert rr.from_pretrained(run / "last").config.head == "correct"


def test_checkpointing_changes_no_result(pairs, tmp_path):
    recipes = [replace(RECIPE, steps=2, checkpointing=on) for on in (False, True)]
    models = [
        rr.train(small_gfrrn(), tmp_path / str(i), r, pairs=pairs) for i, r in enumerate(recipes)
    ]
    torch.testing.assert_close(*(model.state_dict() for model in models))


def test_bad_pairs_are_named_before_training(command, saved_gfrrn, tmp_path):
    folder = write_pairs(tmp_path / "pairs")
    (folder / "transmission_layer" / "1.png").unlink()
    Image.fromarray(photo(9, 8)).save(folder / "blended" / "2.png")
    done = command("train", "--pairs", folder, "-o", tmp_path / "run", "-m", saved_gfrrn)
    assert done.returncode == 1 and not (tmp_path / "run").exists()
    assert "1.png has no partner" in done.stderr and "2.png is 8x9" in done.stderr


def test_the_command_fine_tunes_the_shipped_weights(command, shipped, pairs, tmp_path):
    assert (
        command(
            "train", "--pairs", pairs, "-o", tmp_path, "--steps", 2, "--set", "crop=32"
        ).returncode
        == 0
    )
    change = rr.from_pretrained(tmp_path / "last").stem.weight - shipped.stem.weight
    assert 0 < change.abs().max() < 1e-3
    assert (tmp_path / "last" / "model.safetensors").stat().st_size < 16e6
    assert "non-commercial" in (tmp_path / "last" / "README.md").read_text()


def test_the_command_trains_and_scores_any_module(command, pairs, tmp_path):
    (tmp_path / "net.py").write_text(
        "from torch import nn\ndef make(kernel=1): return nn.Conv2d(3, 3, kernel)"
    )
    torch.save(nn.Conv2d(3, 3, 1).state_dict(), tmp_path / "start.pt")
    model = ["-m", f"{tmp_path / 'net.py'}:make"]
    done = command(
        "train",
        "--pairs",
        pairs,
        "-o",
        tmp_path,
        *model,
        "--weights",
        tmp_path / "start.pt",
        "--steps",
        2,
        "--set",
        "loss.label=difference",
    )
    assert done.returncode == 0, done.stderr
    assert (
        "Average"
        in command(
            "evaluate", pairs, *model, "--weights", tmp_path / "last" / "model.safetensors"
        ).stdout
    )


@pytest.mark.parametrize(
    ("task", "settings", "layout"),
    [
        ("denoise", {"task": "denoise"}, None),
        ("jpeg", {"task": "jpeg", "channels": 1}, None),
        ("sr", {"task": "sr", "scale": 3}, None),
        ("demosaic", {"task": "demosaic"}, None),
        ("motion_deblur", {"task": "paired"}, ("input", "target")),
        ("defocus_dual", {"task": "paired"}, ("left", "right", "target")),
    ],
)
def test_grl_trains_and_is_scored_on_every_task(command, pairs, tmp_path, task, settings, layout):
    model = small_grl(**settings | {"task": task})
    folder = write_pairs(tmp_path / "pairs", names=layout) if layout else pairs / "blended"
    recipe = replace(
        RECIPE, steps=2, crop=16, holdout_share=0.5, optimizer="muon_with_convs", **settings
    )
    trained = rr.train(model, tmp_path, recipe, **{"pairs" if layout else "photos": folder})
    assert not torch.equal(trained.stem.weight, small_grl(**settings | {"task": task}).stem.weight)
    done = command("evaluate", folder, "-m", tmp_path / "last", "--protocol", "grl")
    assert done.returncode == 0 and "Protocol grl" in done.stdout


@pytest.mark.parametrize("preset", [path.stem for path in PRESETS.glob("*.toml")])
def test_presets_give_valid_repeatable_samples(preset, pairs):
    recipe = rr.Recipe.load(preset, crop=32)
    samples = load_data(recipe, [pairs] * (recipe.task == "reflection"), [pairs]).samples
    for index in range(60):
        torch.testing.assert_close(samples[index], samples[index], atol=0, rtol=0)
        assert all(
            x.shape == (3, 32, 32) and 0 <= x.min() <= x.max() <= 1 + 1e-6 for x in samples[index]
        )


@pytest.mark.parametrize("size", ["tiny", "base"])
def test_a_deepened_grl_computes_the_same_function(size, tmp_path):
    model, x = small_grl(size, depths=(1, 2)), torch.rand(1, 3, 9, 20)
    model.save_pretrained(tmp_path)
    deeper = build_model(str(tmp_path), {"depths": [4, 4]})
    assert list(map(len, deeper.stages)) == [4, 4]
    torch.testing.assert_close(deeper(x), model(x))


def test_recipe_mistakes_are_named():
    for change, cause in (
        ({"stepz": 1}, "stepz"),
        ({"steps": "many"}, "steps"),
        ({"crop": 0}, "crop"),
    ):
        with pytest.raises(ValueError, match=cause):
            rr.Recipe.load("finetune", **change)


def test_scenes_are_held_out_whole():
    files = [Pair((), Path(f"{scene}-{shot}.jpg")) for scene in range(50) for shot in range(3)]
    kept, held = (
        {p.target.stem.split("-")[0] for p in part} for part in hold_out(files, 0.2, "[^-]*")
    )
    assert held and kept and not held & kept


def test_a_preset_builds_on_its_base(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('base = "gfrrn_tiny_sharp"\nsteps = 7\n[loss]\nedges = 1\n')
    assert rr.Recipe.load(path) == rr.Recipe.load("gfrrn_tiny_sharp", steps=7, loss={"edges": 1})
    assert rr.Recipe.load(path).loss["rmse"] == rr.Recipe.load("gfrrn_tiny").loss["rmse"]
    path.write_text(f"base = '{path}'")
    with pytest.raises(ValueError, match="is not a preset"):
        rr.Recipe.load(path)
