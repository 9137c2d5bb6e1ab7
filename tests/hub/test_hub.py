"""Saving, loading and sharing: whole, or one clear error."""

import copy
import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import torch
from hub_stand_in import TOKEN, hub_handler
from safetensors.torch import load_file, save_file
from small_models import SWIN_T, shaken, small_gfrrn

import reflectremove as rr
from reflectremove._utils.tensors import tensor_digest
from reflectremove.hub import folder as folder_module
from reflectremove.models.gfrrn.config import SIZES
from reflectremove.zoo.table import WEIGHTS


def python(code, home, **environment):
    """huggingface_hub reads its settings on import, so they need a new process."""
    settings = {
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    code = "import pytest, torch, reflectremove as rr\n" + textwrap.dedent(code)
    subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | settings | environment,
        cwd=Path(__file__).parents[1],
        check=True,
    )


@pytest.fixture
def folder(saved_gfrrn, tmp_path):
    return shutil.copytree(saved_gfrrn, tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: tensors.pop("stem.bias"), r"1 missing \(stem.bias"),
        (
            lambda tensors: tensors.update({"stem.bias": torch.zeros(3)}),
            r"stem.bias is \(3,\), not \(8,\)",
        ),
        (lambda tensors: tensors.update(stray=torch.zeros(3)), r"1 unknown \(stray"),
    ],
)
def test_tensors_load_strictly(folder, saved_gfrrn, change, cause):
    tensors = load_file(saved_gfrrn / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(rr.WeightsError, match="damaged, or was edited"):
        rr.from_pretrained(folder)
    manifest = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(manifest | {"digest": tensor_digest(tensors)}))
    with pytest.raises(rr.WeightsError, match=cause):
        rr.from_pretrained(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest.update(format_version=99), "upgrade"),
        (lambda manifest: manifest["config"].update(colour="cmyk"), "colour"),
        (lambda manifest: manifest["config"].update(novelty=1), "novelty"),
        (lambda manifest: manifest.pop("config"), "not reflectremove's"),
        (lambda manifest: manifest.update(config=[1]), "not reflectremove's"),
        (lambda manifest: manifest["config"].update(working_size=10**6), "working_size"),
        (lambda manifest: manifest["config"]["levels"][0].update(blocks=10**9), "blocks"),
        (lambda manifest: manifest["config"]["levels"][0].update(window=0), "window"),
        (lambda manifest: manifest["config"]["levels"][0].update(heads=3), "3 heads"),
        (lambda manifest: manifest["config"]["backbone"].update(dim=-8), "dim"),
    ],
)
def test_configs_load_strictly(folder, change, cause):
    manifest = json.loads((folder / "config.json").read_text())
    change(manifest)
    (folder / "config.json").write_text(json.dumps(manifest))
    with pytest.raises(rr.WeightsError, match=cause):
        rr.from_pretrained(folder)


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>", b"PK\3\4cut"])
def test_damaged_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(rr.WeightsError, match=name):
        rr.from_pretrained(tmp_path / name)


def test_unknown_names():
    with pytest.raises(rr.WeightsError, match="not a zoo name"):
        rr.from_pretrained("models/absent.pt")
    with pytest.raises(rr.WeightsError, match="DSIT"):
        rr.gfrrn("large", pretrained=True)
    with pytest.raises(ValueError, match="tiny, base, large"):
        rr.gfrrn("huge")
    with pytest.raises(rr.WeightsError, match="do not fit"):
        rr.gfrrn(pretrained=True, attention="window")


@pytest.mark.slow
def test_offline_with_an_empty_cache(shipped, tmp_path):
    shipped.save_pretrained(tmp_path / "whole", self_contained=True)
    code = f"""
        with pytest.raises(rr.WeightsError, match="not in the cache.*/hub$"):
            rr.gfrrn(pretrained=True)
        rr.from_pretrained({str(tmp_path / "whole")!r})
        rr.grl(pretrained=True)
    """
    python(code, tmp_path, HF_HUB_OFFLINE="1")


