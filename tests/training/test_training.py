import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from networks import STRATEGIES, Residual, snapshot, step_on
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import xilkit as xk
from xilkit.obtain import oracle
from xilkit.revise import CDEP, CE, HINT, RRR, RRRG, Transplant
from xilkit.training.presets import as_preset
from xilkit.training.strength import balanced, gradient_norm

ALL = [*(make() for make in STRATEGIES.values()), Transplant(vary=False), RRR() + HINT(), CE() + CDEP() + RRRG()]
every_strategy = pytest.mark.parametrize("strategy", ALL, ids=lambda strategy: strategy.name)


def weights(run):
    return torch.nn.utils.parameters_to_vector(run.model.parameters())


@every_strategy
def test_training_is_seeded_and_leaves_everything_else_alone(strategy, small):
    model = Residual("inplace", norm=True)
    before, state, threads = snapshot(model), torch.get_rng_state(), torch.get_num_threads()
    first, second, other = (
        xk.train(model, small, oracle(small, range(5)), strategy, seed=s, steps=2) for s in (0, 0, 1)
    )
    assert weights(first).equal(weights(second)) and not weights(first).equal(weights(other))
    assert snapshot(model) == before and torch.get_rng_state().equal(state) and torch.get_num_threads() == threads
    assert first.status == "finished" and not first.model.training
    # Explanations leave BatchNorm's statistics alone. After a penalty, the epoch's batches measure them afresh.
    batches = xk.Trainer(model, small, first.taught, strategy).batches.per_epoch
    assert first.model.norm.num_batches_tracked == 2 + batches * any(part.has_penalty for part in strategy.parts)


@every_strategy
@pytest.mark.parametrize("masks", [1, 200])
def test_the_papers_preset_penalises_each_batchs_own_annotated_images(strategy, masks, small):
    preset = replace(as_preset("paper", small.kind), batch_size=50, epochs=1)
    run = xk.train(xk.models.mlp(small), small, oracle(small, range(masks)), strategy, preset=preset)
    assert (run.steps, run.status) == (4, "finished")
    rows, marked = zip(*xk.Trainer(run, small, run.taught, strategy, preset=preset).batches.epoch(0), strict=True)
    assert sorted(torch.cat(rows).tolist()) == list(range(200)) and sum(marked) == masks


def test_the_papers_preset_has_its_settings(small):
    trainer = xk.Trainer(xk.models.paper_cnn(small), small, oracle(small), RRR(), preset="paper")
    assert (trainer.preset.learning_rate, trainer.preset.batch_size, trainer.total) == (1e-3, 256, 50)


@pytest.mark.parametrize("preset", [None, "lesson", "paper", xk.Preset()])
def test_no_preset_changes_a_strength_and_each_part_of_a_sum_keeps_its_own(preset, small, fooled):
    trainer = xk.Trainer(fooled, small, oracle(small), RRR() + CE() + CDEP() + Transplant(), preset=preset)
    assert [term.strength.item() for term in trainer.terms] == pytest.approx([0.1, 0.3, 0.09])
    assert trainer.parts[-1].copies == 12 and trainer.parts[-1].vary


def test_with_no_options_a_revision_is_the_labs(small, fooled):
    lab = xk.Lab(small, fooled)
    lab.add(oracle(small, [0]))
    (done,) = xk.loop.xil(fooled, small, rounds=1, steps=3)
    ours = xk.train(fooled, small, lab.feedback, Transplant(), steps=3)
    assert weights(ours).equal(weights(lab.train(steps=3))) and done.run.preset == ours.preset
    assert ours.preset.muon and not xk.train(fooled, small, steps=1).preset.muon


def test_every_step_holds_the_few_annotated_images_of_each_kind(mnist):
    feedback = xk.Feedback(mnist).add(7, wrong=mnist.train.shortcut[7])
    for index in range(100, 140):
        feedback.add(index, right=mnist.train.object[index])
    batches = xk.Trainer(xk.models.mlp(mnist), mnist, feedback, RRR() + HINT()).batches
    for images, marked in [*batches.epoch(0)[:2], batches.epoch(2)[-1]]:
        assert (len(images), marked, images[64]) == (64 + 1 + 16, 17, 7)
        assert set(images[65:].tolist()) <= set(range(100, 140))


