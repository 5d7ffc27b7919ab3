"""One suite over every loss: its value, its gradient, and what must not change it."""

from dataclasses import replace

import literal
import pytest
import torch
import torchvision
from networks import Residual, double, snapshot, step_on

import xilkit as xk
from xilkit._util.randomness import generator, seeded
from xilkit.explain import contextual_decomposition, gradcam, influence, input_gradient
from xilkit.revise import CDEP, HINT, RBR, RRR, RRRG, Energy, Loss, Transplant

NAMED = {each.name: each for each in (RRR(), RBR(), RRRG(), HINT(), Energy(), CDEP())}
PAIRS = [
    Loss(explainer, penalty)
    for explainer in (input_gradient, gradcam, influence, contextual_decomposition)
    for penalty in (xk.revise.squared, xk.revise.scaled_squared, xk.revise.mismatch, xk.revise.energy)
]
MODELS = [xk.models.lesson_cnn, xk.models.paper_cnn, xk.models.mlp]
every_model = pytest.mark.parametrize("make", MODELS)


def each(strategies):
    return pytest.mark.parametrize("strategy", strategies, ids=lambda strategy: strategy.name)


@pytest.fixture(scope="module")
def task(small):
    """A little noise, since on flat background max-pooling has ties, where no derivative exists."""
    train = small.train[:4]
    return replace(small, train=replace(train, x=train.x + 0.05 * torch.rand(train.x.shape, generator=generator(0))))


@pytest.fixture(scope="module")
def feedback(task):
    """Large masks, so that every explainer has something under them."""
    result = xk.Feedback(task)
    for index in range(4):
        wrong = task.train.shortcut[index].clone()
        wrong[:, 8:15] = True
        result.add(index, wrong=wrong, right=task.train.object[index])
    return result


def value(strategy, model, feedback, rows=(0, 1, 2, 3)):
    """P as `xk.train` works it out."""
    with seeded(0):
        return step_on(model, feedback, strategy, rows).mean_penalty(strategy)


def called(strategy, model, feedback):
    """P as a loop of one's own gets it."""
    train, rows = feedback.task.train, range(4)
    return strategy(model, train.x, train.y, wrong=feedback.masks("wrong", rows), right=feedback.masks("right", rows))


def gradients(penalty, model):
    return torch.autograd.grad(penalty, list(model.parameters()), materialize_grads=True)


@every_model
@pytest.mark.parametrize("name", literal.PENALTIES)
def test_equals_the_literal_formula(name, make, task, feedback):
    model, strategy = double(make(task)), NAMED.get(name) or CDEP(sigmoid=True, relu="own")
    x, y = task.train.x.double(), task.train.y
    expected = [literal.PENALTIES[name](model, x[[index]], y[index], feedback[index]).item() for index in range(4)]
    assert sum(expected) > 0
    assert value(strategy, model, feedback).item() == pytest.approx(sum(expected) / 4, rel=1e-6)
    assert called(strategy, model, feedback).item() == pytest.approx(sum(expected) / 4, rel=1e-6)


def test_transplant_equals_its_formula(task, feedback):
    model, one = (double(xk.models.lesson_cnn(task)), xk.Feedback(task).add(2, wrong=feedback[2].wrong, certainty=0.5))
    expected = 0
    for x, y in zip(task.train.x.double(), task.train.y, strict=True):
        pasted = x.clone()
        pasted[one[2].wrong] = task.train.x[2].double()[one[2].wrong]
        logits = model(pasted[None])
        expected += 0.5 * (((logits - model(x[None])) ** 2).sum() - logits.log_softmax(1)[0, y]).item() / 4
    assert value(Transplant(vary=False), model, one, (0, 1, 3, 2)).item() == pytest.approx(expected)
    assert called(Transplant(vary=False), model, one).item() == pytest.approx(
        2 * expected
    )  # a call knows of no certainty


