import math
import statistics
import subprocess
import sys

import nbclient
import nbformat
import pandas as pd
import pytest
import torch
from networks import shop_network

import xilkit as xk
from xilkit.plots.pictures import peak


def test_the_table_holds_what_the_plain_calls_give(small, fooled):
    run = xk.train(fooled, small, xk.obtain.oracle(small, [0]), xk.revise.RRR(), steps=1)
    result = xk.compare({"before": fooled, "after": run}, small)
    row, score = (result.table.loc["after"], xk.metrics.wr(xk.explain.lime(run, small.test.x), small.test.shortcut))
    assert row["test_accuracy"] == xk.metrics.accuracy(run, small.test) and row["feedback"] == "1 simulated mask"
    assert row[["wr_LIME", "chance_LIME", "mass_LIME"]].tolist() == pytest.approx([score.wr, score.chance, score.mass])
    labels = [axes.get_xlabel() for axes in result.figure.axes]
    assert peak(result.maps["after"]["gradient"][0]) in labels  # magnitudes are printed


def test_names_stay_text_and_blank_maps_are_labelled(small, fooled):
    torch.nn.init.zeros_(fooled.output.weight)
    result = xk.compare({"<script>$\\frac$": fooled}, small, [xk.explain.gradcam])
    assert "<script>" not in result._repr_html_() and "&lt;script&gt;" in result._repr_html_()
    assert "blank map" in [axes.get_xlabel() for axes in result.figure.axes]
    assert result.table["wr_GradCAM"].isna().all() and "<b>–</b>" in result._repr_html_()


def test_a_task_without_masks_gets_accuracy_and_maps(small, fooled):
    task = xk.datasets.from_arrays(small.train.x, small.train.y, small.test.x, small.test.y)
    result = xk.compare({"model": fooled}, task, [xk.explain.gradcam])
    assert list(result.table) == [
        "feedback",
        "test_accuracy",
        "accuracy_margin",
        "accuracy_count",
        "worst_class_accuracy",
        "balanced_accuracy",
    ]
    assert "<img" in result._repr_html_()


@pytest.mark.slow
def test_a_notebook_shows_a_comparison_once_whether_or_not_it_is_assigned():
    call = "xk.compare({'a': xk.models.fooled(task)}, task, images=1"
    cells = ["import xilkit as xk; task = xk.datasets.decoy_mnist()", f"result = {call})", f"{call})", "result"]
    cells.append(f"quiet = {call}, show=False)")
    notebook = nbclient.execute(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))))
    assert [str(cell.outputs).count("<table") for cell in notebook.cells] == [0, 1, 1, 1, 0]