def test_a_changed_backbone_is_saved(tmp_path):
    model = rr.gfrrn(pretrained=True)
    model.save_pretrained(tmp_path)
    assert "backbone.embed.bias" not in load_file(tmp_path / "model.safetensors")
    model.backbone.embed.bias.data[0] += 1e-3
    model.save_pretrained(tmp_path)
    torch.testing.assert_close(
        rr.from_pretrained(tmp_path).state_dict(), model.state_dict(), atol=0, rtol=0
    )


def test_a_damaged_backbone_is_refused(shipped, monkeypatch):
    tensors = {k: v + 1 for k, v in shipped.backbone.published_parameters().items()}
    monkeypatch.setattr(
        "reflectremove.zoo.backbone_checkpoints.read_safetensors", lambda *_, **__: tensors
    )
    with pytest.raises(rr.WeightsError, match="SHA-256"):
        rr.gfrrn(pretrained=True)


def test_the_backbone_loads_from_a_detection_checkpoint(tmp_path, monkeypatch):
    import re

    import timm

    tensors = timm.create_model("swin_tiny_patch4_window7_224").state_dict()
    save_file(tensors, tmp_path / "timm.safetensors")
    early = {
        re.sub(r"\d(?=\.downsample)", lambda m: str(int(m[0]) - 1), k): v
        for k, v in tensors.items()
    }
    torch.save(
        {"model": {f"backbone.{k}": v for k, v in early.items()} | {"neck.weight": torch.ones(1)}},
        tmp_path / "theirs.pth",
    )
    monkeypatch.setitem(SIZES, "large", replace(SIZES["tiny"], backbone=SWIN_T))
    for name in ("timm.safetensors", "theirs.pth"):
        merge = rr.gfrrn("large", backbone=tmp_path / name).backbone.reductions[2]
        assert torch.equal(merge.reduction.weight, tensors["layers.2.downsample.reduction.weight"])


def test_cards_are_refreshed_unless_edited(tmp_path):
    model, card = small_gfrrn(), tmp_path / "README.md"
    model.save_pretrained(tmp_path)
    model.card = rr.ModelCard(data="Aquariums")
    model.save_pretrained(tmp_path)
    assert "Aquariums" in card.read_text() and rr.from_pretrained(tmp_path).card == model.card
    card.write_text("Mine")
    model.save_pretrained(tmp_path)
    assert card.read_text() == "Mine"


@pytest.mark.slow
def test_push_load_and_publish(serve, tmp_path):
    code = f"""
        import os
        from small_models import shaken, small_grl
        from reflectremove.cli import app

        model, token = small_grl(), {TOKEN!r}
        first = model.stem.weight.clone()
        commit = model.push_to_hub("me/net", token=token).rsplit("/", 1)[1]
        shaken(model).push_to_hub("me/net", token=token)
        with pytest.raises(rr.WeightsError, match="me/net"):
            rr.from_pretrained("me/net")
        load = lambda **options: rr.from_pretrained("me/net", **options).stem.weight
        assert torch.equal(load(token=token), model.stem.weight)
        assert torch.equal(load(token=token, revision=commit), first)
        assert torch.equal(load(local_files_only=True), model.stem.weight)
        with pytest.raises(rr.WeightsError, match="not in the cache"):
            load(local_files_only=True, cache_dir={str(tmp_path / "other")!r})
        with pytest.raises(rr.WeightsError, match="is public"):
            model.push_to_hub("me/open", private=True, token=token)
        with pytest.raises(rr.WeightsError, match="refuses.*403"):
            rr.from_pretrained("forbidden/net", token=token)
        model.push_to_hub("me/edited", token=token)
        os.environ["HF_TOKEN"] = token
        app(["publish", "me"])
    """
    edited = {"README.md": b"Mine"}
    repos = {"me/edited": {"main": edited, "0" * 40: edited}}
    with serve(hub_handler(repos, public=["me/open"])) as url:
        python(code, tmp_path, HF_ENDPOINT=url, HF_TOKEN="")
    assert repos["me/open"] == {} and "README.md" in repos["me/net"]["main"]
    assert (
        repos["me/edited"]["main"]["README.md"] == b"Mine" and len(repos["me/edited"]["main"]) == 3
    )
    for name in ("gfrrn_tiny", "gfrrn_base", "grl_tiny_denoise", "grl_tiny_upscale"):
        assert repos[f"me/{name}"]["main"] == {
            p.name: p.read_bytes() for p in (WEIGHTS / name).iterdir()
        }
        assert (WEIGHTS / name / "model.safetensors").stat().st_size <= 16e6