@pytest.mark.parametrize("epsilon", [0.25, 1.0])
def test_pgd_ex_finds_the_worst_change_of_a_linear_model(epsilon, task):
    """With two classes, that is to push each masked pixel as far as it can go against the label."""
    model, x, wrong = (
        torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 2)),
        task.train.x,
        task.train.shortcut,
    )
    y, x = torch.tensor([0, 1, 0, 1]), x.clamp(0, 1)
    towards_one = model[1].weight.diff(dim=0).sign().view(1, 1, 28, 28).detach()
    worst = (x + wrong * epsilon * towards_one * (1 - 2 * y.view(-1, 1, 1, 1))).clamp(0, 1)
    expected = torch.nn.functional.cross_entropy(model(worst), y)
    state, found = torch.get_rng_state(), xk.revise.PGDEx(epsilon=epsilon)(model, x, y, wrong=wrong)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients(found, model), gradients(expected, model))
    assert torch.get_rng_state().equal(state)


def check_finite_differences(strategy, model, feedback):
    found = gradients(value(strategy, model, feedback), model)
    for (name, weight), gradient in zip(model.named_parameters(), found, strict=True):
        direction = torch.randn(weight.shape, generator=generator(name), dtype=torch.float64) * 1e-8
        ends = []
        for move in (1, -2, 1):
            with torch.no_grad():
                weight += move * direction
            ends.append(value(strategy, model, feedback).item() if len(ends) < 2 else None)
        expected = (ends[0] - ends[1]) / 2e-8
        assert (gradient * direction).sum().item() / 1e-8 == pytest.approx(expected, rel=1e-3, abs=2e-7 * ends[0]), name
        assert gradient.abs().sum() > 0 or "bias" in name, name


@every_model
@each([*NAMED.values(), Transplant()])
def test_gradient_matches_finite_differences_and_reaches_every_layer(strategy, make, task, feedback):
    check_finite_differences(strategy, double(make(task)), feedback)


@pytest.mark.slow
@each(PAIRS)
def test_any_pair_has_the_right_gradient(strategy, task, feedback):
    check_finite_differences(strategy, double(xk.models.lesson_cnn(task)), feedback)


@pytest.mark.parametrize("style", ["inplace", "functional", "view"])
@each(NAMED.values())
def test_the_spelling_of_a_model_changes_nothing(strategy, style, feedback):
    plain, other = Residual(norm=True).double(), Residual(style, norm=True).double()
    torch.testing.assert_close(*(gradients(value(strategy, model, feedback), model) for model in (plain, other)))


@each([RRR(), RBR(), RRRG(), CDEP(), CDEP(relu="own"), Transplant()])
def test_empty_masks_give_no_gradient(strategy, task, fooled):
    with pytest.warns(UserWarning, match="empty. Paint"):
        penalty = value(strategy, fooled, xk.obtain.oracle(task, quality="empty"))
    assert penalty == 0
    assert all((gradient == 0).all() for gradient in gradients(penalty, fooled))


@each([HINT(), Energy()])
def test_an_empty_right_mask_is_not_look_nowhere(strategy, task, feedback, fooled):
    some = xk.Feedback(task).add(3, right=feedback[3].right)
    with_empty = some.copy().add(0, right=torch.zeros(28, 28))
    assert value(strategy, fooled, with_empty) == value(strategy, fooled, some) > 0


def test_the_sigmoid_form_acts_on_an_empty_mask(task, fooled):
    with pytest.warns(UserWarning, match="empty"):
        penalty = value(CDEP(sigmoid=True), fooled, xk.obtain.oracle(task, quality="empty"))
    assert (gradients(penalty, fooled)[-1] < 0).all()  # it raises every logit


@each(NAMED.values())
def test_duplicating_a_batch_changes_nothing(strategy, task, feedback):
    model = double(xk.models.lesson_cnn(task))
    once, twice = (value(strategy, model, feedback, rows) for rows in ([0, 1, 2, 3], [0, 1, 2, 3] * 2))
    torch.testing.assert_close([once, *gradients(once, model)], [twice, *gradients(twice, model)])


@each(NAMED.values())
def test_certainty_weighs_an_example(strategy, feedback, fooled):
    unsure = feedback.copy()
    for index in feedback:
        unsure.add(index, certainty=0.25)
    assert value(strategy, fooled, unsure).item() == pytest.approx(value(strategy, fooled, feedback).item() / 4)


def test_constant_weights_change_the_gradient_and_not_the_value(feedback, fooled):
    free, constant = (value(RRRG(constant_weights=flag), fooled, feedback) for flag in (False, True))
    assert free == constant
    assert gradients(free, fooled)[-2].any() and not gradients(constant, fooled)[-2].any()


