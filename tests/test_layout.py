"""The core stays small enough to read. The direction of imports is held by import-linter, in pyproject.toml."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import xilkit as xk

PACKAGE = Path(xk.__file__).parent
TOUCH_THE_CORE = """
import json, sys
import xilkit as xk
xk.train, xk.Feedback, xk.revise.RRR, xk.explain.gradcam, xk.metrics.wr, xk.select.uncertain, xk.loop.xil
print(json.dumps({name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}))
"""


def test_the_core_loads_few_lines_and_no_reader_or_heavy_library():
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", TOUCH_THE_CORE]))
    ours = [Path(file) for name, file in loaded.items() if name.split(".")[0] == "xilkit"]
    assert 1000 < sum(len(file.read_text(encoding="utf-8").splitlines()) for file in ours) <= 5100
    assert not {"pandas", "matplotlib", "PIL", "xilkit._readers"} & set(loaded)


def test_few_files_lie_at_the_top():
    assert len([path for path in PACKAGE.iterdir() if path.is_file()]) <= 11


def test_only_the_engine_uses_pytorchs_private_names():
    private = re.compile(r"torch[\w.]*\._[A-Za-z]|from torch\S* import _|\._(forward_|conv_forward|modules|reset_par)")
    using = {path.parent.name for path in PACKAGE.rglob("*.py") if private.search(path.read_text(encoding="utf-8"))}
    assert using == {"_engine"}


def test_each_explainer_strategy_and_score_names_its_source_and_lesson():
    public = [getattr(package, name) for package in (xk.explain, xk.revise, xk.metrics) for name in package.__all__]
    helpers = [
        xk.explain.explainer,
        xk.explain.top_sentences,
        xk.revise.penalty,
        xk.revise.typology,
        xk.metrics.predict,
    ]
    checked = 0
    for thing in public:
        is_strategy = inspect.isclass(thing) and xk.revise.Strategy in thing.__mro__[1:]
        if is_strategy or not (inspect.isclass(thing) or thing in helpers):
            assert re.search(r"Source: .*Lesson \d\d", thing.__doc__, re.S), thing
            checked += 1
    assert checked > 25
