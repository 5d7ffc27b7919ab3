"""One suite over every explainer, and each against its reference."""

import captum.attr
import literal
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from lime import lime_image
from networks import Residual, decoy_reader, double, snapshot
from torch import nn

import xilkit as xk
from xilkit._engine.classifier import Classifier
from xilkit._util.randomness import generator, seeded
from xilkit.explain import Trace, contextual_decomposition, from_captum, gradcam, influence, input_gradient, lime
from xilkit.explain.decomposition import decompose
from xilkit.explain.segments import segment

EXPLAINERS = [
    input_gradient,
    gradcam,
    lime.using(samples=40),
    influence,
    contextual_decomposition,
    from_captum(captum.attr.InputXGradient),
]
every_explainer = pytest.mark.parametrize("explain", EXPLAINERS, ids=lambda explainer: explainer.name)


@pytest.fixture(scope="module")
def x(mnist):
    return mnist.test.x[:3]


def test_input_gradient_matches_captum(fooled, mnist):
    x = mnist.test.x[:300]  # more than one batch, and many ties in max-pooling
    saliency = captum.attr.Saliency(lambda x: fooled(x).log_softmax(dim=1).sum(dim=1))
    error = (
        (input_gradient(fooled, x) - saliency.attribute(x.clone().requires_grad_(), abs=False))
        .abs()
        .amax(dim=(1, 2, 3))
    )
    assert error.quantile(0.97) < 1e-3  # in a few images, rounding may decide a near tie the other way


@pytest.mark.parametrize("layer", [None, "conv1", "relu2"])
def test_gradcam_matches_captum(fooled, x, layer):
    cam = captum.attr.LayerGradCam(fooled, fooled.get_submodule(layer or "conv2"))
    expected = cam.attribute(x, target=fooled(x).argmax(dim=1), relu_attributions=True)
    assert expected.any()
    torch.testing.assert_close(gradcam(fooled, x, layer=layer), F.interpolate(expected, 28, mode="bilinear"))


@pytest.mark.parametrize("how", ["grid", "quickshift"])
def test_lime_matches_the_package(fooled, x, how):
    def probabilities(images):
        return fooled(torch.tensor(images[:, None, :, :, 0] / 255).float()).softmax(dim=1).detach().numpy()

    own = {"segmentation_fn": lambda image: segment(x[0]).numpy()} if how == "grid" else {}
    explanation = lime_image.LimeImageExplainer(random_state=0, feature_selection="none").explain_instance(
        x[0, 0].double().numpy() * 255, probabilities, top_labels=1, hide_color=0, num_samples=200, random_seed=0, **own
    )
    weights = np.array([weight for _, weight in sorted(explanation.local_exp[explanation.top_labels[0]])])
    assert len(weights) > 3
    np.testing.assert_allclose(
        lime(fooled, x[:1], segments=how, samples=200)[0, 0], weights[explanation.segments], atol=1e-5
    )


def test_influence_matches_its_formula(fooled, x):
    expected = literal.influence(double(fooled), x[:1].double(), 7)
    torch.testing.assert_close(influence(double(fooled), x[:1], 7), expected.float())


@pytest.mark.parametrize("relu", ["difference", "own"])
def test_beta_and_gamma_add_up_to_the_logits(fooled, mnist, relu):
    model, x, mask = double(fooled), mnist.test.x[:1].double(), mnist.test.shortcut[:1]
    ours = decompose(Trace(Classifier(model, x), x), mask, relu)
    torch.testing.assert_close(ours.beta + literal.decomposition(model, x, mask, relu)[1], model(x))


@pytest.mark.parametrize("name", ["resnet18", "residual"])
def test_decomposition_gives_all_to_the_whole_image_and_nothing_to_none(name, x):
    with seeded(0):
        model = (torchvision.models.resnet18() if name == "resnet18" else Residual(norm=True)).double()
        x = torch.rand(2, 3 if name == "resnet18" else 1, 28, 28).double()
        model(x)  # so that BatchNorm has statistics
    classifier, everything = Classifier(model.eval(), x), torch.ones(2, 1, 28, 28)
    whole, nothing = (decompose(Trace(classifier, x), region) for region in (everything, 0 * everything))
    torch.testing.assert_close(whole.a, model(x))
    # Each sharing of a bias enlarges what ε leaves to γ, so after 20 layers it is no longer negligible.
    torch.testing.assert_close(whole.beta, whole.a, rtol=0, atol=0.1 if name == "resnet18" else 1e-5)
    assert not nothing.beta.any()


def test_a_layer_without_a_rule_is_refused_by_name(fooled, x):
    fooled.relu2 = nn.GELU()
    with pytest.raises(ValueError, match=r"no rule for GELU \(at 'relu2'\)"):
        contextual_decomposition(fooled, x)


@every_explainer
@pytest.mark.parametrize("style", ["inplace", "functional", "view"])
def test_the_spelling_of_a_model_changes_nothing(explain, style, x):
    x = x + 0.05 * torch.rand(x.shape, generator=generator(0))  # no ties in max-pooling for rounding to decide
    expected = explain(Residual().double(), x)
    assert expected.shape == (3, 1, 28, 28) and expected.any()
    torch.testing.assert_close(explain(Residual(style).double(), x), expected)


@every_explainer
def test_a_model_in_training_mode_is_left_as_it_was(explain, x):
    model = Residual(norm=True)
    model(x).sum().backward()
    model.first.eval()
    before, random_state = snapshot(model), torch.get_rng_state()
    assert explain(model, x).equal(explain(model, x))
    assert snapshot(model) == before and torch.get_rng_state().equal(random_state)


