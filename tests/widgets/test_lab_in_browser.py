import re

import pytest
from playwright.sync_api import expect

import xilkit as xk

pytestmark = [pytest.mark.browser, pytest.mark.slow]
LAB = "import xilkit as xk\nlab = xk.Lab(xk.datasets.decoy_mnist(), file='work.xilkit')\nlab"
PIXELS = """pixels = lambda mask: mask is not None and mask[0].nonzero().tolist()
print({i: [pixels(c.wrong), pixels(c.right)] for i, c in lab.feedback.items()})"""


def test_one_click_repairs_the_model_and_nothing_is_lost(serve, mnist):
    notebook = serve.open([LAB, "print(lab.feedback[0].wrong.equal(lab.feedback.task.train.shortcut[0]))"])
    notebook.run(0)
    lab, wrong = notebook.lab, notebook.lab.locator(".xk-now .xk-is-wrong")
    assert notebook.now("starting model") < 75 and wrong.count() == 2
    expect(lab.locator(".xk-map")).to_have_count(3)
    assert lab.locator(".xk-steps :is(select, input):visible").count() == 5 and lab.locator(".xk-more").is_hidden()
    before = notebook.accuracy("starting model")
    notebook.screenshot("first")
    notebook.button("Train").click()  # with nothing painted
    expect(lab.get_by_role("alert")).to_contain_text("mark what the model should ignore")

    notebook.drag((24, 8))  # the wrong place
    assert notebook.now("Preview with 1 mask") < 75
    expect(lab.locator(".xk-prompt")).to_contain_text("may not use what you marked")
    notebook.button("Undo").click()
    notebook.now("starting model")
    notebook.drag((5, 0), (3, 2), (1, 5))  # a sloppy drag, which only clips the square
    assert notebook.now("Preview with 1 mask") > 95
    notebook.button("Undo").click()
    notebook.now("starting model")
    notebook.paint_squares(mnist, [0])
    assert notebook.now("Preview with 1 mask") > 95 and wrong.count() <= 1
    expect(lab.locator(".xk-what-if")).to_contain_text("The starting model uses this")
    expect(lab.locator(".xk-grid b")).to_have_text([re.compile(r"wr \d+")] * 3)
    notebook.screenshot("painted")
    expect(notebook.run(1)).to_have_text("True")

    fooled_map = lab.locator(".xk-map").last.get_attribute("src")
    notebook.button("Train").focus()
    notebook.page.keyboard.press("Enter")
    assert notebook.sentence(1) == "repaired"
    notebook.wait_until_done()
    expect(notebook.button("Train")).to_be_focused()
    assert lab.locator("path.xk-accuracy").get_attribute("d").count("L") > 4
    assert lab.locator(".xk-map").last.get_attribute("src") != fooled_map
    after = notebook.accuracy("1. Transplant")
    assert after > 96 and after > before + 20 and after > notebook.accuracy("same steps") + 20
    for explainer in ("gradient", "GradCAM", "LIME"):
        expect(lab.locator(f'tbody [data-explainer="{explainer}"] .xk-track i')).to_have_count(3)
    assert notebook.now("Run 1") == after and lab.locator(".xk-map").count() == 6
    assert all(map.bounding_box()["width"] >= 96 for map in lab.locator(".xk-map").all())
    notebook.screenshot("repaired")
    box = lab.bounding_box()
    assert notebook.height_of_the_loop() <= 630 and box["x"] + box["width"] <= 1366  # JupyterLab on 1366×768

    lab.locator(".xk-row-control .xk-val_accuracy").click()
    expect(lab.locator(".xk-caption").last).to_contain_text("The run with no feedback")
    notebook.button("Copy as Python").click()
    expect(lab.locator(".xk-aside")).to_contain_text("xk.revise.Transplant()")
    notebook.button("flip rate").focus()
    notebook.page.keyboard.press("Enter")
    expect(lab.locator(".xk-aside")).to_contain_text("How often changing only the shortcut")
    notebook.page.keyboard.press("Control+s")
    notebook.page.get_by_text("Saving completed").wait_for()
    for again in (notebook.page.reload, lambda: notebook.run(0)):
        again()
        assert notebook.accuracy("1. Transplant") == after
        expect(lab.locator(".xk-strip .xk-painted")).to_have_count(1)
        expect(lab.locator(".xk-state")).to_have_text("16 pixels to ignore")


