"""The main job as users will meet it: from run.py, from a wheel, from git, and on Colab's versions."""

import runpy
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.slow]
ROOT = Path(__file__).parents[2]
COLAB = ROOT / "tests" / "colab-versions.txt"
OFFLINE = """
import socket
def refuse(*arguments): raise OSError("offline")
socket.socket.connect = socket.create_connection = refuse
import xilkit as xk
print(xk.__file__)
xk.Lab(xk.datasets.decoy_mnist())
"""


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def environment(folder, *requirements):
    """A new environment. It borrows this one's other packages, to spare gigabytes of PyTorch."""
    venv.create(folder, symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    python = shutil.which("python", path=paths["scripts"])
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *requirements)
    Path(paths["purelib"], "zz_borrowed.pth").write_text(sysconfig.get_paths()["purelib"])
    if not (folder / "share" / "jupyter").exists():
        for part in ("share/jupyter", "etc/jupyter"):
            shutil.copytree(Path(sys.prefix, part), folder / part)
    return python


def repair(notebook, task):
    before = notebook.accuracy("starting model")
    notebook.paint_squares(task, range(5))
    notebook.button("Train").click()
    assert notebook.accuracy("1. Transplant") > max(95, before + 20)
    expect(notebook.lab.locator(".xk-row-run .xk-track i")).to_have_count(3)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_is_small_and_has_the_credits(wheel):
    assert wheel.stat().st_size <= 12_000_000
    assert "xilkit/_data/README.md" in zipfile.ZipFile(wheel).namelist()


def test_every_lower_bound_admits_colabs_version():
    colab = dict(line.split("==") for line in COLAB.read_text().splitlines()[1:])
    colab |= {"torch": "2.11.0", "torchvision": "0.26.0"}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    shared = [each for each in map(Requirement, project["dependencies"]) if each.name in colab]
    assert len(shared) == 8 and all(colab[each.name] in each.specifier for each in shared)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_works_offline(source, wheel, serve, tmp_path, mnist):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    python = environment(tmp_path / "env", "--no-deps", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")
    serve.start(python)
    notebook = serve.open([OFFLINE])
    expect(notebook.run(0)).to_contain_text(str(tmp_path / "env"))
    repair(notebook, mnist)


def test_run_py_opens_lesson_01_where_five_masks_repair_the_model(serve, tmp_path, mnist):
    if Path(sys.prefix) != ROOT / ".venv":
        pytest.skip("this runs under `python run.py test`, which has made .venv")
    name = runpy.run_path(str(ROOT / "run.py"))["FIRST_LESSON"]
    # In a copy, so that the learner's own lesson and masks are not touched.
    (tmp_path / "work" / "notebooks").mkdir(parents=True)
    shutil.copy(ROOT / name, tmp_path / "work" / name)
    serve.start(command=[ROOT / "run.py", "lab", tmp_path / "work" / name, f"--ServerApp.root_dir={tmp_path / 'work'}"])
    notebook = serve.open(name=name)
    notebook.run_all()
    expect(notebook.page.locator(".jp-CodeCell .jp-OutputArea").last).to_contain_text("on the background")
    repair(notebook, mnist)
    notebook.lab.evaluate("lab => lab.style.width = '850px'")  # as beside a wide side bar
    assert len({notebook.lab.locator(f".xk-{panel}").bounding_box()["y"] for panel in ("select", "revise")}) == 1
    notebook.screenshot("narrow")


def test_the_same_flow_on_colabs_versions(wheel, tmp_path, monkeypatch):
    # That kernel needs a front end of its own age.
    python = environment(tmp_path / "env", "-r", COLAB, "jupyterlab==3.4.8", "jupyterlab_widgets<2")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--force-reinstall", wheel)
    run(
        python,
        "-c",
        "import ipywidgets, pandas; assert (ipywidgets.__version__, pandas.__version__) == ('7.7.1', '2.2.3')",
    )
    monkeypatch.setenv("XILKIT_JUPYTER_PYTHON", python)
    run(
        sys.executable,
        "-m",
        "pytest",
        "-x",
        "-p",
        "no:cacheprovider",
        Path(__file__).with_name("test_lab_in_browser.py"),
        "-k",
        "not each_method",
    )
