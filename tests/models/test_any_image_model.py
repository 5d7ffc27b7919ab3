"""Models of torchvision, timm and transformers, as they come."""

import captum.attr
import families
import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers
from lab_commands import begin, send, settle, tick_until
from networks import double, snapshot
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from torch import nn

import xilkit as xk
from xilkit.explain import gradcam

every_family = pytest.mark.parametrize("name", families.FAMILIES)


@pytest.fixture(scope="module")
def task():
    x = torch.rand(12, 3, families.SIDE, families.SIDE, generator=torch.Generator().manual_seed(0))
    return xk.datasets.from_arrays(x[:9], [0, 1, 2] * 3, x[9:], [0, 1, 2])


@pytest.fixture(scope="module")
def painted(task):
    corner = torch.zeros(families.SIDE, families.SIDE)
    corner[:20, :20] = 1
    return xk.Feedback(task).add(0, wrong=corner, right=corner.flip(0)).add(1, wrong=corner, right=corner.flip(0))


class Logits(nn.Sequential):
    def forward(self, x):
        output = super().forward(x)
        return getattr(output, "logits", output)


@every_family
def test_gradcams_default_is_the_customary_layer_and_agrees_with_the_grad_cam_package(name, task):
    (model, layer), before = families.make(name), families.FAMILIES[name][2]

    def as_maps(output):
        if before is None:
            return output.clone()  # on a CPU, DenseNet's in-place ReLU would overwrite the package's own copy
        if before == "last":
            return output.permute(0, 3, 1, 2)
        side = round((output.shape[1] - before) ** 0.5)
        return output[:, before:].unflatten(1, (side, side)).permute(0, 3, 1, 2)

    x, y = task.train.x[:6], task.train.y[:6]
    with GradCAM(Logits(model), [model.get_submodule(layer)], as_maps) as reference:
        reference.aggregate_multi_layers = lambda maps: maps[0][:, 0]  # its second scaling changes nothing
        expected = torch.from_numpy(reference(x, [ClassifierOutputTarget(each) for each in y.tolist()]))
    assert (expected.amax(dim=(1, 2)) > 0.5).sum() >= 2

    def scaled(maps):
        maps = maps - maps.amin(dim=(1, 2), keepdim=True)
        return maps / maps.amax(dim=(1, 2), keepdim=True).clamp(min=1e-30)

    ours = gradcam(model, x, y)
    assert ours.equal(gradcam(model, x, y, layer=layer))
    torch.testing.assert_close(scaled(ours[:, 0]), scaled(expected), atol=1e-4, rtol=0)


@pytest.mark.slow
@every_family
def test_every_strategy_but_cdep_trains_it(name, task, painted):
    model, _ = families.make(name)
    before = snapshot(model)
    revise = xk.revise
    for strategy in (revise.RRR() + revise.RBR(), revise.RRRG() + revise.HINT(), revise.PGDEx(steps=1) + revise.CE()):
        run = xk.train(model, task, painted, strategy, steps=1)
        assert run.status == "finished" and run.records[0]["penalty"] > 0 < run.records[0]["strength"], strategy
    assert xk.train(model, task, painted, revise.Transplant(), steps=1).records[0]["penalty"] > 0
    assert xk.explain.influence(model, task.test.x).any() and snapshot(model) == before


