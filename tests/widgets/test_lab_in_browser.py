import re

import pytest
from playwright.sync_api import expect

import xilkit as xk

pytestmark = [pytest.mark.browser, pytest.mark.slow]
LAB = "import xilkit as xk\nlab = xk.Lab(xk.datasets.decoy_mnist(), file='work.xilkit')\nlab"
PIXELS = """pixels = lambda mask: mask is not None and mask[0].nonzero().tolist()
print({i: [pixels(c.wrong), pixels(c.right)] for i, c in lab.feedback.items()})"""


def test_five_masks_repair_the_model_and_nothing_is_lost(serve, mnist):
    notebook = serve.open(
        [LAB, "print(all(c.wrong.equal(lab.feedback.task.train.shortcut[i]) for i, c in lab.feedback.items()))"]
    )
    notebook.run(0)
    lab = notebook.lab
    before = notebook.accuracy("starting model")
    notebook.button("Train").click()
    expect(lab.get_by_role("alert")).to_contain_text("Paint what the model should ignore")
    notebook.screenshot("error")

    notebook.paint_squares(mnist, range(5))
    expect(lab.locator(".xk-rounds")).to_contain_text("Round 1: 5 masks")
    expect(notebook.run(1)).to_have_text("True")
    notebook.button("Train").click()
    curve = lab.locator("path.xk-accuracy")
    expect(curve).to_have_attribute("d", re.compile("L"))
    early = curve.get_attribute("d"), lab.locator(".xk-picture img").get_attribute("src")
    notebook.wait_until_done()
    assert len(curve.get_attribute("d")) > len(early[0])
    assert lab.locator(".xk-picture img").get_attribute("src") != early[1]
    after = notebook.accuracy("1. Transplant")
    assert after > 95 and after > before + 20 and after > notebook.accuracy("same steps") + 20
    for explainer in ("gradient", "GradCAM", "LIME"):
        expect(lab.locator(f'tbody [data-explainer="{explainer}"] .xk-track i')).to_have_count(3)
    notebook.screenshot("repaired")
    box = lab.bounding_box()
    assert box["height"] <= 630 and box["x"] + box["width"] <= 1366  # what JupyterLab leaves of 1366×768

    notebook.page.keyboard.press("Control+s")
    notebook.page.get_by_text("Saving completed").wait_for()
    for again in (notebook.page.reload, lambda: notebook.run(0)):
        again()
        assert notebook.accuracy("1. Transplant") == after
        expect(lab.locator(".xk-strip .xk-painted")).to_have_count(5)
        expect(lab.locator(".xk-state")).to_have_text("16 px to ignore")


def test_strokes_reach_python_as_the_right_pixels(serve):
    notebook = serve.open([LAB, PIXELS], dark=True)
    notebook.run(0)
    lab, keyboard = notebook.lab, notebook.page.keyboard
    lab.get_by_label("Size").fill("1")
    notebook.drag((2, 3), (2, 7))  # one jump of the mouse, with the line filled in
    notebook.button("Eraser").click()
    notebook.drag((2, 5))
    notebook.button("Look here").click()
    notebook.button("Rectangle").click()
    notebook.drag((26, 26), (30, 30))  # past the edge
    notebook.drag((10, 10), (15, 15))
    notebook.button("Undo").click()
    expect(lab.locator(".xk-state")).to_have_text("4 px to ignore, 4 px to look at")

    lab.locator("canvas").focus()
    keyboard.press("n")
    expect(lab.locator("canvas")).to_have_attribute("data-index", "1")
    for key in ("i", "r", "Space", "ArrowDown", "Space", "b", "ArrowLeft", "ArrowLeft", "Space"):
        keyboard.press(key)
    expect(lab.locator(".xk-state")).to_have_text("3 px to ignore")
    expected = {
        0: [[[2, 3], [2, 4], [2, 6], [2, 7]], [[26, 26], [26, 27], [27, 26], [27, 27]]],
        1: [[[15, 15], [16, 13], [16, 15]], False],
    }
    expect(notebook.run(1)).to_have_text(str(expected))
    assert notebook.page.locator(".jp-Notebook .jp-Cell").count() == 2  # B made no new cell

    notebook.show(2)
    notebook.button("Simulated teacher").click()
    expect(lab.locator(".xk-state")).to_contain_text("Simulated teacher")
    lab.get_by_label("Steps", exact=True).fill("100")
    notebook.button("Train").click()
    notebook.wait_until_done()
    expect(lab.locator(".xk-row-run")).to_contain_text("2 masks, 1 simulated mask")
    notebook.screenshot("dark")