@pytest.mark.slow
def test_heavy_imports_are_lazy_and_the_library_needs_no_widgets():
    code = """
import sys, xilkit as xk
assert "torch" not in sys.modules
xk.train, xk.explain, xk.loop, xk.select
assert not {"pandas", "matplotlib", "captum", "sklearn", "skimage"} & set(sys.modules)
xk.compare, xk.experiments
import xilkit.lab.workbench
assert not {"ipywidgets", "matplotlib.pyplot"} & set(sys.modules)
print([name for name in xk.__all__ if not getattr(xk, name)])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_list_of_runs_gives_means_the_samples_sd_and_error_bars(small, fooled):
    runs = [xk.train(xk.models.lesson_cnn(small, seed), small, steps=8, seed=seed) for seed in range(3)]
    each = xk.compare(dict(enumerate(runs)), small, [xk.explain.gradcam], split="val").table
    result = xk.compare({"before": fooled, "three": runs}, small, [xk.explain.gradcam], split="val")
    for column in ("val_accuracy", "flip_rate", "wr_GradCAM"):
        expected = [statistics.mean(each[column]), statistics.stdev(each[column])]
        assert result.table.loc["three", [column, f"{column}_sd"]].tolist() == pytest.approx(expected) and expected[1]
    assert result.table["runs"].tolist() == [1, 3] and math.isnan(result.table.loc["before", "flip_rate_sd"])
    mean, sd = expected
    assert f"{mean:.1f} ± {sd:.1f}" in repr(result) and f"{mean:.1f} ± {sd:.1f}" in result._repr_html_()
    bars = [container for axes in result.figure.axes for container in axes.containers if hasattr(container, "has_xerr")]
    assert bars[-1].lines[2][0].get_segments()[0][:, 0] == pytest.approx([mean - sd, mean + sd])
    with pytest.raises(ValueError, match="list of runs for 'none' is empty"):
        xk.compare({"none": []}, small)


def test_painted_masks_give_wr_and_the_paste_test_and_say_who_has_seen_them(small, fooled):
    task = xk.datasets.from_arrays(small.train.x, small.train.y, small.val.x, small.val.y)
    teaching, testing = xk.Feedback(task), xk.Feedback(task)
    for index in range(6):
        (teaching if index < 3 else testing).add(index, wrong=small.train.shortcut[index])
    run = xk.train(fooled, task, teaching, xk.revise.Refit())
    result = xk.compare({"before": fooled, "after": run}, task, [xk.explain.gradcam], feedback=testing)
    row, pasted = result.table.loc["after"], xk.metrics.paste_test(run, task, testing)
    assert row["wr_GradCAM"] == xk.metrics.wr(xk.explain.gradcam(run, task.train.x[3:6]), small.train.shortcut[3:6]).wr
    assert row[["recall_pasted", "recall_covered"]].tolist() == [pasted.after, pasted.control]
    assert "flatters" not in result.note and result.verdict

    lab = xk.Lab(task, fooled)
    lab.add(teaching), lab.train("CE", steps=1)
    runs = {"further": xk.train(run, task, steps=1), "Lab": xk.Lab(task, fooled).runs["CE"]}
    result = xk.compare(runs, task, [], feedback=testing.copy().update({0: teaching[0]}))
    assert all(f"“{name}” was trained on 1 of these masks" in repr(result) for name in runs)
    assert "flatters" in result._repr_html_()
    with pytest.raises(ValueError, match='needs "ignore this" masks'):
        xk.compare(runs, task, feedback=xk.Feedback(task))


def test_on_the_shop_one_group_of_maps_is_the_badge():
    task = xk.datasets.from_folder(xk.datasets.example_folder("shop", 160), size=128)
    figure = xk.plots.clusters(xk.train(shop_network(), task), task)
    has_badge = (task.train.x[:, 0] - task.train.x[:, 1] > 0.5).flatten(1).any(dim=1)
    assert sorted(index for group in figure.groups for index in group) == list(range(len(task.train)))
    number = next(number for number, group in enumerate(figure.groups) if has_badge[group].all())
    assert f"group {number}: {len(figure.groups[number])} images, 100% coat" in figure.description
    assert len(figure.groups[number]) >= 10


@pytest.mark.slow
def test_on_the_lesions_one_group_of_maps_is_the_sticker(real_data):
    task = xk.datasets.isic()
    groups = xk.plots.clusters(xk.train(xk.models.resnet18(task), task), task).groups
    stickers = set(task.with_stickers)
    assert max(len(stickers.intersection(group)) / len(group) for group in groups if len(group) >= 5) >= 0.8
    assert len(stickers) < 0.2 * len(task.train)


@pytest.mark.filterwarnings("ignore")
def test_an_unfinished_run_never_passes_for_a_finished_one(small, fooled):
    feedback = xk.obtain.oracle(small, [0])
    whole, trainer = xk.train(fooled, small, steps=2), xk.Trainer(fooled, small, feedback, xk.revise.RRR())
    next(iter(trainer))
    result = xk.compare({"plain": [whole, trainer.finish()], "stopped": trainer.finish()}, small, [])
    assert result.table["runs"].tolist() == [1, 1] and result.table["status"].tolist() == ["finished", "stopped"]
    assert "leaves out 1 of its runs" in result.note and result.verdict.kind == "unfinished"


def test_lines_keep_the_names_of_their_rows_and_columns():
    figure = xk.plots.lines(pd.DataFrame({"_base": [60, 70], "RRR": [80, 90]}, index=["few", "many"]))
    assert [text.get_text() for text in figure.axes[0].get_xticklabels()] == ["few", "many"]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_base", "RRR"]
