"""The Lab's widget. It passes commands to a Workbench, and sends back what there is to see."""

import base64
import io
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import pandas as pd
import traitlets
from torch import Tensor

from xilkit import plots
from xilkit._engine.classifier import fitting_threads
from xilkit._util.files import PathLike, replacing
from xilkit.lab import autosave, labfile
from xilkit.lab.menu import Menu
from xilkit.lab.workbench import Workbench
from xilkit.obtain import Feedback
from xilkit.plots.figures import png
from xilkit.revise import Strategy
from xilkit.task import Task
from xilkit.training.run import Run
from xilkit.widgets import panels
from xilkit.widgets.base import TICK_SECONDS, Widget, static

COMMANDS = {
    "select",
    "show",
    "explain_with",
    "view",
    "annotate",
    "clear",
    "simulate",
    "undo",
    "begin",
    "stop",
    "remove",
    "paste",
}
_open_labs: WeakValueDictionary[Path, "Lab"] = WeakValueDictionary()


class Lab(Widget):
    """Select, Explain, Obtain, Revise and Compare, by hand.

    model:  the model or Run to start from; by default a fooled `lesson_cnn`, or one that the Lab trains first
    file:   where masks and runs are kept as you work; by default named after the task, in this folder
    explainers, penalties, strategies: your own, which join the menus
    """

    _esm = static("dom.js", "painter.js", "zoom.js", "reader.js", "curves.js", "compare.js", "transfer.js", "lab.js")
    _css = static("lab.css")
    _setup = traitlets.Dict().tag(sync=True)
    _thumbnails = traitlets.Dict().tag(sync=True)
    _predictions = traitlets.Dict().tag(sync=True)
    _strip = traitlets.Dict().tag(sync=True)
    _picture = traitlets.Dict().tag(sync=True)
    _marks = traitlets.Dict().tag(sync=True)
    _progress = traitlets.Dict().tag(sync=True)
    _table = traitlets.Dict().tag(sync=True)
    _status = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        task: Task,
        model: Any = None,
        *,
        file: PathLike | None = None,
        explainers: Iterable[Any] = (),
        penalties: Iterable[Any] = (),
        strategies: Iterable[Strategy] = (),
        seed: int = 0,
    ) -> None:
        path = Path(file or f"{_safe(task.name)}-{task.fingerprint[:6]}.xilkit").expanduser().absolute()
        menu = Menu(task, explainers, penalties, strategies)
        earlier = _open_labs.get(path)
        if earlier:  # the cell was run again: keep what that Lab was training
            with earlier._updating() as bench:
                bench.stop()
                bench.save()
                bench.job = None
        self._bench = Workbench(task, model, autosave.Autosave(path, task), menu, seed)
        if earlier and earlier._bench.task.fingerprint == task.fingerprint and earlier._bench.autosave.failed:
            self._bench.merge(earlier._bench.contents)
        self._lock = threading.RLock()  # newer kernels handle messages on another thread than cells
        self._tick, self._stroke, self._upload = 0, "", bytearray()
        self._drawn: dict[str, Any] = {}
        self._model_drawn: Any = None
        self._rest_until = 0.0
        super().__init__()
        self._setup = panels.setup(self._bench)
        self._refresh()
        _open_labs[path] = self

    @property
    def feedback(self) -> Feedback:
        """What has been painted so far."""
        return self._bench.feedback

    @property
    def runs(self) -> dict[str, Run]:
        """The rows of the Compare panel, by name; ready for `xk.compare`."""
        with self._updating() as bench:
            bench.prepare()
            runs = {row.name: bench.results.as_run(row) for row in bench.results.rows}
        return {name: run for name, run in runs.items() if run}

    @property
    def table(self) -> pd.DataFrame:
        """The Compare panel, with the columns of `xk.compare`. It waits for scores that are missing."""
        with self._updating() as bench:
            while bench.busy:
                bench.work()
            rows = {row.name: {"feedback": row.feedback, **bench.results.scores(row)} for row in bench.results.rows}
        return pd.DataFrame(list(rows.values()), index=list(rows))

    def ask(self, indices: Iterable[int]) -> None:
        """Put these training images in the strip."""
        with self._updating() as bench:
            bench.ask(indices)

    def add(self, feedback: Feedback) -> None:
        """Add feedback from elsewhere, in place of any on the same images. Undo takes it back."""
        with self._updating() as bench:
            bench.add(feedback)

    def obtain(self, task: Task, indices: list[int], predictions: Tensor, maps: Tensor) -> Feedback:
        """The Lab as the Obtain step of `xk.loop.xil`: what is painted on these images."""
        self.feedback.check_fits(task)
        if not any(index in self.feedback for index in indices):
            self.ask(indices)
            raise ValueError(f"The loop asks about {indices}, now in the Lab's strip. Paint them, and run it again.")
        return Feedback(task).update({index: self.feedback[index] for index in indices if index in self.feedback})

    def train(self, strategy: Strategy | str | None = None, *, start: str = "model", steps: int | None = None) -> Run:
        """Press Train, and wait for the run. The default is the menu's first; `start` is "model" or "scratch"."""
        with self._updating() as bench:
            bench.prepare()
            strategy = strategy or next(iter(bench.menu.named))
            bench.begin([strategy] if isinstance(strategy, str) else strategy, start=start, steps=steps)
            assert bench.training
            run = bench.training.trainer.run
            bench.work()
        return run

    def save(self, path: PathLike) -> None:
        """Write a copy of the Lab's file, as Download does."""
        with self._lock, replacing(path) as file:
            file.write(self._bench.export())

    def load(self, path: PathLike) -> None:
        """Add a file's masks and runs to the Lab's."""
        with self._updating() as bench:
            bench.merge(autosave.read(path, bench.task))

    @contextmanager
    def _updating(self) -> Iterator[Workbench]:
        with self._lock, fitting_threads(self._bench.model, self._bench.task.train.x):
            try:
                yield self._bench
            finally:
                self._refresh()

    def _receive(self, message: dict[str, Any]) -> None:
        command, arguments = message.get("command"), message.get("arguments", [])
        if command == "tick" and arguments != [self._tick]:
            return  # sent twice, or by a second view
        with self._updating() as bench:
            try:
                if command == "tick":
                    self._tick += 1
                    bench.work(TICK_SECONDS)
                    return
                bench.notice = bench.autosave.notice = ""
                if command in ("paint", "fill"):
                    self._stroke = arguments[0]
                    getattr(bench, command)(*arguments[1:])
                elif command == "download":
                    self.send({"name": bench.autosave.path.name, "data": base64.b64encode(bench.export()).decode()})
                elif command == "upload":
                    self._receive_piece(*arguments)
                elif command in COMMANDS:  # any other, such as "dismiss", only clears the notice
                    getattr(bench, command)(*arguments)
            except Exception as error:
                bench.notice = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"

    def _receive_piece(self, name: str, offset: int, size: int, data: str) -> None:
        """Files come in pieces, since servers limit the size of one message."""
        if size > labfile.MAX_BYTES:
            raise ValueError(f"{name} is too large: the limit is 2 GB.")
        self._upload[offset:] = base64.b64decode(data)
        if len(self._upload) >= size:
            content, self._upload = self._upload, bytearray()
            self._bench.merge(labfile.read(io.BytesIO(content), name, self._bench.task))

    def _refresh(self) -> None:
        bench = self._bench
        started = time.perf_counter()
        if not bench.training or started > self._rest_until:  # or a slow explainer would take all of training's time
            self._model_drawn = bench.training.trainer.run.steps if bench.training else bench.viewed.id
        # The slow panels are drawn again only when what they show has changed.
        showing = {
            "thumbnails": bench.strip,
            "predictions": (bench.strip, self._model_drawn),
            "picture": (bench.index, bench.explainer, self._model_drawn),
            "table": [(row.id, bench.results.scores(row), len(row.maps)) for row in bench.results.rows],
        }
        with self.hold_sync():
            for name, shows in showing.items():
                if self._drawn.get(name) != shows:
                    setattr(self, f"_{name}", getattr(panels, name)(bench))
                    self._drawn[name] = shows
                    self._rest_until = started + 8 * (time.perf_counter() - started)
            self._strip = panels.strip(bench)
            self._marks = panels.marks(bench) | {"stroke": self._stroke}
            self._progress = panels.progress(bench) | {"tick": self._tick}
            saving = "Not saved: use Download" if bench.autosave.failed else f"Saves to {bench.autosave.path.name}"
            self._status = {"notice": bench.notice or bench.autosave.notice, "file": saving}

    def _still_picture(self) -> dict[str, Any]:
        if self._bench.task.defaults.is_text:
            return {}
        with self._lock:
            figure = plots.explanations(self._bench.model, self._bench.images[:6])
        figure.suptitle("A still picture of the Lab's images. Run the notebook to paint and train.", fontsize=9)
        return {"image/png": base64.b64encode(png(figure)).decode()}

    def __repr__(self) -> str:
        return f"Lab({self._bench.task.name})"


def _safe(name: str) -> str:
    return "".join(letter if letter.isalnum() else "_" for letter in name)[:60]
