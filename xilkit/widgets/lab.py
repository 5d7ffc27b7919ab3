"""The Lab's widget. It passes commands to a Workbench, and sends back what there is to see."""

import base64
import threading
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import pandas as pd
import traitlets
from torch import Tensor

from xilkit import plots
from xilkit._engine.classifier import fitting_threads
from xilkit._util.checks import one_of
from xilkit._util.devices import Device, on_device, pick_device
from xilkit._util.files import PathLike, replacing
from xilkit.course.mysteries import DEVICE, Mystery
from xilkit.lab import autosave
from xilkit.lab.as_python import Inputs
from xilkit.lab.live_feedback import LiveFeedback
from xilkit.lab.menu import Menu
from xilkit.lab.parts import Parts
from xilkit.lab.rows import feedback_fingerprint
from xilkit.lab.runs import Runs
from xilkit.lab.workbench import Workbench
from xilkit.metrics.verdicts import Verdict
from xilkit.obtain import Correction, Feedback
from xilkit.plots.figures import png
from xilkit.revise import Strategy
from xilkit.task import Task
from xilkit.training.run import Run
from xilkit.widgets import panels, table
from xilkit.widgets.base import TICK_SECONDS, Widget, static
from xilkit.widgets.transfer import Transfer

COMMANDS = {"select", "explain_with", "view", "annotate", "clear", "simulate", "undo", "begin", "stop", "expect"}
COMMANDS |= {"remove", "paste", "reset", "take_the_rest", "guess", "accept", "accept_all", "drop_guesses"}
SCRIPTS = ("dom", "link", "painter", "zoom", "reader", "curves", "transfer", "guess")
PANELS = ("select", "explain", "obtain", "now", "revise", "compare", "lab")
_open_labs: WeakValueDictionary[Path, "Lab"] = WeakValueDictionary()


