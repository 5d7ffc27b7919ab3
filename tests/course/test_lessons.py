"""Each lesson asserts its own claims, and nbval runs it in a real kernel."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
every_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
NO_PENALTY = "from xilkit.revise import Step\nStep.mean_penalty = lambda self, strategy: None"


def nbval(lesson, startup=""):
    """On a copy, so that what a learner has painted is neither used nor changed."""
    folder = Path("ipython/profile_default/startup")
    folder.mkdir(parents=True)
    (folder / "first.py").write_text(startup)
    options = ["--nbval-lax", "--nbval-current-env", "--nbval-cell-timeout=900", "-x"]
    return subprocess.run(
        [sys.executable, "-m", "pytest", *options, shutil.copy(lesson, ".")],
        env=os.environ | {"IPYTHONDIR": str(Path("ipython").absolute())},
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
@every_lesson
def test_the_lesson_runs_and_its_claims_hold(lesson, request):
    """As a learner gets it, with no exercise solved."""
    if lesson.name.startswith(("06", "08", "09", "11")):
        request.getfixturevalue("real_data")
    result = nbval(lesson)
    assert result.returncode == 0, result.stdout[-4000:]


@pytest.mark.slow
def test_lesson_01_fails_when_the_penalty_is_zeroed():
    result = nbval(LESSONS[1], NO_PENALTY)
    assert result.returncode == 1 and "one mask should repair it" in result.stdout and "AssertionError" in result.stdout


@every_lesson
def test_the_committed_notebook_has_no_widget_state(lesson):
    assert "widgets" not in json.loads(lesson.read_text(encoding="utf-8"))["metadata"]
