"""The trainer: data checks, resuming, several processes, other people's networks."""

import itertools
import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from PIL import Image
from safetensors.torch import load_file
from small_models import photo, small_gfrrn, small_grl, write_pairs
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import reflectremove as rr
from reflectremove.data.pairs import Pair
from reflectremove.data.survey import hold_out, survey
from reflectremove.training.recipe import PRESETS
from reflectremove.training.tasks import load_data, objective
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


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(pairs, tmp_path):
    assert worker(pairs, tmp_path / "whole") == 0
    assert worker(pairs, tmp_path / "killed", KILL_AT_CALL="4") == -9
    assert torch.load(tmp_path / "killed" / "state.pt")["step"] == 2
    assert worker(pairs, tmp_path / "killed") == 0
    for file in ("rank0.safetensors", "last/model.safetensors"):
        whole, resumed = (load_file(tmp_path / run / file) for run in ("whole", "killed"))
        torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


@pytest.mark.slow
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


@pytest.mark.parametrize("change", [{"checkpointing": True}, {"workers": 1}], ids=str)
def test_checkpointing_and_workers_change_no_result(pairs, tmp_path, change):
    recipes = [replace(RECIPE, steps=2, **changes) for changes in ({}, change)]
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
    trained = [*model, "--weights", tmp_path / "last"]
    assert "Average" in command("evaluate", pairs, *trained).stdout
    assert command("restore", pairs / "blended", "-o", tmp_path / "out", *trained).returncode == 0
    assert str(tmp_path) not in "".join(p.read_text() for p in tmp_path.glob("last/*.[jm]*"))
    assert json.loads((tmp_path / "last" / "recipe.json").read_text())["steps"] == 2
    with pytest.raises(rr.WeightsError, match="code is not ours"):
        rr.from_pretrained(tmp_path / "last")
    assert (
        rr.from_pretrained(tmp_path / "last", architecture=nn.Conv2d(3, 3, 1)).usage.working_size
        == 224
    )
    torch.save(nn.Conv2d(3, 3, 1).state_dict(), tmp_path / "other.pt")
    again = [*done.args[: done.args.index("--weights") + 1], tmp_path / "other.pt", *done.args[-4:]]
    assert "starting weights" in command(*again).stderr


