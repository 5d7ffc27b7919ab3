import literal
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from captum.attr import LayerAttribution, LayerGradCam
from torch import nn

import xilkit as xk
from xilkit.experiments import Outcome, authors, published
from xilkit.experiments.plans import base
from xilkit.experiments.reproduction import HEADINGS, cells


def outcome(accuracies):
    run = {
        "length": "3 epochs",
        "seed": 1,
        "status": "finished",
        "message": "",
        "curve": [[1, 10.0], [2, 20.0], [3, 30.0]],
    }
    rows = [
        run | {"dataset": dataset, "method": method, "test_accuracy": value} for dataset, method, value in accuracies
    ]
    return Outcome("main", "paper", pd.DataFrame(rows))


def test_a_cell_is_far_only_beyond_both_two_points_and_two_standard_deviations():
    # Published: 98.8 ± 0.1, 78.9 ± 1.1, 78.6 ± 4.0, 76.7 ± 3.5, and nothing for a method of our own.
    ours = [("mnist", "RRR", 97.0), ("mnist", "Vanilla", 81.2), ("fashion_mnist", "RRR-G", 71.0)]
    ours += [("fashion_mnist", "CDEP", 69.0), ("fashion_mnist", "Transplant", 50.0)]
    table = cells(outcome(ours).table).query("metric == 'test_accuracy'")
    assert list(table["is_far"]) == [False, True, False, True, False]


def test_the_figure_has_our_value_beside_the_published_one_and_each_epoch():
    figure = outcome([("mnist", "RRR", 97.0), ("mnist", "Vanilla", 81.2)]).figure
    accuracy, epochs = (part.axes[0] for part in figure.subfigs)
    theirs, near, far = (container.lines[0].get_xydata().tolist() for container in accuracy.containers)
    assert (theirs, near, far) == ([[98.8, 0], [78.9, 1]], [[97.0, 0]], [[81.2, 1]])
    assert epochs.lines[0].get_xydata().tolist() == [[1, 10], [2, 20], [3, 30]]


def test_each_published_score_has_its_standard_deviation():
    assert published.figure("main", "fashion_mnist", "No decoy", "test_accuracy") == (89.1, 0.5)
    scores = [cell for cell, value in published.CELLS["main"].items() if pd.notna(value) and cell[2] in HEADINGS]
    assert len(scores) == 16 + 42 and all(published.figure("main", *cell)[1] >= 0 for cell in scores)


@pytest.mark.parametrize(("method", "their_strength"), [("RRR", 10), ("RBR", 1e6)])
def test_the_converted_strength_gives_the_authors_penalty_on_their_pixels_and_batch(method, their_strength):
    settings, task = base("paper", "fashion_mnist", method, 1, None), xk.datasets.decoy_fashion_mnist()
    model, strategy = settings.model(task), settings.strategy()
    x, y, masks = task.train.x[:4], task.train.y[:4], task.train.shortcut[:4]
    ours = settings.record["strategy"]["strength"] * strategy(model, x, y, wrong=masks)

    unscaled, theirs = xk.models.paper_cnn(task, settings.seed), 0
    for image, label, mask in zip(255 * x[:, None], y, masks, strict=True):
        explanation = literal.gradient(unscaled, image, label)
        if method == "RBR":  # their h belongs to the batch's mean loss
            explanation = explanation * literal.influence(unscaled, image, label) / 256
        theirs += 64 * their_strength * (mask * explanation).square().sum()  # 64 of each image make a batch
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-3)


@pytest.mark.parametrize(("method", "their_strength"), [("RRR-G", 10), ("HINT", 1e-5)])
def test_the_gradcam_losses_are_the_scripts_sums_over_captums_maps(method, their_strength):
    settings, task = base("paper", "fashion_mnist", method, 1, None), xk.datasets.decoy_fashion_mnist()
    model, strategy, taught = settings.model(task), settings.strategy(), settings.feedback(task)
    x, y = task.train.x[:8], task.train.y[:8]
    masks = taught.masks(strategy.mask, range(8))
    ours = strategy.strength * strategy(model, x, y, **{strategy.mask: masks})

    maps = LayerGradCam(model, model.conv2).attribute(x, y if method == "HINT" else model(x).argmax(dim=1))
    maps = maps - maps.amin(dim=(2, 3), keepdim=True)
    maps = maps / (maps.amax(dim=(2, 3), keepdim=True) + 1e-6)
    if method == "HINT":
        assert masks.equal(task.originals[0][:8] > 1) and not masks.equal(task.train.object[:8])
        theirs = F.mse_loss(LayerAttribution.interpolate(maps, (28, 28)), masks.float(), reduction="sum")
    else:
        cells = torch.zeros_like(maps)
        cells[:, :, ::7, ::7] = masks[:, :, ::27, ::27]  # only the corner cell
        theirs = (cells * maps).square().sum()
    assert ours.item() == pytest.approx(32 * their_strength * theirs.item(), rel=1e-3)  # 32 of each make a batch


def test_only_cdep_gets_the_scripts_order_of_layers_and_rbr_is_never_clipped(mnist):
    theirs, usual = (authors.network(mnist, method, 1) for method in ("CDEP", "RRR"))
    assert [type(layer) for layer in theirs[1:7]] == [nn.Conv2d, nn.ReLU, nn.MaxPool2d] * 2
    torch.testing.assert_close(theirs(mnist.test.x[:4]), usual(mnist.test.x[:4]))
    assert base("paper", "mnist", "RBR", 1, None).strategy().clip is None


def test_the_legend_of_an_unfinished_sweep_names_each_bar_in_its_colour():
    made = [("mnist", "correct"), ("fashion_mnist", "correct"), ("fashion_mnist", "arbitrary")]
    run = {"method": "CDEP", "length": "50 epochs", "seed": 1, "status": "finished", "gain": 5.0}
    runs = pd.DataFrame([run | {"dataset": dataset, "quality": quality} for dataset, quality in made])
    figure = Outcome("robustness", "paper", runs).figure
    (legend,) = figure.legends
    assert [text.get_text() for text in legend.texts] == ["correct", "arbitrary"]
    colours = [bar.get_facecolor() for bar in figure.axes[1].patches]
    assert [patch.get_facecolor() for patch in legend.legend_handles] == colours and len(set(colours)) == 2