@pytest.mark.slow
@each([*NAMED.values(), xk.revise.CE(), Transplant()])
def test_trains_torchvisions_vgg(strategy, small):
    x = torch.nn.functional.interpolate(small.train.x[:2], 64).expand(-1, 3, -1, -1)
    task = xk.datasets.from_arrays(x, [0, 1], x, [0, 1])
    top = torch.arange(64)[:, None].expand(64, 64) < 32
    feedback = xk.Feedback(task).add(0, wrong=top, right=~top).add(1, wrong=top, right=~top)
    with seeded(0):
        vgg = torchvision.models.VGG(torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["A"]), 2, False)
        vgg.classifier[0], vgg.classifier[3] = (torch.nn.Linear(512 * 49, 32), torch.nn.Linear(32, 4096))  # for speed
    run = xk.train(vgg, task, feedback, strategy, steps=1)
    assert run.status == "finished" and run.records[-1].get("strength", 1) > 0
    assert not run.model.features[0].weight.equal(vgg.features[0].weight)


@pytest.mark.filterwarnings("ignore:These maps are detached")
def test_pairs_that_cannot_work_are_refused_with_the_reason(feedback, fooled):
    from captum.attr import InputXGradient

    with pytest.raises(ValueError, match="LIME: it is a regression"):
        Loss(xk.explain.lime, xk.revise.squared)
    with pytest.raises(ValueError, match="Captum drops the graph"):
        Loss(xk.explain.from_captum(InputXGradient), xk.revise.squared)
    for explainer, penalty, reason in [
        (lambda trace: trace.gradient(trace.score).detach(), xk.revise.squared, "no gradient"),
        (lambda trace: trace.x * 2, xk.revise.squared, "no gradient that reaches the weights"),
        (lambda trace: trace.score, xk.revise.squared, "must return maps"),
        (input_gradient, lambda maps, mask: (maps * mask).sum(dim=1), "one number per example"),
        (input_gradient, lambda maps, mask: (maps > 0).float().sum(dim=(1, 2, 3)), "has no gradient"),
    ]:
        with pytest.raises(ValueError, match=reason):
            xk.train(fooled, feedback.task, feedback, Loss(explainer, penalty, 1.0), steps=1)


@each(NAMED.values())
def test_a_call_has_the_trainers_gradient_and_leaves_the_model_alone(strategy, feedback):
    model = Residual(norm=True).double().train()
    before = snapshot(model)
    penalty = called(strategy, model, feedback)
    assert penalty.shape == () and snapshot(model) == before
    twin = double(model)
    expected = gradients(value(strategy, twin, feedback), twin)
    model(feedback.task.train.x.double())  # the cross-entropy's pass may come before the backward one
    torch.testing.assert_close(gradients(penalty, model), expected)


def test_a_call_counts_only_the_examples_with_a_mask(task, feedback, fooled):
    x, y, wrong = task.train.x, task.train.y, feedback.masks("wrong", range(4))
    wrong[1:] = False
    assert RRR()(fooled, x, y, wrong=wrong) == RRR()(fooled, x[:1], y[:1], wrong=wrong[:1]) > 0
    nothing = RRR()(fooled, x, y, wrong=torch.zeros_like(wrong))
    nothing.backward()
    assert nothing == 0


def test_a_wrong_call_gets_a_clear_error(task, fooled):
    x, y, wrong = task.train.x, task.train.y, task.train.shortcut
    with pytest.raises(ValueError, match="Pass them as right="):
        HINT()(fooled, x, y, wrong=wrong)
    with pytest.raises(ValueError, match="a mask for each example"):
        RRR()(fooled, x, y, wrong=wrong[:2])
    with pytest.raises(TypeError, match="CE adds no penalty"):
        xk.revise.CE()(fooled, x, y, wrong=wrong)


def test_a_penalty_on_detached_maps_says_that_it_trains_nothing(task, fooled, recwarn):
    maps = input_gradient(fooled, task.train.x)
    with torch.no_grad():
        xk.revise.squared(maps, task.train.shortcut)
    assert not recwarn
    with pytest.warns(UserWarning, match=r"detached.*RRR\(\)\(model"):
        xk.revise.squared(maps, task.train.shortcut)