@pytest.mark.parametrize(
    ("task", "settings", "layout"),
    [
        ("denoise", {"task": "denoise"}, None),
        ("jpeg", {"task": "jpeg", "channels": 1}, None),
        ("sr", {"task": "sr", "scale": 3}, None),
        ("real_sr", {"task": "real_sr", "scale": 4}, None),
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
        given, *truths = samples[index]
        assert given.shape == (3, 32, 32)
        assert {x.shape for x in truths} == {(3, 32 * recipe.scale, 32 * recipe.scale)}
        assert all(0 <= x.min() <= x.max() <= 1 + 1e-6 for x in (given, *truths))


def test_an_adversarial_run_resumes_exactly(pairs, tmp_path):
    recipe = rr.Recipe.load(
        "grl_adversarial", steps=4, save_every=2, batch_size=2, crop=8, precision="float32"
    )

    def run(folder, stop_at=None):
        model, calls = small_grl(task="real_sr", head="direct"), itertools.count(1)

        def interrupt(module, _):
            if module.training and next(calls) == stop_at:
                raise KeyboardInterrupt

        model.register_forward_pre_hook(interrupt)
        rr.train(model, tmp_path / folder, recipe, photos=pairs / "blended")
        state = torch.load(tmp_path / folder / "state.pt")
        return {name: state[name] for name in ("model", "average", "discriminator")}

    with pytest.raises(KeyboardInterrupt):
        run("broken", stop_at=4)
    halfway, whole = torch.load(tmp_path / "broken" / "state.pt"), run("whole")
    assert not torch.equal(*(x["discriminator"]["stem.0.weight"] for x in (halfway, whole)))
    torch.testing.assert_close(run("broken"), whole, atol=0, rtol=0)


def test_clipping_asks_for_no_kernel_that_apples_gpus_lack(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.nn.utils.clip_grad, "_device_has_foreach_support", lambda *_: False)
    monkeypatch.setattr(torch.nn.utils.clip_grad, "_has_foreach_support", lambda *_: False)
    trained = rr.train(conv(), tmp_path, replace(RECIPE, steps=2), pairs=pairs)
    assert not torch.equal(trained.weight, conv().weight)


@pytest.mark.parametrize("size", ["tiny", "base"])
def test_a_deepened_grl_computes_the_same_function(size, tmp_path):
    model, x = small_grl(size, depths=(1, 2)), torch.rand(1, 3, 9, 20)
    model.save_pretrained(tmp_path)
    deeper = build_model(str(tmp_path), {"depths": [4, 4, 1]})
    assert list(map(len, deeper.stages)) == [4, 4, 1]
    torch.testing.assert_close(deeper(x), model(x))
    with pytest.raises(ValueError, match=r"drop trained blocks.*\[1, 2\]"):
        build_model(str(tmp_path), {"depths": [4]})


def test_recipe_mistakes_are_named(tmp_path):
    with pytest.raises(ValueError, match="denoize"):
        rr.Recipe(task="denoize")
    (tmp_path / "mine.toml").write_bytes(b"steps = \xff")
    with pytest.raises(ValueError, match=r"mine\.toml"):
        rr.Recipe.load(tmp_path / "mine.toml")
    assert objective(rr.Recipe(loss={"perceptual": "0", "mse": "2"})).mse == 2
    for change, cause in (
        ({"stepz": 1}, "stepz"),
        ({"steps": "many"}, "steps"),
        ({"crop": 0}, "crop"),
        ({"clip_norm": -1}, "clip_norm"),
        ({"stretch": 0}, "stretch"),
        ({"scene_pattern": "*"}, "scene_pattern"),
        ({"sigma": [30, 10]}, "sigma"),
    ):
        with pytest.raises(ValueError, match=cause):
            rr.Recipe.load("finetune", **change)


@pytest.mark.parametrize("naming", ["{scene}-{shot}", "IMG_{scene}{shot}"])
def test_scenes_are_held_out_whole_by_default(naming, tmp_path):
    scenes = {}
    for scene, shot in itertools.product(range(30), range(3)):
        pixels = photo(seed=100 * scene + shot * ("-" in naming)) + shot  # alike only if unnamed
        Image.fromarray(pixels).save(
            path := tmp_path / f"{naming.format(scene=scene, shot=shot)}.png"
        )
        scenes[Pair((), path)] = scene
    parts = hold_out(survey(list(scenes), 1, []), 0.3, rr.Recipe().scene_pattern)
    kept, held = ({scenes[pair] for pair in part} for part in parts)
    assert held and kept and not held & kept


def conv():
    torch.manual_seed(0)
    return nn.Conv2d(3, 3, 3, padding=1)


def test_other_pairs_under_the_same_names_are_another_run(tmp_path):
    folder = write_pairs(tmp_path / "pairs")
    rr.train(conv(), tmp_path, replace(RECIPE, steps=1), pairs=folder)
    Image.fromarray(photo(seed=7)).save(folder / "blended" / "0.png")
    with pytest.raises(ValueError, match="data"):
        rr.train(conv(), tmp_path, RECIPE, pairs=folder)


def test_a_truncated_picture_neither_stops_a_run_nor_blocks_its_resume(tmp_path):
    photos = write_pairs(tmp_path / "pairs") / "blended"
    rr.train(conv(), tmp_path, replace(RECIPE, steps=1), photos=photos)
    os.truncate(photos / "1.png", 200)
    with pytest.warns(UserWarning, match=r"1\.png: the file is truncated"):
        rr.train(conv(), tmp_path, replace(RECIPE, steps=4), photos=photos)
    (photos / "1.png").unlink()
    rr.train(conv(), tmp_path, RECIPE, photos=photos)
    assert torch.load(tmp_path / "state.pt")["step"] == RECIPE.steps


def test_a_damaged_state_is_refused(pairs, tmp_path):
    model = conv()
    rr.train(model, tmp_path, RECIPE, pairs=pairs)
    content, weights = (tmp_path / "state.pt").read_bytes(), model.weight.detach().numpy().tobytes()
    (tmp_path / "state.pt").write_bytes(content.replace(weights, bytes(len(weights))))
    with pytest.raises(rr.WeightsError, match="damaged"):
        rr.train(conv(), tmp_path, RECIPE, pairs=pairs)


def test_accumulating_equals_a_larger_batch(pairs, tmp_path):
    recipe = replace(RECIPE, loss={"perceptual": 0, "exclusion": 0})
    whole = rr.train(conv(), tmp_path / "a", replace(recipe, batch_size=4), pairs=pairs)
    parts = rr.train(
        conv(), tmp_path / "b", replace(recipe, accumulate=2), pairs=pairs, device="cpu"
    )
    torch.testing.assert_close(parts.weight, whole.weight)


def test_best_is_scored_on_the_validation_folder_with_a_fitted_gate(pairs, tmp_path):
    model, validation = small_gfrrn(gate=True), write_pairs(tmp_path / "checks", count=3)
    before, recipe = model.gate.weight.clone(), replace(RECIPE, learning_rate=0.1, steps=4)
    rr.train(model, tmp_path, recipe, pairs=pairs, validation=validation)
    best = rr.from_pretrained(tmp_path / "best")
    assert "on 3 held-out" in best.card.scores and not torch.equal(best.gate.weight, before)
    assert best.config.working_size == recipe.crop


def test_a_shut_gate_passes_gradients_in_train_mode():
    model, x = small_gfrrn(gate=True, gate_threshold=0.5).train(), torch.rand(1, 3, 32, 32)
    model.gate.bias.fill_(-30)
    gradients = [torch.autograd.grad(m(x)[0].sum(), m.stem.weight) for m in (model, small_gfrrn())]
    torch.testing.assert_close(*gradients)


def test_full_tuning_of_a_trained_model_keeps_its_function(saved_gfrrn):
    model, x = build_model(str(saved_gfrrn), {"tuning": "full"}), torch.rand(1, 3, 32, 32)
    assert all(p.requires_grad for p in model.backbone.parameters())
    torch.testing.assert_close(model(x), small_gfrrn()(x))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_accelerates_mixed_precision_changes_nothing(precision, pairs, tmp_path, monkeypatch):
    recipe = replace(RECIPE, steps=2, clip_norm=0)
    rr.train(conv(), tmp_path / "plain", recipe, pairs=pairs)

    class Mixed(Accelerator):
        """As on a GPU, where fp16 brings a scaler."""

        mixed_precision = precision

        def __init__(self, **options):
            super().__init__(**options)
            self.native_amp = True
            self.scaler = torch.amp.GradScaler("cpu", 256.0) if precision == "fp16" else None

    monkeypatch.setattr("reflectremove.training.loop.Accelerator", Mixed)
    rr.train(model := conv(), tmp_path / "mixed", recipe, pairs=pairs)
    assert "forward" not in vars(model) or model.forward.__func__ is nn.Conv2d.forward
    moments = (torch.load(tmp_path / run / "state.pt")["optimizers"] for run in ("plain", "mixed"))
    torch.testing.assert_close(*moments, atol=1e-3, rtol=0.05)


@pytest.mark.parametrize("settings", [["task=sr", "scale=2"], ["task=demosaic"], ["task=paired"]])
def test_a_run_saves_the_task_that_it_trained(command, pairs, tmp_path, settings):
    small = ["crop=16", "model_options.depths=[1]", "model_options.stripe=[16,16]", "batch_size=1"]
    data = ["--pairs" if "task=paired" in settings else "--photos", pairs]
    options = [word for setting in settings + small for word in ("--set", setting)]
    done = command(
        "train",
        "--preset",
        "grl_finetune",
        "-m",
        "new:grl_tiny",
        "-o",
        tmp_path,
        "--steps",
        1,
        *data,
        *options,
    )
    assert done.returncode == 0, done.stderr
    assert f"task={rr.from_pretrained(tmp_path / 'last').config.task}" == settings[0]


def test_a_preset_builds_on_its_base(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('base = "gfrrn_base"\nsteps = 7\n[loss]\nedges = 1\n')
    assert rr.Recipe.load(path) == rr.Recipe.load("gfrrn_base", steps=7, loss={"edges": 1})
    assert rr.Recipe.load(path).loss["rmse"] == rr.Recipe.load("gfrrn_tiny").loss["rmse"]
    path.write_text(f"base = '{path}'")
    with pytest.raises(ValueError, match="is not a preset"):
        rr.Recipe.load(path)