@every_explainer
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_works_without_gradients_and_on_frozen_weights(explain, mode, fooled, x):
    expected = explain(fooled, x)
    fooled.requires_grad_(False)
    with mode():
        torch.testing.assert_close(explain(fooled, x.clone()), expected)
    assert not any(weight.requires_grad for weight in fooled.parameters())


@every_explainer
def test_a_batch_equals_its_images_one_by_one(explain, fooled, x):
    model = double(fooled)
    torch.testing.assert_close(explain(model, x), torch.cat([explain(model, image[None]) for image in x]))


@every_explainer
def test_one_logit_is_two_classes(explain, x):
    one = nn.Sequential(Residual(), nn.Linear(10, 1), nn.Flatten(0))
    assert explain(one, x, 1).shape == (3, 1, 28, 28)
    if explain.name in ("LIME", "decomposition", "InputXGradient"):
        torch.testing.assert_close(explain(one, x, 1), -explain(one, x, 0))


@every_explainer
@pytest.mark.parametrize("head", [[nn.Softmax(dim=1)], [nn.Linear(10, 1), nn.Sigmoid(), nn.Flatten(0)]])
def test_probabilities_are_named_as_the_cause(explain, head, fooled, x):
    with pytest.raises(ValueError, match="returns probabilities"):
        explain(nn.Sequential(fooled, *head), x)


@every_explainer
def test_a_constant_model_gives_blank_maps_and_no_nan(explain, fooled, mnist, x):
    nn.init.zeros_(fooled.output.weight), nn.init.zeros_(fooled.hidden.weight)
    score = xk.metrics.wr(explain(fooled, x), mnist.test.shortcut[:3])
    assert np.isnan([score.wr, score.chance]).all() and (score.mass, score.left_out) == (0, 3)


@every_explainer
def test_a_model_that_reads_only_the_decoy_has_it_ranked_first(explain, x):
    x = x.clone()
    x[:, :, :4, :4] = 1
    explain = lime if explain.name == "LIME" else explain
    places = explain(decoy_reader(), x).abs().flatten(1).argmax(dim=1)
    assert (places // 28 < 4).all() and (places % 28 < 4).all()


def test_no_hook_is_left_after_an_error(fooled, x):
    gradcam(fooled, x)
    fooled.hidden.forward = lambda x: 1 / 0
    before = snapshot(fooled.train())
    with pytest.raises(ZeroDivisionError):
        gradcam(fooled, x)
    assert snapshot(fooled) == before


def test_the_adapter_gives_captums_maps_and_is_seeded(fooled, x):
    expected = captum.attr.IntegratedGradients(fooled).attribute(x, target=2, n_steps=4)
    torch.testing.assert_close(from_captum(captum.attr.IntegratedGradients, n_steps=4)(fooled, x, 2), expected.float())
    noisy = from_captum(captum.attr.GradientShap, baselines=torch.zeros(2, 1, 28, 28), stdevs=0.1)
    state = np.random.get_state()[1].copy()
    assert noisy(fooled, x).equal(noisy(fooled, x)) and (np.random.get_state()[1] == state).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, x: gradcam(model, x[0]), r"x\[i:i\+1\]"),
        (lambda model, x: gradcam(model, x, 10), "from 0 to 9"),
        (lambda model, x: gradcam(model, x, layer="conv9"), "Choose from: conv1"),
        (lambda model, x: gradcam(model, x, layer="hidden"), "no feature map"),
        (lambda model, x: gradcam(model, x.expand(-1, 3, -1, -1)), "cannot read images of shape"),
        (lambda model, x: lime(model, x, segments="slic"), "Choose from: auto"),
    ],
)
def test_mistakes_get_a_clear_error(call, message, fooled, x):
    with pytest.raises(ValueError, match=message):
        call(fooled, x)


def test_numpy_images_give_the_same_maps(fooled, x):
    for array in (x.double().numpy(), (x * 255).round().byte().numpy()):
        torch.testing.assert_close(gradcam(fooled, array), gradcam(fooled, x))


def test_captums_named_explainers_follow_their_definitions(fooled, mnist):
    x, y = mnist.test.x[:2], mnist.test.y[:2]
    with torch.no_grad():
        logit, of_black = (fooled(each)[range(2), y] for each in (x, 0 * x))
        hidden = x.clone()
        hidden[:, :, 12:16, 12:16] = 0
        fall = logit - fooled(hidden)[range(2), y]
    integrated = xk.explain.integrated_gradients(fooled, x, y, steps=100)
    torch.testing.assert_close(integrated.sum(dim=(1, 2, 3)), logit - of_black, rtol=0.03, atol=0.05)
    torch.testing.assert_close(xk.explain.occlusion(fooled, x, y)[:, 0, 13, 13], fall, atol=1e-4, rtol=0)
    shap = xk.explain.gradient_shap(fooled, x, y, samples=200, noise=0)
    assert (shap - integrated).norm() < 0.1 * integrated.norm()
    assert shap.equal(xk.explain.gradient_shap(fooled, x, y, samples=200, noise=0))


def test_captums_named_explainers_are_scored_and_in_the_labs_menu(fooled, small):
    named = [xk.explain.integrated_gradients, xk.explain.occlusion, xk.explain.gradient_shap]
    table = xk.compare({"fooled": fooled}, small, named).table
    assert all(table[f"wr_{each.name}"].item() > 0 for each in named)
    assert {each.name for each in named} <= set(xk.Lab(small)._setup["explainers"])
