"""The Lab's waits and memory, in real JupyterLab and Chromium: `python benchmarks/lab.py [COMMIT]`.

With a commit, that release takes turns with today's code. It also takes the manual's picture of the Lab.
Clocks run from a click until the page shows the result. The learner looks for 12 s before the first stroke and before
Train. That lets either version finish what it works out ahead, also on a slow machine.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import expect, sync_playwright

import xilkit as xk

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests" / "widgets"))
from jupyterlab_driver import Jupyter, Notebook, launch  # noqa: E402

LOOKING = 12_000  # ms that a learner takes before each click on a square or on Train
seconds = defaultdict(list)  # by version and name
version = "now"


@contextmanager
def clock(name):
    started = time.perf_counter()
    yield
    seconds[version, name].append(time.perf_counter() - started)


def until(notebook, selector, text=""):
    """Checked on every frame; Playwright's own waits back off to whole seconds."""
    found = "([s, t]) => [...document.querySelectorAll(s)].some((node) => node.textContent.includes(t))"
    notebook.page.wait_for_function(found, arg=[selector, text])


def retrain(notebook, name, number):
    notebook.choose("Strategy", name)
    notebook.page.wait_for_timeout(LOOKING)
    with clock(f"Train, up to a full row and its verdict, {name}"):
        with clock(f"Train, {name}"):
            notebook.button("Train").dispatch_event("click")
            until(notebook, "tr[aria-current]", f"{number}. {name}")
        until(notebook, 'tr[aria-current] [data-explainer="LIME"] i')
        until(notebook, ".xk-sentence", f"Run {number}")


def click_square(notebook, task, index, name):
    notebook.show(index)
    row, column = task.train.shortcut[index, 0].nonzero()[5].tolist()
    box = notebook.lab.locator("canvas").bounding_box()
    notebook.page.mouse.move(box["x"] + box["width"] * (column + 0.5) / 28, box["y"] + box["height"] * (row + 0.5) / 28)
    notebook.page.mouse.down()
    with clock(name):
        notebook.page.mouse.up()
        until(notebook, ".xk-now .xk-title", f"Preview with {index + 1} mask")


def one_seed(browser, jupyter, seed, source):
    task = xk.datasets.decoy_mnist(seed)
    code = f"import sys\nsys.path.insert(0, {str(source)!r})\nimport xilkit as xk\n"
    notebook = Notebook(
        browser, jupyter, f"{seed}.ipynb", [f"{code}xk.Lab(xk.datasets.decoy_mnist({seed}), seed={seed})"]
    )
    notebook.cell(0).locator(".jp-InputPrompt").click()
    with clock("first picture, from the import"):
        notebook.page.keyboard.press("Control+Enter")
        until(notebook, ".xk-is-wrong")
    notebook.page.wait_for_timeout(LOOKING)
    click_square(notebook, task, 0, "the first preview")
    retrain(notebook, "Transplant", 1)
    if seed == 0 and version == "now":
        notebook.wait_until_done()
        notebook.page.mouse.move(0, 0)
        usual = notebook.page.viewport_size
        notebook.page.set_viewport_size(usual | {"height": 1000})  # so that the whole Lab is in view
        notebook.page.wait_for_timeout(500)
        notebook.lab.screenshot(path=ROOT / "docs" / "lab.png")
        notebook.page.set_viewport_size(usual)
    for index in (1, 2):
        notebook.page.wait_for_timeout(LOOKING / 4)
        click_square(notebook, task, index, "a later preview")
    if seed == 0 and version == "now":
        for number, name in enumerate(["RRR", "RRR-G", "RBR", "CDEP", "CE"], start=2):
            retrain(notebook, name, number)
    notebook.button("Train").click()
    expect(notebook.button("Stop")).to_be_enabled()
    notebook.page.wait_for_timeout(500 + 37 * seed)
    with clock("Stop"):
        notebook.button("Stop").dispatch_event("click")
        until(notebook, '.xk-primary[aria-disabled="false"]')
    kernels = psutil.Process(jupyter.process.pid).children()
    memory = max(kernel.memory_info().rss for kernel in kernels)
    notebook.page.close()
    return memory


if __name__ == "__main__":
    memory = defaultdict(list)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as release:
        browser, sources = launch(playwright), {"now": ROOT}
        for commit in sys.argv[1:2]:
            archive = subprocess.check_output(["git", "archive", commit, "xilkit", "data"], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
            sources[commit] = release
        for seed in range(5):
            for version, source in sources.items():
                with tempfile.TemporaryDirectory() as folder:
                    jupyter = Jupyter(sys.executable, Path(folder))
                    try:
                        memory[version].append(one_seed(browser, jupyter, seed, source))
                    finally:
                        jupyter.stop()
    for (version, name), times in sorted(seconds.items(), key=lambda item: item[0][::-1]):
        print(
            f"{name:56}{version:9} mean {statistics.mean(times):5.2f} s, longest {max(times):5.2f} s, of {len(times)}"
        )
    for version, sizes in memory.items():
        print(f"The kernel's resident memory at the end, {version}: at most {max(sizes) / 1e9:.2f} GB")
