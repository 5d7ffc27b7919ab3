"""The Lab's waits and memory, in real JupyterLab and Chromium: `python benchmarks/lab.py`.

It also takes the README's picture. Clocks run from a click until the page shows the result.
"""

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import expect, sync_playwright

import xilkit as xk
from xilkit.revise.catalogue import STRATEGIES

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests" / "widgets"))
from jupyterlab_driver import Jupyter, Notebook, launch  # noqa: E402

seconds = defaultdict(list)


@contextmanager
def clock(name):
    started = time.perf_counter()
    yield
    seconds[name].append(time.perf_counter() - started)


def until(notebook, selector, text=""):
    """Checked on every frame; Playwright's own waits back off to whole seconds."""
    found = "([s, t]) => [...document.querySelectorAll(s)].some((node) => node.textContent.includes(t))"
    notebook.page.wait_for_function(found, arg=[selector, text])


def retrain(notebook, name, number):
    notebook.choose("Strategy", name)
    with clock(f"retraining, {name}"):
        notebook.button("Train").click()
        until(notebook, "tr[aria-current]", f"{number}. {name}")
    with clock("a run's row of scores"):
        until(notebook, 'tr[aria-current] [data-explainer="LIME"] i')
    notebook.wait_until_done()


def one_seed(browser, jupyter, seed):
    code = f"import xilkit as xk\nxk.Lab(xk.datasets.decoy_mnist({seed}), seed={seed})"
    notebook = Notebook(browser, jupyter, f"{seed}.ipynb", [code])
    notebook.cell(0).locator(".jp-InputPrompt").click()
    with clock("first picture, from the import"):
        notebook.page.keyboard.press("Control+Enter")
        until(notebook, ".xk-picture img[src]")
    notebook.paint_squares(xk.datasets.decoy_mnist(seed), range(5))
    retrain(notebook, "Transplant", 1)
    if seed == 0:
        notebook.show(0)
        notebook.page.mouse.move(0, 0)
        notebook.lab.screenshot(path=ROOT / "docs" / "lab.png")
        for index in range(5, 12):  # so that the rewards have masks too
            notebook.show(index)
            notebook.button("Simulated teacher").click()
        for number, name in enumerate(list(STRATEGIES)[1:], start=2):
            retrain(notebook, name, number)
    notebook.button("Train").click()
    expect(notebook.button("Stop")).to_be_enabled()
    notebook.page.wait_for_timeout(500 + 37 * seed)
    with clock("Stop"):
        notebook.button("Stop").dispatch_event("click")
        until(notebook, ".xk-primary:enabled")
    kernels = psutil.Process(jupyter.process.pid).children()
    memory = max(kernel.memory_info().rss for kernel in kernels)
    notebook.page.close()
    return memory


if __name__ == "__main__":
    memory = []
    with sync_playwright() as playwright:
        browser = launch(playwright)
        for seed in range(5):
            with tempfile.TemporaryDirectory() as folder:
                jupyter = Jupyter(sys.executable, Path(folder))
                try:
                    memory.append(one_seed(browser, jupyter, seed))
                finally:
                    jupyter.stop()
    for name, times in seconds.items():
        print(f"{name:32} mean {statistics.mean(times):5.2f} s, longest {max(times):5.2f} s, of {len(times)}")
    print(f"The kernel's resident memory at the end: at most {max(memory) / 1e9:.2f} GB")
