import pytest
import torch
from sklearn import metrics as reference
from torch import nn

import xilkit as xk
from xilkit.obtain.cues import marked_cue
from xilkit.obtain.spreading import iou


class Reader(nn.Module):
    """Class 1 if the centre is bright, unless it `cheats` and the corner is."""

    def __init__(self, cheats):
        super().__init__()
        self.cheats = cheats

    def forward(self, x):
        return x[:, 0, 2, 2] - 0.5 - 2 * self.cheats * x[:, 0, 0, 0]


@pytest.fixture
def task():
    y = torch.arange(20) % 2
    x = torch.zeros(20, 1, 5, 5)
    x[:, 0, 2, 2], x[:, 0, 0, 0] = y, 1 - y
    x[1, 0, 2, 2] = 0  # one of the ten is always missed
    return xk.datasets.from_arrays(x, y, x, y)


def test_the_paste_test_tells_a_cheat_from_an_honest_model_of_the_same_accuracy(task):
    corner = torch.arange(25).view(5, 5) == 0
    feedback = xk.Feedback(task).add(0, wrong=corner).add(2, wrong=corner).add(4, wrong=torch.zeros(5, 5))
    cheat, honest = (xk.metrics.paste_test(Reader(cheats), task, feedback) for cheats in (True, False))
    assert (cheat.before, cheat.after, float(cheat), cheat.masks, len(cheat.images)) == pytest.approx(
        (90, 0, 90, 2, 20)
    )
    assert (honest.before, honest.after) == pytest.approx((90, 90)) and cheat.images[:][:, 0, 0, 0].all()
    with pytest.raises(ValueError, match='needs "ignore this" masks'):
        xk.metrics.paste_test(Reader(True), task)


def test_the_control_has_the_same_place_of_an_image_of_the_recipients_own_class(task):
    """Only class 0 has a mask. Class 1 is dark in the corner, and nearly always bright in the middle."""

    def scores(pixel):
        painted = xk.Feedback(task).add(0, wrong=torch.arange(25).view(5, 5) == pixel)
        result = xk.metrics.paste_test(Reader(cheats=True), task, painted)
        return round(result.before), round(result.after), round(result.control)

    assert scores(0) == (90, 0, 90) and scores(24) == (90, 90, 90)
    assert scores(12)[1] == 0 and scores(12)[2] >= 70


def test_reliance_is_a_difference_of_accuracies_with_bonett_and_prices_interval(task):
    corner = xk.Feedback(task).add(0, wrong=torch.arange(25).view(5, 5) == 0)
    cheat, honest = (xk.metrics.reliance(Reader(cheats), task, corner) for cheats in (True, False))
    assert (float(cheat), cheat.count, float(honest)) == (pytest.approx(90), 10, 0)
    lost, gained = (9 + 1) / 12, (0 + 1) / 12  # of 10 pairs, with one more on either side
    assert cheat.margin == pytest.approx(196 * ((lost + gained - (lost - gained) ** 2) / 12) ** 0.5, rel=0.25)
    assert honest.interval == pytest.approx((-196 * 2**0.5 / 12, 196 * 2**0.5 / 12))
    assert "on 10 examples" in repr(cheat) and "the 1 mask of the feedback itself" in repr(cheat)


def test_the_interval_covers_the_value_of_a_far_larger_sample(mnist, fooled):
    whole = float(xk.metrics.reliance(fooled, mnist))
    intervals = [xk.metrics.reliance(fooled, mnist, split=mnist.test[at::20]).interval for at in range(10)]
    assert whole > 15 and sum(low <= whole <= high for low, high in intervals) >= 9
    assert max(high - low for low, high in intervals) < 20


def test_a_repair_is_tested_on_other_patches_than_it_learned_from(mnist, fooled):
    """Unvaried, one square is unlearned in its own corner alone."""
    feedback = xk.obtain.oracle(mnist, [0])
    run = xk.train(fooled, mnist, feedback, xk.revise.Refit(vary=False))
    on_others = xk.metrics.reliance(run, mnist, feedback)
    assert abs(xk.metrics.paste_test(run, mnist, feedback).lost) < 1 and "other training images" in on_others.source
    assert on_others.masks > 50


def test_without_an_answer_key_the_other_patches_are_guessed(mnist, fooled):
    parts = (xk.datasets.Split(split.x, split.y) for split in (mnist.train, mnist.val, mnist.test))
    own, feedback = xk.datasets.Task("own", mnist.classes, *parts), xk.obtain.oracle(mnist, range(10))
    guessed, true = xk.metrics.reliance(fooled, own, feedback), xk.metrics.reliance(fooled, mnist, feedback)
    assert guessed.source.startswith("machine-made") and float(guessed) == pytest.approx(float(true), abs=6)


