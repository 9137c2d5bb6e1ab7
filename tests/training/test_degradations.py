"""Camera noise, small pictures and metering do what their physics says."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from skimage.data import astronaut

from reflectremove.data.degradations import shrink_bicubic
from reflectremove.data.noise import any_noise, camera_noise
from reflectremove.data.pairs import to_tensor
from reflectremove.data.small_pictures import degrade_and_shrink
from reflectremove.data.synthesis import metered, shallow_focus

SCENE = to_tensor(astronaut()[40:168, 160:288])


def noise(seed, level, shot):
    grey = torch.full((3, 96, 96), level)
    return (camera_noise(np.random.default_rng(seed), grey, shot) - grey).numpy()


@pytest.mark.parametrize("seed", range(8))
def test_camera_noise_is_shot_noise_spread_over_neighbours(seed):
    faint, strong = noise(seed, 0.5, 1e-4), noise(seed, 0.5, 4e-4)
    assert strong.std() / faint.std() == pytest.approx(2, rel=0.05)
    assert abs(strong.mean()) < 0.2 * strong.std()
    red = strong[0]
    assert np.corrcoef(red[:, 1:].flatten(), red[:, :-1].flatten())[0, 1] > 0.1


def test_a_camera_with_no_noise_changes_nothing():
    torch.testing.assert_close(camera_noise(np.random.default_rng(0), SCENE, 0), SCENE)


def test_some_noisy_samples_are_clean():
    kept = [torch.equal(any_noise(np.random.default_rng(i), SCENE, 25), SCENE) for i in range(200)]
    assert 0.03 < np.mean(kept) < 0.15


def test_small_pictures_stay_aligned_with_their_truth():
    """On average, they are nearer to the shrunk truth than to it shifted by a quarter pixel."""
    small = torch.stack([degrade_and_shrink(np.random.default_rng(i), SCENE, 4) for i in range(60)])
    errors = {
        shift: F.mse_loss(*(x[:, 2:-2, 2:-2] for x in (small.mean(0), shrink_bicubic(moved, 4))))
        for shift in ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0))
        for moved in [SCENE.roll(shift, (1, 2))]
    }
    assert min(errors, key=errors.get) == (0, 0)


@pytest.mark.parametrize("seed", range(4))
def test_metering_darkens_a_blend_but_not_below_its_scene(seed):
    blended = (SCENE + 0.2).clamp(max=1)
    assert (
        SCENE.mean() <= metered(np.random.default_rng(seed), blended, SCENE).mean() < blended.mean()
    )


@pytest.mark.parametrize("seed", range(8))
def test_shallow_focus_blurs_the_same_part_of_each_layer_and_adds_no_light(seed):
    soft, dim = shallow_focus(np.random.default_rng(seed), [SCENE, SCENE / 2])
    torch.testing.assert_close(dim, soft / 2, atol=2e-3, rtol=0)  # a pair stays a pair
    assert 0.05 < ((soft - SCENE).abs().amax(0) < 1e-5).float().mean() < 0.7
    assert soft.diff().abs().mean() < 0.95 * SCENE.diff().abs().mean()
    assert abs((soft**2.2).mean() / (SCENE**2.2).mean() - 1) < 0.01