def test_strokes_reach_python_as_the_right_pixels(serve):
    notebook = serve.open([LAB, PIXELS], dark=True)
    notebook.run(0)
    lab, keyboard = notebook.lab, notebook.page.keyboard
    notebook.more()
    notebook.button("Brush").click()
    lab.get_by_label("Size").fill("1")
    notebook.drag((2, 3), (2, 7))  # one jump of the mouse, with the line filled in
    notebook.button("Eraser").click()
    notebook.drag((2, 5))
    notebook.button("Look here").click()
    notebook.button("Rectangle").click()
    notebook.drag((26, 26), (30, 30))  # past the edge
    notebook.drag((10, 10), (15, 15))
    notebook.button("Undo").click()
    expect(lab.locator(".xk-state")).to_have_text("4 pixels to ignore, 4 pixels to look at")

    lab.locator("canvas").focus()
    for key in (
        "n",
        "n",
        "p",
        "i",
        "r",
        "Space",
        "ArrowDown",
        "Space",
        "b",
        "ArrowLeft",
        "ArrowLeft",
        "Space",
    ):  # with no pause
        keyboard.press(key)
    expect(lab.locator(".xk-state")).to_have_text("3 pixels to ignore")
    expected = {
        0: [[[2, 3], [2, 4], [2, 6], [2, 7]], [[26, 26], [26, 27], [27, 26], [27, 27]]],
        1: [[[15, 15], [16, 13], [16, 15]], False],
    }
    expect(notebook.run(1)).to_have_text(str(expected))
    assert notebook.page.locator(".jp-Notebook .jp-Cell").count() == 2  # B made no new cell

    notebook.button("Rectangle").click()
    lab.locator("canvas").focus()
    for key in ("Space", "n", "Space", "Escape"):  # a rectangle does not go on in the next image
        keyboard.press(key)
    expect(lab.locator("canvas")).to_have_attribute("data-index", "2")
    expect(lab.locator(".xk-state")).to_have_text("your feedback: none")
    notebook.button("Simulated teacher").click()
    expect(lab.locator(".xk-state")).to_contain_text("Simulated teacher")
    lab.get_by_label("Steps", exact=True).fill("50")
    notebook.button("Train").click()
    notebook.wait_until_done()
    expect(lab.locator(".xk-row-run")).to_contain_text("2 masks, 1 simulated mask")
    notebook.screenshot("dark-more")
    notebook.button("Less").click()
    notebook.screenshot("dark")


def test_a_reload_in_mid_choice_shows_what_python_will_train(serve, mnist):
    notebook = serve.open([LAB])
    notebook.run(0)
    lab = notebook.lab
    notebook.paint_squares(mnist, [0, 1])
    notebook.more()
    notebook.choose("Strategy", "CDEP"), notebook.choose("Explainer 1", "occlusion")
    lab.get_by_label("Strength λ").fill("0.5"), lab.get_by_label("Steps", exact=True).fill("5")
    notebook.button("Brush").click(), notebook.button("Less").click()
    expect(lab.locator(".xk-samples img")).to_have_count(4)
    notebook.screenshot("guessed")
    notebook.page.keyboard.press("Control+s")
    notebook.page.get_by_text("Saving completed").wait_for()
    notebook.page.reload()
    expect(lab.get_by_label("Strategy", exact=True)).to_have_value("CDEP")
    expect(lab.get_by_label("Explainer 1")).to_have_value("occlusion")
    expect(lab.get_by_label("Use my masks on all images like them")).to_be_checked()
    expect(notebook.button("Brush")).to_have_attribute("aria-pressed", "true")
    expect(lab.locator(".xk-also")).to_contain_text("strength λ = 0.5, 5 steps")
    notebook.button("Train").click()
    expect(lab.locator(".xk-row-run")).to_contain_text(
        re.compile("1. CDEP.*machine-made masks · strength λ: 0.5 · 5 steps")
    )
    notebook.button("Reset").click()
    expect(lab.locator(".xk-also")).to_be_hidden()