@pytest.mark.slow
def test_the_cached_default_model_loads_with_no_request(shipped, serve):
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    code = "import reflectremove as rr; rr.gfrrn(pretrained=True)"
    with serve(Recorder) as url:
        subprocess.run(
            [sys.executable, "-c", code], env=os.environ | {"HF_ENDPOINT": url}, check=True
        )
    assert requests == []


def test_a_kill_between_the_files_leaves_one_whole_model(folder, monkeypatch):
    def write_only_weights(path, content):
        if path.suffix != ".safetensors":
            raise KeyboardInterrupt
        path.write_bytes(content)

    monkeypatch.setattr(folder_module, "write_atomically", write_only_weights)
    with pytest.raises(KeyboardInterrupt):
        (new := shaken(small_gfrrn(colour="rgb"))).save_pretrained(folder)
    loaded = rr.from_pretrained(folder)
    assert loaded.config == new.config and torch.equal(loaded.stem.weight, new.stem.weight)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_weights_whose_second_half_is_zeros_are_refused(version, tmp_path):
    folder = shutil.copytree(
        Path(__file__).parents[1] / "formats" / version / "gfrrn", tmp_path / "m"
    )
    content = (folder / "model.safetensors").read_bytes()
    (folder / "model.safetensors").write_bytes(
        content[: len(content) // 2].ljust(len(content), b"\0")
    )
    with pytest.raises(rr.WeightsError, match="damaged"):
        rr.from_pretrained(folder)


def test_local_folders_come_before_the_zoo_and_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "reflectremove.hub.transport.download", lambda *_, **__: pytest.fail("asked")
    )
    small_gfrrn().save_pretrained("grl_tiny_denoise")
    assert rr.from_pretrained("grl_tiny_denoise").config == small_gfrrn().config
    assert rr.grl(pretrained=True).architecture == "grl"
    (tmp_path / "runs").mkdir()
    with pytest.raises(rr.WeightsError, match="not a zoo name"):
        rr.from_pretrained("runs/mien")


def test_a_card_loses_its_scores_once_the_weights_change(tmp_path):
    model = rr.from_pretrained("grl_tiny_denoise")
    model.save_pretrained(tmp_path)
    assert rr.from_pretrained(tmp_path).card == model.card
    shaken(model).save_pretrained(tmp_path)
    card = rr.from_pretrained(tmp_path).card
    assert (card.scores, card.licence) == ("Not measured.", model.card.licence)


@pytest.mark.parametrize("tuning", ["mona", "lora", "adaptformer", "bitfit", "frozen"])
def test_each_tuning_saves_only_what_it_trains(tuning, shipped, tmp_path):
    model, image = rr.gfrrn(backbone=True, tuning=tuning), torch.rand(1, 28, 42, 3)
    published = model.backbone.published_parameters()
    assert torch.equal(published["embed.weight"], shipped.backbone.embed.weight)
    before = model.backbone(image)[-1]
    trained = {name: p for name, p in model.backbone.named_parameters() if p.requires_grad}
    assert bool(trained) == (tuning != "frozen") and not trained.keys() & published.keys()
    for parameter in trained.values():
        parameter.data += 0.02 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path)
    saved = {name[9:] for name in load_file(tmp_path / "model.safetensors") if "backbone" in name}
    after = copy.deepcopy(rr.from_pretrained(tmp_path)).backbone(image)[-1]
    assert saved == trained.keys() and torch.equal(after, model.backbone(image)[-1])
    assert torch.equal(after, before) == (tuning == "frozen")