class Lab(Widget):
    """Select, Explain, Obtain, Revise and Compare, by hand.

    task:   a task; or a mystery, whose Lab trains as its grading will, and counts the masks against the budget
    model:  the model or Run to start from; by default a fooled `lesson_cnn`, or one that the Lab trains first
    file:   where masks and runs are kept as you work; by default named after the task, in this folder
    explainers, penalties, strategies: your own, which join the menus
    preset: "quick"; or "lesson", which trains for longer, with Adam
    show:   parts that are in view without More, such as ["steps", "selector"]; or "all", which opens More
    hide:   parts that are never shown, such as ["teacher"]. docs/lab.md lists them.
    device: where it trains and scores, as in `xk.train`
    """

    _bench: Workbench
    _esm = static(*(f"{name}.js" for name in SCRIPTS + PANELS))
    _css = static("lab.css")
    _setup = traitlets.Dict().tag(sync=True)
    _thumbnails = traitlets.Dict().tag(sync=True)
    _predictions = traitlets.Dict().tag(sync=True)
    _strip = traitlets.Dict().tag(sync=True)
    _picture = traitlets.Dict().tag(sync=True)
    _marks = traitlets.Dict().tag(sync=True)
    _what_if = traitlets.Dict().tag(sync=True)
    _change = traitlets.Dict().tag(sync=True)
    _now = traitlets.Dict().tag(sync=True)
    _progress = traitlets.Dict().tag(sync=True)
    _table = traitlets.Dict().tag(sync=True)
    _status = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        task: Task | Mystery,
        model: Any = None,
        *,
        file: PathLike | None = None,
        explainers: Iterable[Any] = (),
        penalties: Iterable[Any] = (),
        strategies: Iterable[Strategy] = (),
        seed: int = 0,
        preset: str = "quick",
        show: str | Iterable[str] = (),
        hide: str | Iterable[str] = (),
        device: Device = None,
    ) -> None:
        self._budget = None
        if isinstance(task, Mystery):
            case, self._budget = task, task.budget
            task = case.task
            model, preset, device = case.model if model is None else model, "quick", DEVICE
            file = file or f"mystery-{task.fingerprint[:6]}.xilkit"
        path = Path(file).expanduser().absolute() if file else autosave.usual_path(task)
        menu = Menu(task, explainers, penalties, strategies, model)
        self._parts, self._device = Parts(show, hide), pick_device(device)
        if task.kind.backgrounds:
            self._parts.shown = [*self._parts.shown, "guess"]
        earlier = _open_labs.get(path)
        if earlier:  # the cell was run again
            self._parts.more |= earlier._parts.more and "more" not in self._parts.hidden
            with suppress(OSError), earlier._updating() as bench:  # it may no longer be able to draw its pictures
                bench.hand_over()
        saving = autosave.Autosave(path, task, earlier._bench.autosave if earlier else None)
        with on_device(self._device):
            self._bench = Workbench(task, model, saving, menu, seed, preset)
        self._lock = threading.RLock()  # newer kernels handle messages on another thread than cells
        self._tick, self._stroke, self._transfer = 0, "", Transfer()
        self._drawn: dict[str, Any] = {}
        self._model_drawn: Any = None
        self._rest_until = 0.0
        super().__init__()
        with self._updating() as bench:
            self._setup = panels.setup(bench)
        _open_labs[path] = self

    @staticmethod
    def opened(file: PathLike) -> "Lab":
        """The Lab in this kernel that saves to this file."""
        path = Path(file).expanduser().absolute()
        lab = _open_labs.get(path) or next((lab for at, lab in _open_labs.items() if at.name == str(file)), None)
        if lab is None:
            raise ValueError(f"No Lab is open on {file}. Run its cell first.")
        return lab

    @property
    def feedback(self) -> Feedback:
        """What has been painted so far. A change to it is a change in the Lab."""
        return LiveFeedback(self._bench.feedback, self.add, lambda: self._bench.results.runs)

    @property
    def runs(self) -> dict[str, Run]:
        """The rows of the Compare panel, by name; ready for `xk.compare`. A strategy's name gives its newest run."""
        with self._updating() as bench:
            if bench.preparing:
                bench.wait_for_run()
            runs = {row.name: bench.as_run(row) for row in bench.results.rows}
        return Runs({name: run for name, run in runs.items() if run})

    @property
    def table(self) -> pd.DataFrame:
        """The Compare panel, with the columns of `xk.compare`. It waits for scores that are missing.

        If a row is marked, such as for having been trained on earlier data, there is also a column `note`.
        """
        with self._updating() as bench:
            bench.wait_for_scores()
            rows = {row.name: {"feedback": row.feedback, **bench.scoring.scores(row)} for row in bench.results.rows}
            notes = ["; ".join(bench.scoring.caveats(row)) for row in bench.results.rows]
        table = pd.DataFrame(list(rows.values()), index=list(rows))
        return table.assign(note=notes) if any(notes) else table

    @property
    def verdict(self) -> Verdict | None:
        """The sentence on the newest run. It waits for scores that are missing."""
        with self._updating() as bench:
            bench.wait_for_scores()
            return next(map(bench.scoring.verdict, bench.results.runs), None)

    def inputs(self, name: str) -> Inputs:
        """The model, task, feedback and strategy that a run began with. "Copy as Python" uses this."""
        with self._lock:
            runs = {row.name: row for row in self._bench.results.runs}
            return self._bench.inputs(runs[one_of("run", name, runs)])

    def reset(self) -> None:
        """Remove all masks and runs, as Start afresh does. Undo brings them back."""
        with self._updating() as bench:
            bench.reset()

    def ask(self, indices: Iterable[int]) -> None:
        """Put these training images in the strip."""
        with self._updating() as bench:
            bench.strip.ask(indices)

    def add(self, feedback: Mapping[int, Correction | None]) -> None:
        """Add feedback from elsewhere, in place of any on the same images. Undo takes it back."""
        with self._updating() as bench:
            bench.add(feedback)
        self._warn_if_unsaved()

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
            if bench.preparing:
                bench.wait_for_run()
            strategy = strategy or next(iter(bench.menu.named))
            bench.begin([strategy] if isinstance(strategy, str) else strategy, None, start, steps)
            assert bench.training
            run = bench.training.trainer.run
            bench.wait_for_run()
        if run.message:
            warnings.warn(run.message, stacklevel=2)
        self._warn_if_unsaved()
        return run

    def save(self, path: PathLike) -> None:
        """Write a copy of the Lab's file, as Download does."""
        with self._lock, replacing(path) as file:
            file.write(self._bench.export())

    def load(self, path: PathLike) -> None:
        """Add a file's masks and runs to the Lab's."""
        with self._updating():
            self._load(Path(path).expanduser(), Path(path).name)
        self._warn_if_unsaved()

    def _load(self, path: Path, name: str) -> None:
        file = autosave.read(path, name, self._bench.autosave.ledger.pictures)
        if not path.stat().st_size:
            raise ValueError(f"{name} is empty.")
        self._bench.load(file, name)

    def _warn_if_unsaved(self) -> None:
        if self._bench.autosave.failed:
            warnings.warn(self._bench.autosave.notice, stacklevel=3)

    @contextmanager
    def _updating(self) -> Iterator[Workbench]:
        with self._lock, on_device(self._device), fitting_threads(self._bench.model, self._bench.task.train.x):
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
                if command not in ("expect", "more"):
                    bench.notice = bench.autosave.notice = ""
                if command in ("show", "step"):
                    getattr(bench.strip, command)(*arguments)
                elif command == "more":
                    self._parts.more = bool(arguments[0])
                elif command in ("paint", "patch", "fill", "around"):
                    self._stroke = arguments[0]
                    getattr(bench, command)(*arguments[1:])
                elif command == "download":
                    self.send(self._transfer.piece(bench.autosave.path.name, bench.export, *arguments))
                elif command == "upload":
                    self._transfer.receive(self._load, *arguments)
                elif command in COMMANDS:  # any other, such as "dismiss", only clears the notice
                    getattr(bench, command)(*arguments)
            except Exception as error:
                bench.notice = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"

    def _refresh(self) -> None:
        bench = self._bench
        started = time.perf_counter()
        if not bench.training or started > self._rest_until:  # or a slow explainer would take all of training's time
            self._model_drawn = bench.training.trainer.run.steps if bench.training else bench.viewed.id
        # The slow panels are drawn again only when what they show has changed.
        strip, painted = bench.strip, bench.feedback.get(bench.strip.index)
        scores = [(row.id, bench.scoring.scores(row), bench.scoring.current(row)) for row in bench.results.rows]
        taught = feedback_fingerprint(bench.feedback)
        of_these_masks = [row.id for row in bench.results.runs if row.taught == taught]
        showing = {
            "thumbnails": strip.indices,
            "predictions": (strip.indices, self._model_drawn),
            "picture": (strip.index, bench.explainer, self._model_drawn),
            "what_if": (strip.index, painted, self._model_drawn),
            "change": (strip.index, [each.name for each in bench.expected.changes]),
            "now": [bench.now.answers],
            "table": (scores, bench.viewed.id, of_these_masks, bool(bench.job and bench.job.needed)),
        }
        with self.hold_sync():
            for name, shows in showing.items():
                if self._drawn.get(name) != shows:
                    with suppress(ValueError) if bench.training else nullcontext():  # it may be diverging
                        setattr(self, f"_{name}", getattr(table if name == "table" else panels, name)(bench))
                    self._drawn[name] = shows
                    self._rest_until = started + 8 * (time.perf_counter() - started)
            self._strip = panels.strip(bench)
            self._marks = panels.marks(bench) | {"stroke": self._stroke}
            self._progress = panels.progress(bench) | {"tick": self._tick}
            saving = "Not saved: use Download" if bench.autosave.failed else f"Saves to {bench.autosave.path.name}"
            self._status = {
                "notice": bench.notice or bench.autosave.notice,
                "file": saving,
                "prompt": panels.prompt(bench) + panels.budget(bench, self._budget),
                "more": self._parts.more,
                "parts": self._parts.in_view,
            }

    def _still_picture(self) -> dict[str, Any]:
        if self._bench.task.kind.is_text:
            return {}
        with self._lock, on_device(self._device):
            figure = plots.explanations(self._bench.model, self._bench.strip.x[:6], classes=self._bench.task.classes)
        figure.suptitle("A still picture of the Lab's images. Run the notebook to paint and train.", fontsize=9)
        return {"image/png": base64.b64encode(png(figure)).decode()}

    def __repr__(self) -> str:
        return f"Lab({self._bench.task.name})"
