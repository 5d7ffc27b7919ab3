import subprocess
import sys

import nbclient
import nbformat
import pytest
import torch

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
    assert not result.table.isna().any(axis=None)


def test_a_task_without_masks_gets_accuracy_and_maps(small, fooled):
    task = xk.datasets.from_arrays(small.train.x, small.train.y, small.test.x, small.test.y)
    result = xk.compare({"model": fooled}, task, [xk.explain.gradcam])
    assert list(result.table) == ["feedback", "test_accuracy", "worst_group_accuracy", "balanced_accuracy"]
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
