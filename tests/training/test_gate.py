"""The gate that spares clean photos: what it does to the output, and how the trainer fits it."""

from dataclasses import replace

import pytest
import torch
from small_models import SMALL, photo, small_gfrrn, write_pairs

import reflectremove as rr
from reflectremove.data.pairs import to_tensor
from reflectremove.models import GFRRN
from reflectremove.models.gfrrn.gate import ReflectionGate
from reflectremove.training.gate import fit_gate
from reflectremove.zoo.factories import reconfigured

RECIPE = rr.Recipe(steps=4, batch_size=3, crop=32, loss={"perceptual": 0}, precision="float32")
PHOTOS = torch.stack([to_tensor(photo(seed=seed)) for seed in range(2)])


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("pairs"))


@pytest.mark.parametrize(("bias", "share"), [(-30, 0), (0, 0.5), (30, 1)])
def test_the_gate_scales_the_correction_and_both_other_layers(bias, share):
    model = small_gfrrn(gate=True)
    t, r, n = reconfigured(model, {"gate": False})(PHOTOS)
    model.gate.weight.zero_()
    model.gate.bias.fill_(bias)
    torch.testing.assert_close(tuple(model(PHOTOS)), (PHOTOS.lerp(t, share), share * r, share * n))


@pytest.mark.parametrize("allowance", [1e-4, 1e-3, 1])
def test_a_shut_gate_passes_its_allowance_and_never_more_than_the_correction(allowance):
    model, photos = small_gfrrn(gate=True, gate_allowance=allowance), PHOTOS[..., :32, :32]
    model.gate.bias.fill_(-30)
    passed, whole = (
        (network(photos).transmission - photos).square().mean((1, 2, 3)).sqrt()
        for network in (model, reconfigured(model, {"gate": False}))
    )
    assert whole.min() > 1e-3
    torch.testing.assert_close(passed, whole.clamp(max=allowance), atol=0, rtol=1e-3)


def test_a_negative_allowance_is_refused():
    with pytest.raises(ValueError, match="gate_allowance"):
        rr.gfrrn(gate_allowance=-0.1)


def test_a_new_gate_is_open():
    gate = GFRRN(replace(SMALL, gate=True)).gate
    assert gate(torch.randn(2, len(gate.weight))).sigmoid().min() > 0.9999


def two_classes(count):
    """Unit Gaussians whose means are 1 apart in one feature, in odd units; the rest is noise."""
    generator = torch.Generator().manual_seed(count)
    reflects = torch.arange(count) % 2 == 0
    features = torch.randn(count, 4, generator=generator)
    features[:, 0] += reflects
    return features * torch.tensor([0.1, 1, 10, 0]) + 0.3, reflects


def test_many_samples_give_the_bayes_rule():
    gate = ReflectionGate([1])
    fit_gate(gate, *two_classes(40_000))
    distances = torch.tensor([-1, 0.5, 2])
    summaries = torch.full((3, 4), 0.3)
    summaries[:, 0] += 0.1 * distances
    torch.testing.assert_close(gate(summaries), distances - 0.5, atol=0.08, rtol=0)


def test_a_few_samples_move_a_fitted_gate_little():
    gate = ReflectionGate([1])
    fit_gate(gate, *two_classes(40_000))
    slope = gate.weight[0].item()
    summaries, reflects = two_classes(8)
    fit_gate(gate, summaries, ~reflects)
    assert 0.8 * slope < gate.weight[0] < slope


def test_the_trainer_holds_the_gate_open_and_then_refits_it(pairs, tmp_path):
    model = small_gfrrn(gate=True)
    before, plain = model.gate.weight.clone(), reconfigured(model, {"gate": False})
    gated = rr.train(model, tmp_path / "gated", RECIPE, pairs=pairs)
    plain = rr.train(plain, tmp_path / "plain", RECIPE, pairs=pairs)
    torch.testing.assert_close(
        reconfigured(gated, {"gate": False}).state_dict(), plain.state_dict()
    )
    assert not torch.equal(gated.gate.weight, before)
    for network in (model.eval(), gated):  # each gate acts again
        assert not torch.equal(
            network(PHOTOS)[0], reconfigured(network, {"gate": False})(PHOTOS)[0]
        )
    torch.testing.assert_close(
        rr.from_pretrained(tmp_path / "gated" / "last")(PHOTOS), gated(PHOTOS)
    )


def test_repeating_a_finished_run_keeps_its_gate(pairs, tmp_path):
    runs = [rr.train(small_gfrrn(gate=True), tmp_path, RECIPE, pairs=pairs) for _ in range(2)]
    torch.testing.assert_close(*(run.gate.state_dict() for run in runs), atol=0, rtol=0)


def test_no_gate_samples_leave_the_gate_as_it_is(pairs, tmp_path):
    recipe = replace(RECIPE, gate_samples=0)
    trained = rr.train(small_gfrrn(gate=True), tmp_path, recipe, pairs=pairs)
    torch.testing.assert_close(trained.gate.state_dict(), small_gfrrn(gate=True).gate.state_dict())
