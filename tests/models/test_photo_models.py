"""Pretrained networks, cached features, class weights and lazy sets. Only one test needs the real weights."""

import copy
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from networks import STRATEGIES
from safetensors.torch import save_file
from torch import nn

import xilkit as xk
from xilkit._engine import frozen_cache
from xilkit._engine.classifier import Classifier
from xilkit.explain.decomposition import decompose

TINY = xk.Preset(1e-3, 2, steps=1, annotated=1, class_weights=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return xk.datasets.example_folder(tmp_path_factory.mktemp("shop"), 20)


@pytest.fixture(scope="module")
def shop(folder):
    return xk.datasets.from_folder(folder, size=(34, 66))


def marks(task):
    wrong, right = torch.zeros(2, *task.shape[1:], dtype=torch.bool)
    wrong[:16, :30], right[18:, 30:] = True, True
    return xk.Feedback(task).add(0, wrong=wrong, right=right)


def changed(before, after):
    return {name for name, tensor in before.state_dict().items() if not tensor.equal(after.state_dict()[name])}


@pytest.mark.parametrize("name", ["Transplant", "RRR", "RRR-G", "RBR", "CDEP", "HINT", "CE"])
@pytest.mark.parametrize("frozen", ["layer3", None])
def test_each_strategy_revises_resnet18(shop, name, frozen):
    model = xk.models.resnet18(shop, frozen=frozen, weights=None)
    sgd = replace(TINY, momentum=0.9)  # whose step, unlike Adam's, shows the gradient's size
    options = {} if name == "CE" else {"strength": 0}
    run, control = (xk.train(model, shop, marks(shop), STRATEGIES[name](**each), preset=sgd) for each in ({}, options))
    control = xk.train(model, shop, preset=sgd) if name == "CE" else control
    assert run.status == "finished" and "conv.weight" in changed(run.model, control.model)
    assert ("conv1.weight" in changed(model, run.model)) == (frozen is None)
    assert not any(name.startswith(("normalise", "standardise")) for name in changed(model, run.model))


@pytest.mark.slow
def test_each_strategy_revises_vgg16(shop):
    model = xk.models.vgg16(shop, frozen="features.23", weights=None)
    model.classifier[:4].requires_grad_(False)  # 120 million weights, which would make this test slow
    for name in ["Transplant", "RRR", "RRR-G", "RBR", "CDEP", "HINT", "CE"]:
        run = xk.train(model, replace(shop, val=shop.val[:0]), marks(shop), STRATEGIES[name](), preset=TINY)
        assert run.status == "finished" and (name == "CE" or run.records[0]["strength"] > 0), name
        assert not run.model.features[28].weight.equal(model.features[28].weight)
        assert run.model.features[21].weight.equal(model.features[21].weight)


def test_decomposition_of_a_resnet_gives_nothing_to_an_empty_region(shop):
    model = xk.models.resnet18(shop, weights=None)
    trace = xk.explain.Trace(Classifier(model, shop.train.x), shop.train.x[:2])
    parts = decompose(trace, torch.zeros(2, 1, 34, 66, dtype=torch.bool))
    assert parts.beta.abs().max() < 1e-4 and torch.allclose(parts.a, model(shop.train.x[:2]), atol=1e-4)


@pytest.mark.parametrize("name", ["Transplant", "RRR", "RRR-G", "CE"])
def test_cached_features_change_no_result(shop, name, monkeypatch):
    model, sgd = xk.models.resnet18(shop, weights=None), replace(TINY, steps=3, momentum=0.9)
    cached = xk.train(model, shop, marks(shop), STRATEGIES[name](), preset=sgd).model
    monkeypatch.setattr(frozen_cache.FrozenCache, "of", lambda module: None)
    plain = xk.train(model, shop, marks(shop), STRATEGIES[name](), preset=sgd).model
    assert (cached.conv.weight - plain.conv.weight).norm() < 0.01 * (model.conv.weight - plain.conv.weight).norm()


def test_frozen_layers_see_each_image_once_and_other_weights_are_not_confused(shop, monkeypatch):
    model, seen = xk.models.resnet18(shop, seed=5, weights=None), []
    model.conv1.register_forward_hook(lambda layer, inputs, output: seen.append(len(output)))
    before = Classifier(model, shop.train.x).logits(shop.train.x)
    seen.clear()
    assert Classifier(model, shop.train.x).logits(shop.train.x).equal(before) and not seen
    model.conv1.weight.mul_(-1)
    assert torch.allclose(Classifier(model, shop.train.x).logits(shop.train.x), model(shop.train.x), atol=1e-3)
    monkeypatch.setattr(frozen_cache, "BUDGET", 40_000)
    Classifier(model, shop.test.x).logits(shop.test.x)
    assert 0 < sum(each.nbytes for each in frozen_cache.FrozenCache._features.values()) <= 40_000


def test_nothing_is_cached_past_dropout_or_a_trained_layer():
    layers = [nn.Conv2d(3, 2, 1).requires_grad_(False), nn.Dropout(), nn.Conv2d(2, 2, 1).requires_grad_(False)]
    assert len(frozen_cache.FrozenCache.of(nn.Sequential(*layers, nn.Conv2d(2, 2, 1))).frozen) == 1
    assert frozen_cache.FrozenCache.of(nn.Sequential(nn.Conv2d(3, 3, 1), *layers)) is None


def test_class_weights_make_a_rare_class_count_as_much():
    x, y = torch.zeros(100, 1, 5, 5), torch.arange(100) < 10
    task, preset = xk.datasets.from_arrays(x, y, x, y), xk.Preset(0.05, 100, steps=150)
    model = nn.Sequential(nn.Flatten(), nn.Linear(25, 2))
    for weighted, share in ((False, 0.1), (True, 0.5)):
        run = xk.train(model, task, preset=replace(preset, class_weights=weighted))
        assert run.model(x[:1]).softmax(1)[0, 1].item() == pytest.approx(share, abs=0.02)


def test_a_lazy_set_gives_the_same_model_and_scores(folder, shop):
    lazy = xk.datasets.from_folder(folder, size=(34, 66), lazy=True)
    model, tables = xk.models.lesson_cnn(shop), []
    for task in (shop, lazy):
        run = xk.train(model, task, marks(shop), xk.revise.Transplant() + xk.revise.CE("any_class"), steps=3)
        tables.append(xk.compare({"run": run}, task).table)
        tables[-1]["more"] = [(run.model.output.weight.sum().item(), *xk.select.uncertain(run, task, 2))]
        tables[-1]["clusters"] = [xk.select.clusters(run, task, 2)]
    assert tables[0].equals(tables[1]) and not isinstance(lazy.train.x, torch.Tensor)


def test_weights_that_cannot_be_used_are_named(shop, small):
    save_file({"other": torch.zeros(1)}, "other.safetensors")
    Path("cut.safetensors").write_bytes(Path("other.safetensors").read_bytes()[:-2])
    torch.save({}, "pickled.pt")
    causes = {"other.safetensors": "another network", "cut.safetensors": "not a whole", "pickled.pt": "not a whole"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=f"{name}.*{cause}"):
            xk.models.resnet18(shop, weights=name)
    with pytest.raises(ValueError, match="3 colour channels"):
        xk.models.resnet18(small, weights=None)


@pytest.mark.slow
def test_a_revised_resnet18_loads_without_xilkit_as_the_manual_says(folder):
    task = xk.datasets.from_folder(folder, size=(120, 160))
    model = xk.train(xk.models.resnet18(task), task, steps=2).model
    save_file({name: tensor.contiguous() for name, tensor in model.state_dict().items()}, "revised.safetensors")
    save_file({"x": task.test.x, "logits": copy.deepcopy(model)(task.test.x).detach().contiguous()}, "io.safetensors")
    page = (Path(__file__).parents[2] / "docs" / "photographs.md").read_text(encoding="utf-8")
    (recipe,) = [code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "load_state_dict" in code]
    check = "io = load_file('io.safetensors'); assert (model(io['x']) - io['logits']).abs().max() < 1e-4"
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['xilkit'] = None\n{recipe}\n{check}"], check=True)
