import numpy as np
import pytest
import torch
from hypothesis import assume, given, strategies as st
from hypothesis.extra.numpy import arrays
from networks import decoy_reader

import xilkit as xk
from xilkit._util.randomness import generator
from xilkit.metrics import wr

MAPS = arrays(np.float32, (3, 1, 4, 4), elements=st.integers(-8, 8))
MASKS = arrays(bool, (3, 1, 4, 4)).filter(lambda masks: masks.any(axis=(1, 2, 3)).all())


def test_a_value_that_can_be_checked_by_hand():
    maps = torch.tensor([[4.0, 1, 0, -5], [0, 10, 10, 0], [-1, 0, 0, 0]]).view(3, 1, 2, 2)
    masks = torch.tensor([[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 0]]).view(3, 1, 2, 2).bool()
    score = wr(maps, masks)  # α = 3.25 / 8, which 1/4 does not reach
    assert (float(score), score.chance, score.left_out) == (75, 37.5, 1)
    assert score.mass == pytest.approx(100 * (0.5 + 1 + 1) / 3)
    assert f"{score:.1f}" == "75.0" and "chance 37.5%" in str(score)


def test_blank_maps_change_nothing():
    one, mask = torch.tensor([1, 0.5, 0.3, 0.2]).view(1, 1, 2, 2), torch.tensor([0, 1, 1, 0]).view(1, 1, 2, 2)
    assert wr(one, mask).wr == wr(torch.cat([one, -one, 0 * one]), mask.expand(3, 1, 2, 2)).wr == 0


def test_the_authors_form_scales_from_the_minimum_and_enlarges_in_blocks(fooled, mnist):
    flat, mask = torch.full((1, 1, 2, 2), 3.0), torch.tensor([0, 1, 1, 0]).view(1, 1, 2, 2)
    assert (wr(flat, mask).left_out, wr(flat, mask, from_minimum=True).left_out) == (0, 1)
    x, square = mnist.test.x[:100], mnist.test.shortcut[:100]
    blocks = xk.explain.gradcam(fooled, x, nearest=True)
    assert blocks[..., ::2, ::2].equal(blocks[..., 1::2, 1::2])
    # The values that the authors' code gives for this model.
    assert wr(blocks, square, from_minimum=True).wr == pytest.approx(33.3, abs=0.3)
    assert wr(xk.explain.gradcam(fooled, x), square).wr == pytest.approx(40.8, abs=0.3)


@given(MAPS, MASKS)
def test_equals_the_literal_definition(maps, masks):
    scaled = [each.clip(0).astype(float) / (each.max() if each.max() > 0 else 1) for each in maps]
    alpha = np.mean([each for each in scaled if each.any()] or [1])
    assume(np.abs(np.array(scaled) - alpha).min() > 1e-9)
    shares = [(each[mask] > alpha).mean() for each, mask in zip(scaled, masks, strict=True) if each.any()]
    assert float(wr(maps, masks)) == pytest.approx(100 * np.mean(shares or [np.nan]), nan_ok=True)


@given(MAPS, MASKS, arrays(np.float32, (3, 1, 1, 1), elements=st.sampled_from([2.0**-100, 1.0, 1024.0])))
def test_the_scale_of_each_map_does_not_matter(maps, masks, factors):
    np.testing.assert_equal(vars(wr(maps * factors, masks)), vars(wr(maps, masks)))


@given(MAPS)
def test_a_mask_of_everything_scores_chance(maps):
    score = wr(maps, np.ones_like(maps, bool))
    assert 0 <= score.wr == score.chance <= 100 or score.left_out == 3


def test_noise_scores_chance_and_negative_values_hide(mnist):
    masks = mnist.test.shortcut
    noise = torch.randn(masks.shape, generator=generator(0))
    assert wr(noise, masks).wr == pytest.approx(wr(noise, masks).chance, abs=1) == pytest.approx(34, abs=1)
    hidden = wr(noise - 1000 * masks, masks)
    assert hidden.wr == 0 and hidden.mass > 90


@pytest.mark.parametrize(
    ("maps", "masks", "message"),
    [
        (torch.ones(2, 1, 4, 4), None, "has none"),
        (torch.ones(2, 1, 4, 4), torch.ones(3, 1, 4, 4), "one shape"),
        (torch.ones(2, 1, 4, 4), torch.zeros(2, 1, 4, 4), "empty"),
        (torch.ones(2, 1, 4, 4) * torch.nan, torch.ones(2, 1, 4, 4), "NaN"),
    ],
)
def test_bad_input_is_refused(maps, masks, message):
    with pytest.raises(ValueError, match=message):
        wr(maps, masks)


def test_flip_rate_and_worst_group_see_the_decoy(fooled, mnist):
    blind = decoy_reader(10)
    blind[1].weight.data = blind[1].weight.data.roll(28 * 12 + 12, dims=1)  # the centre, not the corner
    assert xk.metrics.flip_rate(blind, mnist) == 0 < xk.metrics.flip_rate(decoy_reader(10), mnist)
    assert xk.metrics.flip_rate(fooled, mnist) > 30
    right, test = fooled(mnist.test.x).argmax(dim=1) == mnist.test.y, mnist.test
    misled = [right[(test.y == digit) & (test.suggests != digit)].float().mean().item() for digit in range(10)]
    assert xk.metrics.worst_group_accuracy(fooled, test) == pytest.approx(100 * min(misled), abs=0.6)
    by_class = min(right[test.y == digit].float().mean().item() for digit in range(10))
    assert xk.metrics.worst_class_accuracy(fooled, test) == pytest.approx(100 * by_class)
    with pytest.raises(ValueError, match=r"no groups. Use worst_class_accuracy"):
        xk.metrics.worst_group_accuracy(fooled, mnist.without_decoy().test)


@pytest.mark.parametrize("score", [xk.metrics.accuracy, xk.metrics.auc, xk.metrics.balanced_accuracy])
def test_logits_of_nan_get_no_score(score, small, fooled):
    torch.nn.init.constant_(fooled.output.bias, torch.nan)
    with pytest.raises(ValueError, match="NaN"):
        score(fooled, small.val)
