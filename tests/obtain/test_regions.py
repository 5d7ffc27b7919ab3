import pytest
import torch

import xilkit as xk
from xilkit.obtain import patch_at


@pytest.mark.parametrize("load", [xk.datasets.decoy_mnist, xk.datasets.decoy_fashion_mnist])
def test_one_click_on_any_pixel_takes_a_square_of_any_shade(load):
    train = load().train[:160]
    assert len(train.y.unique()) == 10
    for number, (image, square) in enumerate(zip(train.x, train.shortcut, strict=True)):
        mask = patch_at(image, *square[0].nonzero()[number % 16].tolist())
        assert mask[square].all() and mask.sum() <= 49


def test_a_black_square_on_black_is_covered_and_a_near_miss_counts():
    image = torch.zeros(1, 28, 28)
    assert all(patch_at(image, row, column)[0, :4, :4].all() for row in range(4) for column in range(4))
    assert patch_at(image, 14, 14).sum() == 49
    image[:, :4, :4] = 0.5
    assert patch_at(image, 4, 2).equal(image > 0)


def test_one_click_never_takes_most_of_a_photograph():
    image = torch.full((3, 96, 128), 0.8)
    image[1:, 10:30, 10:30] = 0.1
    assert patch_at(image, 20, 20)[0, 10:30, 10:30].all() and patch_at(image, 20, 20).sum() < 600
    assert 0 < patch_at(image, 60, 60).float().mean() < 0.05