@pytest.mark.parametrize("name", ["torchvision ViT", "timm Swin", "transformers DINOv2"])
def test_rrrs_gradient_through_attention_matches_finite_differences(name, task, painted):
    model, x = double(families.make(name)[0]), task.train.x[:2].double()
    weights = [weight for weight in model.parameters() if weight.ndim == 2]
    directions = [torch.randn_like(weight) for weight in weights]

    def penalty(move):
        with torch.no_grad():
            for weight, direction in zip(weights, directions, strict=True):
                weight += move * direction
        return xk.revise.RRR()(model, x, [0, 1], wrong=painted.masks("wrong", [0, 1]))

    gradients = torch.autograd.grad(penalty(0), weights, materialize_grads=True)
    slope = sum((gradient * direction).sum() for gradient, direction in zip(gradients, directions, strict=True))
    assert slope.item() == pytest.approx((penalty(1e-6) - penalty(-2e-6)).item() / 2e-6, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torchvision Swin", "timm ViT", "transformers ViT"])
def test_the_lab_names_the_layer_previews_and_says_what_serves(name, task, painted):
    model, layer = families.make(name)
    lab = xk.Lab(task, model)
    assert tick_until(lab, lambda: lab._maps["rows"][0]) == ""
    assert lab._maps["rows"][0]["cells"][1]["about"].endswith(f"from the layer {layer}")
    lab.add(painted)
    while lab._progress["previewing"]:
        send(lab, "tick", lab._progress["tick"])
    assert lab._now["is_preview"]
    with pytest.raises(ValueError, match="try RRR, CE, Transplant or PGD-Ex"):
        lab.train("CDEP", steps=1)
    assert begin(lab, ["RRR"], "", "model", 1) == settle(lab) == "" and "1. RRR" in lab.runs


class OwnTransformer(nn.Module):
    def __init__(self, norm_first, class_token):
        super().__init__()
        self.embed, self.head = nn.Conv2d(3, 16, 16, 16), nn.Linear(16, 3)
        self.block = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True, norm_first=norm_first)
        self.token = nn.Parameter(torch.randn(1, int(class_token), 16))
        self.mix = nn.Tanh()

    def forward(self, x):
        tokens = torch.cat([self.token.expand(len(x), -1, -1), self.embed(x).flatten(2).mT], dim=1)
        return self.head(self.block(self.mix(tokens)).mean(dim=1))


def test_gradcam_asks_where_it_would_have_to_guess(task):
    x, plain = task.test.x, OwnTransformer(norm_first=True, class_token=False)
    assert gradcam(plain, x).equal(gradcam(plain, x, layer="block.norm1")) and gradcam(plain, x).any()
    with pytest.raises(ValueError, match="cannot tell how to read"):  # 16 tokens of 16 numbers, or the other way round?
        gradcam(plain, x, layer="mix")
    assert gradcam(plain, x, layer="mix", layout="tokens").any()
    with pytest.raises(ValueError, match="after any class token"):  # is that token the first, or the last?
        gradcam(OwnTransformer(norm_first=True, class_token=True), x)
    unusual = OwnTransformer(norm_first=False, class_token=False)
    with pytest.raises(ValueError, match="does not know which layer"):
        gradcam(unusual, x)
    assert xk.explain.input_gradient(unusual, x).any()