def test_stop_stops_a_reload_resumes_and_the_file_travels(serve, mnist, tmp_path):
    notebook = serve.open([LAB, LAB.replace("'work.xilkit'", "'other.xilkit', show='all'")])
    notebook.run(0)
    notebook.more()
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
    expect(other.locator(".xk-state")).to_have_text("16 pixels to ignore")


OWN = """
import xilkit as xk
from dataclasses import replace
task = xk.datasets.decoy_mnist()
task = replace(task, test=task.test[:10], classes=("<img src=x onerror=alert(1)>",) * 10)

@xk.explain.explainer(name="<b>mine</b>")
def mine(trace):
    return trace.x * trace.gradient(trace.score)

xk.Lab(task, explainers=[mine], show="all")
"""


def test_each_method_and_a_learners_own_can_be_chosen(serve, mnist):
    notebook = serve.open([OWN])
    notebook.run(0)
    lab = notebook.lab
    notebook.paint_squares(mnist, [0])
    notebook.button("Look here").click()
    notebook.button("Rectangle").click()
    notebook.drag((6, 6), (21, 21))
    lab.get_by_label("Steps", exact=True).fill("5")
    for number, name in enumerate([*xk.revise.typology(), "<b>mine</b> × squared"], start=1):
        notebook.choose("Strategy", name)
        notebook.button("Train").click()
        expect(notebook.button(f"{number}. {name}")).to_be_visible()
    notebook.sentence(7)
    assert lab.locator("img[src=x], b:text-is('mine')").count() == 0

    for explainer in ("influence", "decomposition", "occlusion", "<b>mine</b>"):
        notebook.choose("Explainer 3", explainer)
        expect(lab.locator(".xk-map").last).to_have_attribute("alt", re.compile(f"^{explainer}, "))
    for selector in ("uncertain", "clusters"):
        first = lab.locator(".xk-strip button").first.get_attribute("data-key")
        notebook.choose("Selector", selector)
        expect(lab.locator(".xk-strip button").first).not_to_have_attribute("data-key", first)
    expect(lab.get_by_role("alert")).to_be_empty()


def test_the_lab_says_when_it_waits_and_lets_jupyters_keys_through(serve):
    notebook = serve.open([LAB, "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)"])
    notebook.run(0)
    notebook.lab.locator("canvas").click()
    notebook.page.keyboard.press("Escape")
    expect(notebook.lab.locator("canvas")).not_to_be_focused()
    notebook.lab.locator("canvas").click()
    notebook.page.keyboard.press("Shift+Enter")
    expect(notebook.cell(0).locator(".jp-InputPrompt")).to_contain_text("2")
    notebook.now("Preview")

    notebook.cell(1).locator(".jp-InputPrompt").click()
    notebook.page.keyboard.press("Control+Enter")
    expect(notebook.cell(1).locator(".jp-InputPrompt")).to_contain_text("*")
    notebook.lab.locator('.xk-strip [data-key="3"]').click()
    waiting, canvas = notebook.lab.locator(".xk-waiting"), notebook.lab.locator("canvas")
    expect(
        waiting.filter(has_text="Waiting for Python").or_(notebook.lab.locator('canvas[data-index="3"]'))
    ).to_be_visible()
    (notebook.jupyter.folder / "go").touch()  # newer kernels answer even while a cell runs
    expect(canvas).to_have_attribute("data-index", "3")
    expect(waiting).to_be_empty()


def test_the_setup_check_makes_its_round_trip(serve):
    notebook = serve.open(["import xilkit as xk\nxk.check_setup()"])
    expect(notebook.run(0)).to_contain_text("✓ The browser and Python can talk")