def test_a_colour_is_carried_with_no_mask():
    y = torch.arange(40) % 2
    x = torch.eye(3)[y].view(-1, 3, 1, 1) * torch.rand(40, 1, 5, 5).clamp(min=0.5)
    task, by_colour = xk.datasets.from_arrays(x, y, x, y), nn.Sequential(nn.Flatten(), nn.Linear(75, 2, bias=False))
    by_colour[1].weight.data = torch.eye(3)[:2].repeat_interleave(25, dim=1)
    assert [float(xk.metrics.reliance(by_colour, task, cue)) for cue in ("colour", "brightness")] == pytest.approx(
        [100, 0]
    )


def test_on_decoys_it_pastes_the_shade_of_another_class(mnist, fooled):
    own = xk.metrics.paste_test(fooled, mnist, xk.obtain.oracle(mnist, range(10)), mnist.train)
    assert own.before > 98 and own.lost > 10


def test_two_class_scores_agree_with_scikit_learn():
    random = torch.Generator().manual_seed(0)
    y = (torch.rand(200, generator=random) < 0.2).long()
    x = (((torch.rand(200, 1, 5, 5, generator=random) + 0.3 * y.view(-1, 1, 1, 1)) * 6).round() / 8).clamp(0, 1)
    split, model = xk.datasets.Split(x, y), Reader(False)
    predicted = xk.metrics.predict(model, x)
    assert xk.metrics.auc(model, split) == pytest.approx(100 * reference.roc_auc_score(y, model(x)))
    assert xk.metrics.recall(model, split) == pytest.approx(100 * reference.recall_score(y, predicted))
    assert xk.metrics.balanced_accuracy(model, split) == pytest.approx(
        100 * reference.balanced_accuracy_score(y, predicted)
    )
    with pytest.raises(ValueError, match="two classes"):
        xk.metrics.auc(model, split[y == 0])


def test_one_click_fills_a_sticker_with_its_print_and_nothing_else():
    rows, columns = torch.meshgrid(torch.arange(90.0), torch.arange(120.0), indexing="ij")
    distance = torch.hypot(rows - 45, columns - 115)
    image = torch.tensor([0.8, 0.6, 0.55]).view(3, 1, 1).repeat(1, 90, 120)
    image[:, distance < 30] = torch.tensor([[0.95], [0.5], [0.1]])
    image[:, distance < 15] = torch.tensor([[0.1], [0.6], [0.3]])
    image[:, 40:50, 30:40] = image[:, 45:46, 92:93]
    region = xk.obtain.region_at(image, 45, 92)[0]
    assert region[distance < 30].all() and not region[distance > 33].any()


def test_a_few_false_guesses_do_not_make_donors_of_a_class_that_lacks_the_cue():
    task = xk.datasets.from_folder(xk.datasets.example_folder("shop"), size=128)
    red, feedback = task.train.x[:, 0] - task.train.x[:, 1] > 0.5, xk.Feedback(task)
    for index in red.flatten(1).any(dim=1).nonzero()[:12, 0].tolist():
        middle = red[index].nonzero().float().mean(dim=0).long().tolist()
        feedback.add(index, wrong=xk.obtain.patch_at(task.train.x[index], *middle))
    cue = marked_cue(task, feedback)
    assert "machine-made" in cue.source and {task.classes[label] for label in cue.donors.y} == {"coat"}


@pytest.mark.parametrize("quality", ["correct", "incomplete"])
def test_a_mark_that_one_class_has_is_tested_as_it_was_painted(mnist, quality):
    planted = xk.datasets.with_shortcut(mnist.without_decoy(), "one class")
    parts = (xk.datasets.Split(split.x, split.y) for split in (planted.train, planted.val, planted.test))
    own = xk.datasets.Task("own", planted.classes, *parts)
    rows = planted.train.shortcut.flatten(1).any(dim=1).nonzero()[:10, 0].tolist()
    masks, feedback = xk.obtain.oracle(planted, rows, quality=quality).masks("wrong", rows), xk.Feedback(own)
    for row, mask in zip(rows, masks, strict=True):
        feedback.add(row, wrong=mask)
    donors = marked_cue(own, feedback).donors
    assert donors.y.unique() == own.train.y[rows[0]] and iou(donors.shortcut, masks[:1]).mean() > 0.9


def test_masks_that_follow_the_object_are_guessed_even_where_they_overlap():
    """The lower halves of clothes lie in much the same place. A test on just those places flattered a repair."""
    planted = xk.datasets.with_shortcut(xk.datasets.decoy_fashion_mnist().without_decoy(), "tint", seed=5)
    own = xk.datasets.Task(
        "own", planted.classes, *(xk.datasets.Split(s.x, s.y) for s in (planted.train, planted.val, planted.test))
    )
    masks, feedback = (
        xk.obtain.oracle(planted, range(10), quality="incomplete").masks("wrong", range(10)),
        xk.Feedback(own),
    )
    for row, mask in enumerate(masks):
        feedback.add(row, wrong=mask)
    assert marked_cue(own, feedback).source.startswith("machine-made")