def test_tokens_keep_their_places_on_an_image_that_is_not_square():
    class Patches(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.mix = nn.Conv2d(3, 5, 8, 8, bias=False), nn.Linear(5, 5, bias=False)
            nn.init.ones_(self.embed.weight), nn.init.ones_(self.mix.weight)

        def forward(self, x):
            return self.mix(self.embed(x).flatten(2).mT).mean(dim=1)

    x = torch.zeros(1, 3, 16, 32)
    x[:, :, 8:, 16:24] = 1
    row, column = divmod(int(gradcam(Patches(), x, 0, layer="mix").argmax()), 32)
    assert row >= 8 and 16 <= column < 24


class Backbone(nn.Module):
    def __init__(self, cut, outputs=3):
        super().__init__()
        self.cut, self.body, self.head = cut, nn.Conv2d(3, 4, 3), nn.Linear(4, outputs)

    def forward(self, x):
        with torch.set_grad_enabled(torch.is_grad_enabled() and self.cut != "no_grad"):
            features = self.body(x).relu().mean(dim=(2, 3))
        return self.head(features.detach() if self.cut == "detach" else features).squeeze()


@pytest.mark.parametrize("cut", ["no_grad", "detach"])
def test_a_forward_that_cuts_the_gradient_is_named_as_the_cause(cut, task, painted):
    for explain in (xk.explain.input_gradient, gradcam):
        with pytest.warns(UserWarning, match=r"no_grad\(\) or a detach\(\)"):
            explain(Backbone(cut), task.test.x)
    for strategy in (xk.revise.RRR(), xk.revise.RRRG(), xk.revise.PGDEx()):
        with pytest.raises(ValueError, match="CE and Transplant work"):
            xk.train(Backbone(cut), task, painted, strategy, steps=1)
    assert xk.train(Backbone(cut), task, painted, xk.revise.Transplant(), steps=1).status == "finished"


def test_one_squeezed_logit_works_on_one_image(task):
    model, x = Backbone(None, outputs=1), task.test.x[:1]
    assert gradcam(model, x).shape == (1, 1, 64, 64) and xk.metrics.predict(model, x).shape == (1,)


def test_a_layer_without_a_second_derivative_names_the_strategies_that_need_none(task, painted):
    model = nn.Sequential(nn.Conv2d(3, 3, 3), nn.Hardsigmoid(), nn.Flatten(), nn.Linear(3 * 62 * 62, 3))
    with pytest.raises(ValueError, match="CE, Transplant and PGD-Ex need only first ones"):
        xk.train(model, task, painted, xk.revise.RRR(), steps=1)
    assert xk.train(model, task, painted, xk.revise.PGDEx(), steps=1).status == "finished"


@pytest.mark.parametrize(
    "make", [xk.models.lesson_cnn, xk.models.mlp, lambda task: xk.models.paper_cnn(task, white=255)]
)
def test_captums_lrp_works_on_our_models_and_leaves_nothing_on_them(make, small):
    model, x = make(small), small.test.x[:2]
    attributes = [set(vars(layer)) for layer in model.modules()]
    maps = xk.explain.from_captum(captum.attr.LRP)(model, x, 3)
    slope = xk.explain.explainer(lambda trace: trace.x * trace.gradient(trace.score))(model, x, 3)
    assert torch.cosine_similarity(maps.flatten(1), slope.flatten(1)).min() > 0.99  # the same, for ReLU networks
    assert [set(vars(layer)) for layer in model.modules()] == attributes


def test_decomposition_follows_torchvisions_normalize(small, fooled):
    same = nn.BatchNorm2d(1, eps=1e-12).eval()
    same.running_mean.fill_(0.1), same.running_var.fill_(0.09)
    maps = [
        xk.explain.contextual_decomposition(nn.Sequential(first, fooled), small.test.x[:2])
        for first in (torchvision.transforms.Normalize([0.1], [0.3]), same)
    ]
    torch.testing.assert_close(*maps, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("shape", [(1, 20), (20, 1), (1, 100)])
def test_lime_takes_an_image_one_pixel_high(shape):
    model = nn.Sequential(nn.Flatten(), nn.Linear(max(shape), 2))
    assert xk.explain.lime(model, torch.rand(2, 1, *shape), samples=20).any()


@pytest.mark.parametrize("name", ["transformers ViT", "transformers DINOv2", "transformers ResNet"])
def test_from_hub_resizes_only_as_far_as_the_network_needs(name):
    x = torch.rand(8, 3, 70, 100)
    task, (network, layer) = xk.datasets.from_arrays(x, [0, 1] * 4, x, [0, 1] * 4), families.make(name)
    network.save_pretrained("tiny")
    transformers.ViTImageProcessor(image_mean=[0.4] * 3, image_std=[0.2] * 3).save_pretrained("tiny")
    model = xk.models.from_hub("tiny", task)
    size = {"transformers ViT": (64, 64), "transformers DINOv2": (64, 96), "transformers ResNet": (70, 100)}[name]
    features = []
    network.classifier.register_forward_pre_hook(lambda layer, inputs: features.append(inputs[0].flatten(1)))
    network(F.interpolate((x - 0.4) / 0.2, size, mode="bilinear"))
    torch.testing.assert_close(model[:-2](x), features[0], atol=1e-4, rtol=1e-4)
    assert [name for name, weight in model.named_parameters() if weight.requires_grad] == [
        "output.weight",
        "output.bias",
    ]
    assert gradcam(model, x).equal(gradcam(model, x, layer=f"encoder.network.{layer}")) and gradcam(model, x).any()


@pytest.mark.parametrize(
    ("processor", "expected"),
    [
        (transformers.ViTImageProcessor(do_normalize=False), [1, 0.5, 0]),
        (transformers.MobileViTImageProcessor(), [0, 0.5, 1]),
        (transformers.CLIPImageProcessor(image_mean=[0.5] * 3, image_std=[0.25] * 3), [2, 0, -2]),
    ],
)
def test_from_hub_gives_a_network_the_colours_that_its_processor_would(processor, expected, task):
    vision = {name: value for name, value in families.VIT.items() if name != "num_labels"} | {"image_size": 32}
    transformers.CLIPForImageClassification(transformers.CLIPConfig(vision_config=vision)).save_pretrained("tiny")
    processor.save_pretrained("tiny")
    model = xk.models.from_hub("tiny", task)
    assert model.normalise(torch.tensor([1, 0.5, 0]).view(1, 3, 1, 1)).flatten().tolist() == pytest.approx(
        expected, abs=1e-4
    )
    assert gradcam(model, task.test.x).any()


def test_from_hub_cuts_off_both_heads_of_a_distilled_deit(task):
    transformers.DeiTForImageClassificationWithTeacher(transformers.DeiTConfig(**families.VIT)).save_pretrained("tiny")
    transformers.DeiTImageProcessor().save_pretrained("tiny")
    assert xk.models.from_hub("tiny", task).output.in_features == families.VIT["hidden_size"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: timm.models.MlpMixer(3, 64, patch_size=16, num_blocks=1, embed_dim=16),
        lambda: timm.models.PyramidVisionTransformerV2(
            3, 3, depths=(1, 1), embed_dims=(8, 16), num_heads=(1, 1), sr_ratios=(2, 1), mlp_ratios=(2, 2)
        ),
        lambda: torchvision.models.MaxVit((64, 64), 8, 2, [8, 16], [1, 1], 8, 0.0, num_classes=3),
    ],
)
def test_gradcam_asks_about_other_families_and_the_lab_takes_the_answer(make, task):
    model = make().eval()
    with pytest.raises(ValueError, match="does not know which layer"):
        gradcam(model, task.test.x)
    layer = next(name for name, each in model.named_modules() if isinstance(each, nn.Conv2d))
    lab = xk.Lab(task, model, explainers=[gradcam.using(layer=layer)])
    assert tick_until(lab, lambda: lab._maps["rows"][0]) == ""
    assert lab._maps["rows"][0]["cells"][1]["about"].endswith(f"from the layer {layer}")


def test_scripted_layers_and_attention_in_a_cnn_change_nothing(small, fooled):
    class SelfAttention(nn.Identity):
        heads = 1

    x, scripted = small.test.x, nn.Sequential(*fooled[:-1], torch.jit.script(fooled.output))
    assert gradcam(scripted, x).allclose(gradcam(fooled, x))
    model = nn.Sequential(nn.Conv2d(1, 4, 2, 2), SelfAttention(), nn.Flatten(), nn.Linear(784, 10))
    assert gradcam(model, x).equal(gradcam(model, x, layer="0"))


def test_captum_gets_the_logits_of_any_model(task):
    saliency, x = xk.explain.from_captum(captum.attr.Saliency), task.test.x
    vit = families.make("transformers ViT")[0]
    assert saliency(vit, x).allclose(saliency(Logits(vit), x)) and saliency(vit, x).any()
    assert saliency(Backbone(None, outputs=1), x, 0).amax() > 0


class Quantised(nn.MaxPool2d):
    def forward(self, x):
        return super().forward(torch.quantize_per_tensor(x.detach(), 0.01, 0, torch.quint8)).dequantize()


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("pool", [nn.MaxPool2d(2), nn.MaxPool2d(3, 2, 1), Quantised(2)])
def test_scoring_gives_the_models_own_answers_however_it_pools(pool, small):
    model = nn.Sequential(pool, nn.Flatten(), nn.Linear(14 * 14, 10))
    assert xk.metrics.predict(model, small.train.x).equal(model(small.train.x).argmax(dim=1))
