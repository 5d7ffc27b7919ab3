import sys

import pytest
from jupyterlab_driver import Jupyter, Notebook, launch
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def serve(tmp_path, browser):
    """Starts servers and opens notebooks, and ends them after the test."""
    servers, notebooks = [], []

    class Serve:
        def start(self, python=sys.executable, command=None):
            servers.append(Jupyter(str(python), tmp_path, command))
            return servers[-1]

        def open(self, cells=None, name="test.ipynb", dark=False):
            notebooks.append(Notebook(browser, servers[-1] if servers else self.start(), name, cells, dark))
            return notebooks[-1]

    yield Serve()
    for notebook in notebooks:
        notebook.page.close()
    for server in servers:
        server.stop()
    assert not [error for notebook in notebooks for error in notebook.errors]