@pytest.mark.parametrize("fill", ["noise", "value", "same_class", "any_class"])
def test_counterexamples_change_the_masked_pixels_alone(fill, small, fooled):
    feedback = xk.Feedback(small).add(0, wrong=torch.ones(28, 28).tril() > 0, certainty=0.5)
    strategy = CE(fill, copies=30)
    step = step_on(fooled, feedback, strategy, [0])
    data, (x, y, weight) = step.data, strategy.examples(step)
    mask = feedback[0].wrong
    assert (x[:, ~mask] == data.x[0][~mask]).all() and (y == data.y[0]).all() and weight.tolist() == [0.5] * 30
    regions = x[:, mask]
    sources = {int(label) for region in regions for label in data.y[(data.x[:, mask] == region).all(dim=1)]}
    assert len(regions.unique(dim=0)) > 5
    assert {"same_class": sources == {int(y[0])}, "any_class": len(sources) > 3}.get(fill, not sources)
    assert (regions.std(dim=1).max() < 1e-6) == (fill == "value")


def test_automatic_strength_makes_the_gradients_equally_long():
    weight = nn.Parameter(torch.tensor([3.0, 4.0]))
    cross_entropy, penalty = 2 * weight[0], weight.square().sum()
    strength = balanced(1, torch.zeros(2), gradient_norm(cross_entropy, [weight]), gradient_norm(penalty, [weight]))
    assert gradient_norm(strength * penalty, [weight]).item() == pytest.approx(2)


def test_clipping_acts_as_the_strength_at_which_the_term_is_that_large(small, fooled):
    def one_step(strategy):
        return xk.train(fooled, small, oracle(small, [0]), strategy, preset=xk.Preset(0.01, steps=1, momentum=0))

    clipped = one_step(RRR(1e3, clip=0.5))
    torch.testing.assert_close(weights(clipped), weights(one_step(RRR(0.5 / clipped.records[0]["penalty"]))))
    assert (weights(clipped) - weights(one_step(RRR(0)))).abs().max() > 1e-3


def test_automatic_strength_does_not_cancel_certainty(small, fooled):
    pulls = []
    for certainty in (1, 0.25):
        run = xk.train(fooled, small, oracle(small, [0]).add(0, certainty=certainty), RRR(balance=1), steps=1)
        pulls.append(run.records[0]["strength"] * run.records[0]["penalty"])
    assert pulls[1] == pytest.approx(pulls[0] / 4, rel=1e-3)


@pytest.mark.parametrize("strategy", [RRR(1e3), CDEP(1e3)], ids=lambda strategy: strategy.name)
def test_with_batchnorm_a_steps_gradient_is_that_of_its_loss(strategy, small):
    task = replace(small, train=small.train[:8])
    model = Residual(norm=True).double()
    model.dropout = nn.Identity()
    trainer = xk.Trainer(model, task, oracle(task), strategy, preset=xk.Preset(0, 8, annotated=0))
    next(iter(trainer))
    (1e3 * strategy(model, task.train.x, task.train.y, wrong=task.train.shortcut)).backward()
    F.cross_entropy(model.train()(task.train.x.double()), task.train.y).backward()
    torch.testing.assert_close(trainer.run.model.first.weight.grad, model.first.weight.grad, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("strength", [1e30, 1e38, 1e300])
def test_a_diverging_run_stops_says_why_and_keeps_good_weights(strength, small, fooled):
    with pytest.warns(UserWarning, match=r"diverged.*Lower the strength"):
        run = xk.train(fooled, small, oracle(small, [0]), RRR(strength), steps=30)
    assert (run.status, run.steps) == ("diverged", 0)
    torch.testing.assert_close(run.model.state_dict(), fooled.state_dict(), atol=0, rtol=0)


def test_an_interrupt_keeps_the_partial_result(small, fooled):
    calls = []

    def impatient(maps, mask):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return xk.revise.squared(maps, mask)

    with pytest.warns(UserWarning, match="Interrupted after 3 of 180"):
        run = xk.train(fooled, small, oracle(small, [0]), xk.revise.Loss(xk.explain.input_gradient, impatient))
    assert (run.status, run.steps) == ("stopped", 3) and not run.model.output.weight.equal(fooled.output.weight)


def test_a_checkpoint_resumes_to_the_same_weights(small):
    arguments = Residual(norm=True), small, oracle(small, range(20)), CE() + RRR()
    whole, first, second = (xk.Trainer(*arguments, steps=14) for _ in range(3))
    for _ in zip(range(7), first, strict=False):
        pass
    second.restore(first.checkpoint())
    assert len(list(whole)) == 14 and len(list(second)) == 7
    assert weights(whole.finish()).equal(weights(second.finish())) and whole.run.records == second.run.records


def test_labels_from_feedback_are_learned_and_a_pool_is_skipped(small):
    pool = small.hide_labels(1)
    feedback = xk.Feedback(pool).add(0, label=8).add(1, label=3)
    run = xk.train(xk.models.mlp(pool), pool, feedback, steps=40)
    assert xk.metrics.predict(run, pool.train.x[:2]).tolist() == [8, 3] != small.train.y[:2].tolist()


def test_frozen_layers_stay_and_no_grad_does_not_matter(small):
    model = Residual(norm=True)
    model.first.requires_grad_(False), model.norm.requires_grad_(False)
    with torch.inference_mode():
        run = xk.train(model, small, oracle(small, [0]), xk.revise.RBR() + RRRG(), steps=2)
    assert run.model.first.weight.equal(model.first.weight) and run.model.norm.num_batches_tracked == 0
    assert not run.model.output.weight.equal(model.output.weight) and not run.model.first.weight.requires_grad


def test_a_model_with_one_logit_trains(small):
    task = xk.datasets.from_arrays(*[small.train.x, small.train.y == 1] * 2)
    model = copy.deepcopy(xk.models.mlp(task))
    model.output = nn.Linear(30, 1)
    assert xk.metrics.accuracy(xk.train(model, task, steps=150), task.test) > 97


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda task: (None, RRR()), 'RRR needs "ignore this" masks.*Paint what the model should ignore'),
        (lambda task: (xk.Feedback(task).add(0, right=task.train.object[0]), Transplant()), "Paint what .* ignore"),
        (lambda task: (xk.Feedback(task).add(0, wrong=task.train.shortcut[0]), RRR() + HINT()), '"look here" ink'),
        (lambda task: (oracle(task, [0]), None), "need a strategy"),
        (lambda task: (oracle(task, [0]), RRR), "with its brackets"),
        (lambda task: (RRR(),), "but the feedback is <RRR>"),
        (lambda task: (oracle(xk.datasets.decoy_mnist(1), [0]), RRR()), "other images"),
        (lambda task: (oracle(task, [0]), RRR(-1)), "at least 0"),
        (lambda task: (oracle(task, [0]), RRR(float("nan"))), "finite"),
    ],
)
def test_mistakes_get_a_clear_error(arguments, message, mnist, fooled):
    with pytest.raises((ValueError, TypeError), match=message):
        xk.train(fooled, mnist, *arguments(mnist))