def test_stop_stops_a_reload_resumes_and_the_file_travels(serve, mnist, tmp_path):
    notebook = serve.open([LAB, LAB.replace("work.xilkit", "other.xilkit")])
    notebook.run(0)
    lab, status = notebook.lab, notebook.lab.locator(".xk-status")
    notebook.paint_squares(mnist, [0])
    lab.get_by_label("Steps", exact=True).fill("100000")
    notebook.page.keyboard.press("Control+s")
    notebook.button("Train").click()
    expect(status).to_contain_text("Training: step")
    notebook.page.keyboard.press("Control+s")
    notebook.page.get_by_text("Saving completed").wait_for()
    notebook.page.reload()
    expect(status).to_contain_text("Training: step")
    expect(status).not_to_have_text(status.inner_text())
    notebook.button("Stop").click()
    expect(status).to_contain_text("Stopped after")
    steps = re.search(r"after (\d+ steps)", status.inner_text())[1]
    expect(lab.locator(".xk-row-control")).to_contain_text(steps)

    with notebook.page.expect_download() as download:
        notebook.button("Download").click()
    download.value.save_as(tmp_path / "kept.xilkit")
    (tmp_path / "cut.xilkit").write_bytes((tmp_path / "kept.xilkit").read_bytes()[:5000])
    notebook.run(1)
    other = notebook.page.locator(".xk-lab").nth(1)
    other.locator("input[type=file]").set_input_files(tmp_path / "cut.xilkit")
    expect(other.get_by_role("alert")).to_contain_text("cut.xilkit is damaged")
    other.locator("input[type=file]").set_input_files(tmp_path / "kept.xilkit")
    expect(other.locator(".xk-row-run")).to_contain_text(steps)
    expect(other.locator(".xk-state")).to_have_text("16 px to ignore")


OWN = """
import xilkit as xk
from dataclasses import replace
task = replace(xk.datasets.decoy_mnist(), classes=("<img src=x onerror=alert(1)>",) * 10)

@xk.explain.explainer(name="<b>mine</b>")
def mine(trace):
    return trace.x * trace.gradient(trace.score)

xk.Lab(task, explainers=[mine])
"""


def test_each_method_and_a_learners_own_can_be_chosen(serve, mnist):
    notebook = serve.open([OWN])
    notebook.run(0)
    lab = notebook.lab
    notebook.paint_squares(mnist, [0])
    notebook.button("Look here").click()
    notebook.drag((6, 6), (21, 21))
    lab.get_by_label("Steps", exact=True).fill("5")
    for number, name in enumerate([*xk.revise.typology(), "<b>mine</b> × squared"], start=1):
        notebook.choose("Strategy", name)
        notebook.button("Train").click()
        expect(notebook.button(f"{number}. {name}")).to_be_visible()
    assert notebook.accuracy("7. <b>mine</b>") > 10
    assert lab.locator("img[src=x], b:text-is('mine')").count() == 0

    notebook.choose("Strategy", "LIME × squared")
    notebook.button("Train").click()
    expect(lab.get_by_role("alert")).to_contain_text("No loss can be put on LIME")
    for explainer in ("influence", "decomposition", "<b>mine</b>"):
        picture = lab.locator(".xk-picture img").get_attribute("src")
        notebook.choose("Explainer", explainer)
        expect(lab.locator(".xk-picture img")).not_to_have_attribute("src", picture)
    for selector in ("uncertain", "clusters"):
        first = lab.locator(".xk-strip button").first.get_attribute("data-key")
        notebook.choose("Selector", selector)
        expect(lab.locator(".xk-strip button").first).not_to_have_attribute("data-key", first)
    expect(lab.get_by_role("alert")).to_be_empty()


def test_the_setup_check_makes_its_round_trip(serve):
    notebook = serve.open(["import xilkit as xk\nxk.check_setup()"])
    expect(notebook.run(0)).to_contain_text("✓ The browser and Python can talk")
