"""All that the Lab can do, as plain calls. The widget only shows this object, and passes clicks on to it."""

import io
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn

from xilkit._engine.classifier import as_module
from xilkit._util.checks import one_of, whole_number
from xilkit.explain import named
from xilkit.lab import labfile
from xilkit.lab.autosave import Autosave
from xilkit.lab.labfile import Contents
from xilkit.lab.menu import SELECTORS, Menu
from xilkit.lab.painting import Painting
from xilkit.lab.results import STARTS, Results
from xilkit.lab.rows import Row
from xilkit.lab.start import TRAINED_HERE, default_model
from xilkit.obtain import Correction, Feedback, oracle
from xilkit.revise import Strategy
from xilkit.task import Task
from xilkit.training import Trainer

STRIP = 12


@dataclass
class Training:
    trainer: Trainer
    steps: Iterator[Any]
    start: str
    feedback: Feedback  # as it was when training began
    settings: str


class Workbench:
    def __init__(self, task: Task, model: Any, autosave: Autosave, menu: Menu, seed: int = 0) -> None:
        self.task, self.autosave, self.menu, self.seed = task, autosave, menu, seed
        self.feedback = Feedback(task).update(autosave.saved.corrections)
        self.painting = Painting(self.feedback)
        self.training: Training | None = None
        self.job: tuple[str, Iterator[None]] | None = None
        given = model is not None
        model, trained, self.notice = (model, True, "") if given else default_model(task, seed, autosave.saved.rows)
        # An untrained model is trained like any run, so that the learner can already look and paint.
        self.preparing = not trained
        self._start_from(as_module(model), list(autosave.saved.rows))
        if self.preparing:
            trainer = Trainer(model, task, seed=seed)
            self.training = Training(trainer, iter(trainer), "model", Feedback(task), "")

        self.explainer = named(task.defaults.lab_explainer)[0].name
        self.selector, self.page = "manual", 0
        self.select("manual")

    def _start_from(self, model: nn.Module, rows: list[Row]) -> None:
        self.results = Results(self.task, model, self.menu.scored, rows, self.seed)
        self.viewed, self.viewed_model = self.results.first, self.results.starts["model"]
        if not self.preparing:
            self._paste_if_needed(self.feedback)
            self.job = self.results.next_job()

    # Select

    def select(self, selector: str, page: int = 0) -> None:
        """Fill the strip: in order ("manual"), with the images that have feedback ("painted"), or by a selector."""
        one_of("selector", selector, ["manual", "painted", *SELECTORS])
        if selector in SELECTORS:
            # Turning a page passes over the images just shown.
            passed = self._passed + self.strip if selector == self.selector and page > self.page else []
            exclude = [*self.feedback, *passed]
            strip = SELECTORS[selector](self.model, self.task, STRIP, exclude, seed=self.seed + max(page, 0))
            self._passed: list[int] = passed
            page = page if passed else 0
        else:
            images = sorted(self.feedback) if selector == "painted" else range(len(self.task.train))
            page %= max(1, math.ceil(len(images) / STRIP))
            strip = list(images[page * STRIP : (page + 1) * STRIP])
        if not strip:
            raise ValueError("Nothing is painted yet." if selector == "painted" else "No images are left to ask about.")
        self.selector, self.page = selector, page
        self.ask(strip)

    def ask(self, indices: Iterable[int]) -> None:
        strip = [self._checked(index) for index in indices]
        if not 0 < len(strip) <= 200:
            raise ValueError(f"The strip takes 1 to 200 images, not {len(strip):,}.")
        self.images = self.task.train.x[strip]
        self.strip, self.index = strip, strip[0]

    def show(self, index: int) -> None:
        self.index = self._checked(index)

    def _checked(self, index: int) -> int:
        return whole_number("The image's index", index, 0, len(self.task.train) - 1)

    # Explain

    @property
    def model(self) -> nn.Module:
        """The model on show: the one in training, or else the chosen row's."""
        return self.training.trainer.run.model if self.training else self.viewed_model

    def explain_with(self, explainer: str) -> None:
        self.explainer = one_of("explainer", explainer, self.menu.explainers)

    def view(self, row_id: str) -> None:
        row = self._row(row_id)
        model = self.results.model(row)
        if model is None:
            raise ValueError(f"{row.name} cannot be shown: its network has another shape, or was too large to save.")
        self.viewed, self.viewed_model = row, model

    def map(self) -> Tensor:
        """(1, H, W) for the image on show."""
        return self.menu.explainers[self.explainer](self.model, self.task.train.x[[self.index]])[0]

    # Obtain

    def paint(self, index: int, ink: str, pixels: Iterable[int]) -> None:
        self.painting.stroke(self._checked(index), ink, pixels)
        self.save()

    def fill(self, index: int, ink: str, row: int, column: int, reach: float) -> None:
        self.painting.fill(self._checked(index), ink, row, column, reach)
        self.save()

    def annotate(self, index: int, label: int | None, certainty: float) -> None:
        checked = Feedback(self.task).add(index, label=label, certainty=certainty)[index]
        label = None if checked.label == self.task.train.y[index] else checked.label
        self.add({index: replace(self.feedback.get(index, checked), label=label, certainty=checked.certainty)})

    def add(self, corrections: Mapping[int, Correction | None]) -> None:
        if isinstance(corrections, Feedback):
            corrections.check_fits(self.task)
        self.painting.change(corrections)
        self.save()

    def clear(self, index: int) -> None:
        self.add({self._checked(index): None})

    def simulate(self, index: int) -> None:
        self.add(oracle(self.task, [index]))

    def undo(self) -> None:
        index = self.painting.undo()
        if index is not None:
            self.index = index
            self.save()

    # Revise

    def begin(
        self,
        strategy: Strategy | list[str] | None,
        strength: float | str | None = None,
        start: str = "model",
        steps: Any = None,
    ) -> None:
        """Begin a run on the feedback as it is now. `work` then advances it."""
        if self.preparing:
            raise ValueError("The starting model is still in training. Wait for it, or stop it.")
        if self.training:
            raise ValueError("One run at a time: wait for this one, or stop it.")
        if isinstance(strategy, list):
            strategy = self.menu.strategy(strategy, strength)
        if steps is not None:
            steps = whole_number("Steps", int(steps) if str(steps).strip().isdecimal() else steps, 1, 1_000_000)
        feedback, model = self.feedback.copy(), self.results.starts[one_of("start", start, STARTS)]
        if strategy is None:
            feedback = feedback.without_masks()
        if strategy is None and not feedback:
            raise ValueError("No label has been corrected. Change one under Obtain, or choose a strategy for masks.")
        trainer = Trainer(model, self.task, feedback, strategy, seed=self.seed, steps=steps or self.menu.steps)
        fixed = {f"λ = {each.term.strength:g}" for each in trainer.objective.strengths if not each.automatic}
        self.training = Training(trainer, iter(trainer), start, feedback, ", ".join(sorted(fixed)))

    def prepare(self) -> None:
        """Wait for the starting model."""
        if self.preparing:
            self.work()

    def stop(self) -> Row | None:
        """End the run where it is, and keep it."""
        training, self.training = self.training, None
        if training and self.preparing:
            self.preparing, run = False, training.trainer.finish()
            self._start_from(run.model, [row for row in self.results.rows if row is not self.results.first])
            self.results.first.settings = TRAINED_HERE if run.status == "finished" else ""
            return None
        if training is None or not (training.trainer.run.steps or training.trainer.run.message):
            return None
        row = self.results.add_run(training.trainer, training.start, training.feedback, training.settings)
        self.notice = row.message or self.notice
        self.view(row.id)
        self._paste_if_needed(training.feedback)
        self._rows_changed()
        return row

    @property
    def busy(self) -> bool:
        return bool(self.training or self.job)

    def work(self, seconds: float = float("inf")) -> None:
        """Train, or else score, for about this long. It returns early when a run ends, so that this shows at once."""
        deadline = time.perf_counter() + seconds
        while self.busy:
            if self.training:
                try:
                    next(self.training.steps)
                except BaseException as error:
                    self.stop()
                    if not isinstance(error, StopIteration):
                        raise
                    return
            elif self.job:
                try:
                    next(self.job[1])
                except StopIteration:
                    self._rows_changed()
                except BaseException:
                    self.job = self.results.next_job()
                    raise
            if time.perf_counter() >= deadline:  # only now, so that even a busy machine gets on
                return

    # Compare, and the file

    def _row(self, row_id: str) -> Row:
        rows = {row.id: row for row in self.results.rows}
        return rows[one_of("row", row_id, rows)]

    def paste(self) -> None:
        """Give every row the paste test, with the masks as they are now."""
        self.results.paste(self.feedback)
        self._rows_changed()

    def _paste_if_needed(self, feedback: Feedback) -> None:
        if self.task.test.shortcut is None and feedback.masked("wrong"):
            self.results.paste(feedback)

    def remove(self, row_id: str) -> None:
        row = self._row(row_id)
        if row is not self.results.first:
            self.results.remove(row)
        if self.viewed not in self.results.rows:
            self.view(self.results.first.id)
        self._rows_changed()

    def _rows_changed(self) -> None:
        self.save()
        self.job = None if self.preparing else self.results.next_job()

    @property
    def contents(self) -> Contents:
        return Contents(
            dict(self.feedback), [r for r in self.results.rows if not (self.preparing and r is self.results.first)]
        )

    def save(self) -> None:
        if not (len(self.results.rows) > 1 or self.feedback or self.autosave.saved.rows):
            return  # a Lab that was only looked at leaves no file behind
        written = self.autosave.save(self.contents)
        for index in set(self.feedback) - set(written.corrections):
            self.feedback.remove(index)
        self.feedback.update(written.corrections)
        self.results.merge(written.rows)

    def export(self) -> bytes:
        buffer = io.BytesIO()
        labfile.write(buffer, self.task, self.contents)
        return buffer.getvalue()

    def merge(self, contents: Contents) -> None:
        """Add a file's masks and runs to ours. Where both have painted one image the file wins, and Undo goes back."""
        self.painting.change(contents.corrections)
        self.results.merge(contents.rows)
        self._rows_changed()