class Waits(TorchDispatchMode):
    """Records the operations at which a host would have to wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.__name__
        by_mask = name.startswith("index.") and any(i is not None and i.dtype == torch.bool for i in args[1])
        if by_mask or name.startswith(("_local_scalar", "nonzero", "equal", "masked_select", "_unique", "lift_fresh")):
            self.found.append(name)
        return operation(*args, **(kwargs or {}))


@every_strategy
@pytest.mark.parametrize("preset", ["lesson", "quick"])
def test_no_step_asks_for_a_value(strategy, preset, mnist, fooled):
    steps = iter(xk.Trainer(fooled, mnist, oracle(mnist, range(20)), strategy, preset=preset))
    next(steps)
    with Waits() as waits:
        next(steps)
        assert waits.found == []
        bool(fooled.output.bias[0])
        assert waits.found


def test_the_typology_comes_from_the_strategies():
    table = xk.revise.typology()
    assert table.loc["Revise"].tolist() == ["penalty"] * 4 + ["reward", "dataset"]
    assert table.loc["Explain"].tolist() == ["gradient", "GradCAM", "influence", "decomposition", "GradCAM", "LIME"]
    assert xk.revise.typology([RRR() + HINT()]).iloc[2, 0] == "penalty + reward"


@pytest.mark.slow
def test_five_masks_repair_the_bundled_model_and_more_training_does_not(mnist, fooled):
    before = xk.metrics.accuracy(fooled, mnist.test)
    assert xk.metrics.accuracy(xk.train(fooled, mnist), mnist.test) < before + 3 < 75
    assert xk.metrics.accuracy(xk.train(fooled, mnist, oracle(mnist, range(5)), Transplant()), mnist.test) > 96


def test_a_small_model_runs_on_one_thread_and_the_users_setting_comes_back(small, fooled):
    xk.metrics.predict(fooled, small.test.x)  # a new model is first tried as it is
    seen = set()
    fooled.register_forward_hook(lambda *_: seen.add(torch.get_num_threads()))
    torch.set_num_threads(2)
    try:
        xk.metrics.accuracy(fooled, small.test)
        xk.explain.gradcam(fooled, small.test.x)
        assert seen == {1} and torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


def test_the_first_batch_that_holds_a_mask_teaches_even_if_it_comes_late(mnist, fooled):
    late = int(
        xk.Trainer(fooled, mnist, preset="paper").batches.epoch(0)[13][0][0]
    )  # step 13 would not measure λ otherwise
    trainer = xk.Trainer(fooled, mnist, xk.obtain.oracle(mnist, [late]), xk.revise.Energy(), preset="paper")
    strength = trainer.terms[0].strength
    values = [strength.item() for _ in zip(range(14), trainer, strict=False)]
    assert values[12] == 0 < values[13]
