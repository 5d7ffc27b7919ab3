"""`xilkit lab`, `xilkit course export` and the first cell, without installing anything."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from jupyter_server.serverapp import ServerApp
from jupyterlab.labapp import LabApp

import xilkit
from xilkit.cli import _parse, main
from xilkit.course import launch, material, repository
from xilkit.course.handout import export, first_cell

ROOT = Path(__file__).parents[2]
REPO = "https://github.com/ada/xil"
COLAB = "https://colab.research.google.com/github/ada/xil/blob"
FIRST = "00_check_your_setup.ipynb"
WHEEL = "xilkit-0.1.0-py3-none-any.whl"
# Runs a cell where only `site` has packages, and pip is a stand-in that makes them there.
STAND_IN = """
import os, pathlib, subprocess, sys
sys.path.append(os.path.abspath("site"))
def pip(command, **options):
    print("pip got", command[1:], command[0] == sys.executable and not options.get("shell"))
    for name in ("xilkit/__init__.py", "xilkit/cli.py", "captum/__init__.py"):
        pathlib.Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        pathlib.Path("site", name).touch()
    return subprocess.CompletedProcess(command, "broken" in command[-1], "", "no such repository")
subprocess.run = pip
exec(sys.argv[1])
import xilkit
print("imported", pathlib.Path(xilkit.__file__).relative_to(os.getcwd()).as_posix())
"""


def names(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}


def exported(folder="xilkit-course", **options):
    export(folder, **options)
    return Path(folder).resolve()


def touch(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def run_cell(repo=REPO, typed=""):
    cell = first_cell(repo and repository.parse(repo))["source"].replace('ADDRESS = ""', f'ADDRESS = "{typed}"')
    result = subprocess.run([sys.executable, "-E", "-S", "-c", STAND_IN, cell], capture_output=True, errors="replace")
    return result.stdout + result.stderr


@pytest.fixture
def jupyter(monkeypatch):
    calls = []
    monkeypatch.setitem(sys.modules, "jupyterlab.labapp", SimpleNamespace(main=calls.append))
    return calls


def test_lab_copies_what_is_missing_and_never_overwrites(capsys, jupyter):
    assert main(["lab", "--no-open"]) == 0 and not jupyter
    edited, only_run, deleted, broken = sorted(Path("xilkit-lessons").glob("*.ipynb"))[:4]
    edited.write_bytes(edited.read_bytes().replace(b"import xilkit", b"import mine, xilkit"))
    only_run.write_text(json.dumps(json.loads(only_run.read_bytes()) | {"metadata": {}}))
    broken.write_text("{")
    deleted.unlink()
    kept = {path: path.read_bytes() for path in (edited, only_run, broken)}
    assert main(["lab", "--no-open"]) == 0
    assert deleted.exists() and all(path.read_bytes() == content for path, content in kept.items())
    said = capsys.readouterr().out
    assert "Copied 1 of" in said and "rename yours" in said


@pytest.mark.parametrize(
    ("arguments", "folder", "options"),
    [
        (["--port", "8889"], "xilkit-lessons", ["--port", "8889"]),
        (["--no-browser", "my work", "--browser=a b"], "my work", ["--no-browser", "--browser=a b"]),
        (["--port", "8889", "here"], "here", ["--port", "8889"]),
        (["--collaborative", "my-folder"], "my-folder", ["--collaborative"]),
        (["--a-future-flag", "here"], "here", ["--a-future-flag"]),
        (["--IdentityProvider.token", "", "here"], "here", ["--IdentityProvider.token", ""]),
        (["--ServerApp.port=1", "here"], "here", ["--ServerApp.port=1"]),
    ],
)
def test_lab_opens_lesson_00_and_passes_options_on(jupyter, arguments, folder, options):
    assert main(["lab", *arguments]) == 0
    root = Path(folder).resolve()
    assert jupyter == [[str(root / FIRST), f"--ServerApp.root_dir={root}", *options]]


def test_any_option_of_jupyterlab_may_stand_before_the_folder():
    flags = {*LabApp().flags, *ServerApp().flags}
    valued = {*LabApp().aliases, *ServerApp().aliases} - flags
    assert "collaborative" in flags and "port" in valued
    for options in [[f"--{flag}"] for flag in flags] + [[f"--{name}", "value"] for name in valued]:
        parsed = _parse(["lab", *options, "here"])
        assert (parsed["folder"], parsed["options"]) == ("here", options)


def test_lab_says_how_to_get_jupyterlab(monkeypatch, capsys):
    monkeypatch.setattr(launch, "find_spec", lambda name: None)
    assert main(["lab"]) == 2 and "pip install jupyterlab" in capsys.readouterr().err


def test_students_get_no_solutions_and_nothing_of_a_learners(monkeypatch):
    left = ["a.xilkit", "study/ada.json", "xilkit-progress.json", "ada.hand-in.json", "Untitled.ipynb"]
    left += [f"solutions/{FIRST}", f".ipynb_checkpoints/{FIRST}", "00_check_your_setup-Copy1.ipynb"]
    touch(*(f"clone/notebooks/{name}" for name in left), "clone/docs/lab.md")
    Path("clone/docs/instructors.md").write_text("The answers")
    shutil.copy(ROOT / "notebooks" / FIRST, "clone/notebooks")
    monkeypatch.setattr(material, "bundled", lambda folder: Path("clone", folder))
    launch.copy_lessons("mine")
    assert names("mine") == {FIRST, "docs/lab.md", "docs/instructors.md"}
    assert "is not in this copy" in Path("mine/docs/instructors.md").read_text()
    assert names(exported(repo=REPO)) == names("mine") | {"README.md", ".exported.json"}


def test_every_exported_notebook_is_valid_and_has_the_cell_and_its_own_badge(capsys):
    assert main(["course", "export", "--repo", REPO]) == 0
    assert "git add --force -- xilkit-course" in capsys.readouterr().out
    readme = Path("xilkit-course/README.md").read_text(encoding="utf-8")
    for lesson in material.lessons():
        nbformat.validate(notebook := nbformat.read(f"xilkit-course/{lesson.name}", 4))
        install, badge, *cells = notebook.cells
        assert f'XILKIT_ADDRESS = "git+{REPO}"' in install.source
        assert f"({COLAB}/HEAD/xilkit-course/{lesson.name})" in badge.source and badge.source in readme
        own = [cell.source for cell in nbformat.read(lesson, 4).cells[1:]]
        manual = f"]({REPO}/blob/HEAD/xilkit-course/docs/"
        assert [cell.source for cell in cells] == [text.replace("](../docs/", manual) for text in own]
        assert not any(cell.get("outputs") for cell in cells)
    assert f"[00 · Check your set-up]({FIRST})" in readme and Path("xilkit-course/docs/tour.md").exists()


def test_links_lead_somewhere_in_a_learners_copy_and_in_an_exported_course():
    launch.copy_lessons("mine")
    for folder in (Path("mine"), exported()):
        texts = {path: path.read_text(encoding="utf-8") for path in [*folder.glob("*.ipynb"), *folder.rglob("*.md")]}
        link = re.compile(r"\]\((?![a-z]+:)([\w./-]+\.(?:md|ipynb|png))")
        targets = {path.parent / target for path, text in texts.items() for target in link.findall(text)}
        assert any(target.parent == folder / "docs" for target in targets)
        assert not [target for target in targets if not target.exists()]


@pytest.mark.parametrize(
    ("folder", "ref", "link"),
    [
        ("clone/2027/week (1)", "v1", "v1/2027/week%20%281%29"),
        ("clone", "term/spring", "term%2Fspring"),
        ("elsewhere/course", "9c12664", "HEAD/course"),
    ],
)
def test_the_badge_points_to_where_the_folder_will_lie(folder, ref, link):
    touch("clone/.git")
    notebook = (exported(folder, repo=REPO, ref=ref) / FIRST).read_text(encoding="utf-8")
    assert f"({COLAB}/{link}/{FIRST})" in notebook and f"git+{REPO}@{ref}" in notebook


@pytest.mark.parametrize("repo", [None, "https://gitlab.com/ada/xil", "https://github.com.example.org/ada/xil"])
def test_only_github_gets_badges(repo):
    assert "no Colab badges" in export(repo=repo)
    assert not any(b"colab-badge" in Path("xilkit-course", name).read_bytes() for name in (FIRST, "README.md"))


@pytest.mark.parametrize(
    ("address", "requirement"),
    [
        ("git@github.com:ada/xil.git", REPO),
        ("ssh://git@github.com/ada/xil", REPO),
        (" http://www.GitHub.com/ada/xil/?tab=readme#top ", REPO),
        (f"{REPO}/tree/term/spring", f"{REPO}@term/spring"),
        (f"git+{REPO}.git@v1", f"{REPO}@v1"),
        ("https://gitlab.com/uni/ai/xil/-/tree/main", "https://gitlab.com/uni/ai/xil@main"),
        ("file:///srv/tree/my%20xil.git", "file:///srv/tree/my%20xil.git"),
        ("https://example.org/a');`<b>$(c)", "https://example.org/a%27%29%3B%60%3Cb%3E%24%28c%29"),
    ],
)
def test_an_address_is_normalised_and_stays_text(address, requirement):
    field = ast.parse(first_cell(repository.parse(address))["source"]).body[0]
    assert field.value.value == f"git+{requirement}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--repo", "https://ada:secret@github.com/ada/xil"], "password"),
        (["--repo", "https://secret@github.com/ada/xil"], "password"),
        (["--repo", "https://example.org/xil?token=secret"], "begins with ?"),
        (["--repo", "ftp://example.org/xil"], "https://"),
        (["--repo", "xilkit"], "https://"),
        (["--repo", ""], "https://"),
        (["--repo", "https://a`b/xil"], "a host"),
        (["--repo", "https://github.com/ada"], "OWNER/NAME"),
        (["--repo", REPO, "--ref", "a' b"], "branch, tag or commit"),
        (["--ref", "v1"], "--repo"),
        (["--wheel", WHEEL], "not a wheel"),
    ],
)
def test_a_bad_export_is_refused_and_writes_nothing(options, message, capsys):
    assert main(["course", "export", *options]) == 2 and not names(".")
    said = capsys.readouterr().err
    assert message in said and "secret" not in said


def test_exporting_again_updates_the_folder_unless_it_was_edited():
    folder = exported()
    (folder / FIRST).write_bytes((folder / FIRST).read_bytes().replace(b"\n", b"\r\n"))
    export(repo=REPO)
    (folder / "README.md").write_text("Due on Friday")
    with pytest.raises(ValueError, match=r": README\.md\. "):
        export(repo=REPO, ref="v2")
    assert (folder / "README.md").read_text() == "Due on Friday"
    assert f'"git+{REPO}\\"'.encode() in (folder / FIRST).read_bytes()


@pytest.mark.parametrize("in_the_way", [[], ["xilkit/README.md", "xilkit/xilkit/cli.py"]])
def test_the_first_cell_installs_once_and_needs_no_restart(in_the_way):
    touch(*in_the_way)
    said = run_cell()
    assert f"pip got ['-m', 'pip', 'install', '--quiet', 'git+{REPO}'] True" in said and "imported site/" in said
    assert run_cell() == "imported site/xilkit/__init__.py\n"


@pytest.mark.parametrize(
    ("typed", "source"),
    [(f" {REPO} ", f"git+{REPO}"), (f"/drive/{WHEEL}", f"/drive/{WHEEL}"), ("xilkit", "git+xilkit")],
)
def test_the_first_cell_takes_what_is_typed_into_its_field_and_never_asks_an_index_for_a_name(typed, source):
    assert f"'--quiet', '{source}']" in run_cell(None, typed)


@pytest.mark.parametrize("has_widgets", [True, False])
def test_the_first_cell_asks_for_a_reload_if_the_page_has_no_widgets_yet(has_widgets):
    touch(*["site/anywidget/__init__.py"] * has_widgets)
    said = run_cell()
    assert "Done." in said and ("reload this page" in said) != has_widgets


def test_the_first_cell_says_what_went_wrong():
    assert "pip says:\nno such repository" in run_cell(f"{REPO}-broken")
    touch("xilkit/__init__.py")
    assert "Rename it" in run_cell()


def test_without_a_repository_the_first_cell_takes_a_wheel_or_asks_for_one(monkeypatch):
    zipfile.ZipFile(WHEEL, "w").close()
    monkeypatch.chdir(exported("bare"))
    next(Path().glob("xilkit-*.whl")).unlink()  # as on Colab, where a notebook comes without its folder
    said = run_cell(None)
    assert "into XILKIT_ADDRESS" in said and "upload it" in said and "pip got" not in said
    monkeypatch.chdir(exported("../full", wheel=f"../{WHEEL}"))
    said = run_cell(None)
    assert f"{WHEEL}'] True" in said and "imported site/" in said


def test_a_plain_export_holds_a_wheel_that_pip_installs_and_that_has_the_lessons():
    (wheel,) = exported().glob("xilkit-*.whl")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", "site", wheel], check=True)
    code = "import xilkit.cli as c; print(c.__file__); c.main(['course', 'export', 'again'])"
    said = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": "site"}, text=True)
    assert said.startswith(str(Path("site").absolute())) and names("again") == names("xilkit-course")
    assert Path("site/xilkit/_data/mnist.npz").exists() and Path("site/xilkit/widgets/static/lab.js").exists()


def test_nothing_installs_xilkit_by_its_bare_name():
    """That name on PyPI is not ours."""
    bare = re.compile(r"""(pip3?|pipx|conda|uv)\W+(install|add)[\s"',]+(-\S+\s+)*["']?xilkit(?![\w/-]| @)""")
    for arguments in ("xilkit", "-q -U 'xilkit[lab]'", "xilkit==0.1"):
        assert bare.search(f"%pip install {arguments}")
    folders = [
        ROOT / name for name in ("xilkit", "docs", "notebooks", "lessons", "tests", "benchmarks", ".ci", ".github")
    ]
    paths = [*ROOT.glob("*"), *(path for folder in [*folders, exported()] for path in folder.rglob("*"))]
    texts = [path for path in paths if path.is_file() and path.suffix != ".pyc"]
    assert not [path for path in texts if bare.search(path.read_text(encoding="utf-8", errors="replace"))]


def test_grade_passes_its_options_on(monkeypatch, capsys):
    monkeypatch.setitem(vars(xilkit.course), "grade", lambda folder, **options: (folder, options))
    assert main(["grade", "in"]) == main(["grade", "in", "--course", "ai", "--output", "out", "--workers", "2"]) == 0
    others = "'assignment': None, 'sheet': None, 'column': None, 'out_of': None"
    assert capsys.readouterr().out.splitlines() == [
        f"('in', {{'course': '', 'output': None, 'workers': None, {others}}})",
        f"('in', {{'course': 'ai', 'output': 'out', 'workers': 2, {others}}})",
    ]


def test_the_commands_start_without_pytorch():
    code = "import sys, xilkit.cli as c; c.main(['lab', '--no-open']); c.main(['course', 'export']); print(sys.modules)"
    assert (
        "'torch'" not in subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.decode()
    )
