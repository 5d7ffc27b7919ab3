"""All that the Lab can do, as plain calls. The widget only shows this object, and passes clicks on to it."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from xilkit._engine.class_order import matched
from xilkit._engine.classifier import as_module
from xilkit._util.checks import one_of
from xilkit._util.devices import pick_device
from xilkit._util.words import counted
from xilkit.lab import labfile
from xilkit.lab.as_python import Inputs
from xilkit.lab.autosave import Autosave
from xilkit.lab.basis import Basis
from xilkit.lab.guessing import Guessing
from xilkit.lab.ledger import Contents, Ledger
from xilkit.lab.menu import Menu
from xilkit.lab.now import Now
from xilkit.lab.painting import Painting, covers
from xilkit.lab.plan import PRESETS, Plan
from xilkit.lab.results import Results
from xilkit.lab.rows import Row, feedback_fingerprint
from xilkit.lab.scoring import Job, Scoring
from xilkit.lab.start import TRAINED_HERE, default_model, trained_earlier
from xilkit.lab.strip import Strip
from xilkit.obtain import Correction, Feedback, oracle
from xilkit.task import Task
from xilkit.training import Run, Trainer
from xilkit.training.watch import COLLAPSED


@dataclass
class Training:
    trainer: Trainer
    steps: Iterator[Any]
    feedback: Feedback  # as it was when training began
    plan: Plan | None  # None for the starting model


def _advance(owner: Now | Guessing) -> bool:
    """Do a little of its job. Returns whether there is more to do."""
    job, owner.job = owner.job, None  # so that one that fails is dropped
    for _ in job or ():
        owner.job = job
        return True
    return False


class Workbench:
    def __init__(
        self, task: Task, model: Any, autosave: Autosave, menu: Menu, seed: int = 0, preset: str = "quick"
    ) -> None:
        self.task, self.autosave, self.menu, self.seed = task, autosave, menu, seed
        self.preset = one_of("preset", preset, PRESETS)
        self.feedback = Feedback(task).update(autosave.at_first.corrections)
        self.painting, self.strip = Painting(self.feedback), Strip(self.feedback, seed)
        self.guessing, self.explainer = self.painting.guessing, menu.first_explainer
        self.training: Training | None = None
        self.job: Job | None = None
        self.expected = self._plan([next(iter(menu.named))])
        self.notice = ""
        model, trained = default_model(task, seed) if model is None else (model, True)
        model = as_module(matched(model, task.classes, task.train.x))
        self.basis = Basis(task, model)
        earlier = None if trained else trained_earlier(model, autosave.at_first.rows, self.basis.training)
        # An untrained model is trained like any run, so that the learner can already look and paint.
        self.preparing = self._is_unfinished = not trained and earlier is None
        self._start_from(model if earlier is None else earlier, autosave.at_first.rows)
        autosave.ledger.note(self.contents)
        if self.preparing:
            trainer = Trainer(model, task, seed=seed)
            self.training = Training(trainer, iter(trainer), Feedback(task), None)

    def _start_from(self, model: nn.Module, rows: list[Row]) -> None:
        self.results = Results(self.task, model, rows, self.seed, self.basis.training)
        self.scoring = Scoring(self.task, self.results, self.menu.scored, self.seed, self.basis, self._origin)
        self.now = Now(self.task, self.results.starts["model"], self.seed)
        self.viewed, self.viewed_model = self.results.first, self.results.starts["model"]
        self.scoring.expect(self.expected)
        self._follow_masks()

    # Select and Explain

    def select(self, selector: str, page: int = 0) -> None:
        self.strip.select(selector, page, self.model)

    @property
    def model(self) -> nn.Module:
        """The model on show: the one in training, or else the chosen row's."""
        return self.training.trainer.run.model if self.training else self.viewed_model

    def explain_with(self, explainer: str) -> None:
        self.explainer = one_of("explainer", explainer, self.menu.explainers)

    def view(self, row_id: str) -> None:
        row = self.row(row_id)
        model = self.results.model(row)
        if model is None:
            raise ValueError(f"{row.name} cannot be shown: its network has another shape, or was too large to save.")
        self.viewed, self.viewed_model = row, model
        self.now.show(row.name, model, self.feedback)

    def map(self) -> Tensor:
        """(1, H, W) for the image on show."""
        return self.menu.explainers[self.explainer](self.model, self.task.train.x[[self.strip.index]])[0]

    # Obtain

    def paint(self, index: int, ink: str, pixels: Iterable[int]) -> None:
        self.painting.stroke(self.strip.checked(index), ink, pixels)
        self._masks_changed()

    def patch(self, index: int, ink: str, row: int, column: int, dragged: Iterable[int] = ()) -> None:
        self.painting.patch(self.strip.checked(index), ink, row, column, list(dragged))
        self._masks_changed()

    def fill(self, index: int, ink: str, row: int, column: int, reach: float) -> None:
        share = self.painting.fill(self.strip.checked(index), ink, row, column, reach)
        if share > 0.4 and ink != "erase":
            self.notice = f"That fill took {share:.0%} of the picture. If you meant less, Undo it and lower Reach."
        self._masks_changed()

    def around(self, index: int, row: int, column: int, dragged: Iterable[int] = ()) -> None:
        self.painting.around(self.strip.checked(index), row, column, list(dragged))
        self._masks_changed()

    def take_the_rest(self, index: int) -> None:
        self.painting.take_the_rest(self.strip.checked(index))
        self._masks_changed()

    def guess(self) -> None:
        self.guessing.begin(self.strip, self.seed)

    def accept(self, index: int) -> None:
        self.painting.accept(self.strip.checked(index))
        self.strip.step(1)
        self._masks_changed()

    def accept_all(self) -> None:
        self.painting.accept_all()
        self._masks_changed()

    def drop_guesses(self) -> None:
        self.painting.drop_guesses()
        self._masks_changed()

    def annotate(self, index: int, label: int | None, certainty: float) -> None:
        checked = Feedback(self.task).add(index, label=label, certainty=certainty)[index]
        label = None if checked.label == self.task.train.y[index] else checked.label
        self.add({index: replace(self.feedback.get(index, checked), label=label, certainty=checked.certainty)})

    def add(self, corrections: Mapping[int, Correction | None]) -> None:
        if isinstance(corrections, Feedback):
            corrections.check_fits(self.task)
        self.painting.change(corrections)
        self._masks_changed()

    def clear(self, index: int) -> None:
        self.guessing.reject(index)
        self.add({self.strip.checked(index): None})

    def simulate(self, index: int) -> None:
        self.add(oracle(self.task, [index]))

    def undo(self) -> None:
        index = self.painting.undo()
        if index is not None:
            self.strip.show(index)
        self._masks_changed()

    def _masks_changed(self) -> None:
        self.save()
        self._follow_masks()

    def _follow_masks(self) -> None:
        if self.preparing:
            return
        if self.feedback.masked("wrong") or self.expected.changes:
            self.now.preview(self.feedback, self.viewed.name, self.viewed_model, self.expected.changes)
        else:
            self.now.show(self.viewed.name, self.viewed_model, self.feedback)
        outdated = self.scoring.use_masks(self.feedback) and self.job and self.job.uses_masks
        if outdated or not (self.job and self.job.needed):
            self.job = self.scoring.next_job()

    # Revise

    def _plan(
        self,
        chosen: Any,
        strength: Any = None,
        start: str = "model",
        steps: Any = None,
        preset: str | None = None,
        vary: bool = True,
    ) -> Plan:
        return Plan.of(self.feedback, self.menu, chosen, strength, start, steps, preset or self.preset, vary)

    def expect(self, *choices: Any) -> None:
        """The learner may soon `begin` this, so get its control ready."""
        with suppress(ValueError):  # Train will say what is wrong
            earlier, self.expected = self.expected, self._plan(*choices)
            self.scoring.expect(self.expected)
            if [each.name for each in earlier.changes] != [each.name for each in self.expected.changes]:
                self._follow_masks()
            if not (self.preparing or (self.job and self.job.needed)):
                self.job = self.scoring.next_job()

    def begin(self, *choices: Any) -> None:
        """Begin a run on the feedback as it is now, with the arguments of `_plan`. `work` then advances it."""
        if self.preparing:
            raise ValueError("The starting model is still in training. Wait for it, or stop it.")
        if self.training:
            raise ValueError("One run at a time: wait for this one, or stop it.")
        plan = self._plan(*choices)
        feedback = plan.usable(self.feedback)
        trainer = plan.trainer(self.results.starts[plan.start], feedback, self.seed)
        self.training = Training(trainer, iter(trainer), feedback, plan)
        self.scoring.expect(plan)

    def stop(self) -> Row | None:
        """End the run where it is, and keep it."""
        training, self.training = self.training, None
        if training is None:
            return None
        run = training.trainer.finish()
        if training.plan is None:
            self.preparing, self.job = False, None
            self._start_from(run.model, [row for row in self.results.rows if row is not self.results.first])
            if run.status == "finished":
                self._is_unfinished = False
                self.results.first.settings, self.results.first.data = TRAINED_HERE, self.basis.training
            return None
        if not (run.records or run.message):
            return None
        row = self.results.add_run(training.trainer, training.plan, training.feedback)
        row.entries = [self.autosave.ledger.entry(index, each) for index, each in training.feedback.items()]
        if row.message and row.message != COLLAPSED:  # the sentence tells of a collapse
            self.notice = row.message
        self.view(row.id)
        self._rows_changed()
        return row

    # Work, a little at a time

    @property
    def busy(self) -> bool:
        return bool(self.training or self.job or self.now.job or self.now.preparation or self.guessing.job)

    def work(self, seconds: float) -> None:
        """For about this long. It returns early when a preview or a run ends, so that this shows at once."""
        deadline = time.perf_counter() + (2.5 * seconds if self.now.job else seconds)  # a preview mostly fits in one go
        while self.busy:
            if self.now.job:
                if not _advance(self.now):
                    return
            elif self.guessing.job:
                if not _advance(self.guessing):
                    self.notice = self.guessing.warning
                    return
            elif self.training:
                if not self._train():
                    return
            elif self.now.preparation:
                self.now.prepare()
            else:
                self._score()
            if time.perf_counter() >= deadline:  # only now, so that even a busy machine gets on
                return

    def wait_for_run(self) -> None:
        while self.training and self._train():
            pass

    def wait_for_scores(self) -> None:
        self.wait_for_run()
        while self.job and self.job.needed:
            self._score()

    def hand_over(self) -> None:
        """Another Lab is about to take this one's place. Keep what is in training, unless the file was thrown away."""
        if not self.autosave.was_deleted:
            with suppress(OSError):  # this task's pictures may be gone
                self.stop()
            self.save()
        self.training = self.job = self.now.job = self.now.preparation = self.guessing.job = None

    def _train(self) -> bool:
        """Returns whether there is more to do."""
        assert self.training
        try:
            next(self.training.steps)
        except BaseException as error:
            self.stop()
            if not isinstance(error, StopIteration):
                raise
            return False
        return True

    def _score(self) -> None:
        assert self.job
        try:
            next(self.job.work)
        except StopIteration:
            if self.job.needed and not self.job.uses_masks and not self.autosave.was_deleted:
                self.save()
            self._next_job()
        except BaseException as error:
            job = self.job
            self._next_job()
            if job.needed or not isinstance(error, ValueError):  # nobody has asked for the others yet
                raise

    def _next_job(self) -> None:
        count = len(self.results.rows)
        self.job = None if self.preparing else self.scoring.next_job()
        if (
            len(self.results.rows) != count and not self.autosave.was_deleted
        ):  # a control that was ready has joined them
            self.save()

    # Compare, and the file

    def row(self, row_id: str) -> Row:
        rows = {row.id: row for row in self.results.rows}
        return rows[one_of("row", row_id, rows)]

    def as_run(self, row: Row) -> Run | None:
        run = self.results.as_run(row)
        if run:
            masked = (entry.picture for entry in row.entries or () if entry.wrong or entry.right)
            found = map(self.autosave.ledger.pictures.find, masked)
            run.masked, run.device = frozenset(index for index in found if index is not None), pick_device()
            run.taught, plan = self._origin(row)
            run.method = plan.strategy if plan else None
        return run

    def _origin(self, row: Row) -> tuple[Feedback | None, Plan | None]:
        """A run's feedback and plan, as far as this Lab can rebuild them."""
        if row.kind != "run":
            return None, None
        corrections = None if row.entries is None else self.autosave.ledger.restored(row.entries)
        if corrections is None and row.taught == feedback_fingerprint(self.feedback):
            corrections = self.feedback
        plan, terms = self.results.plans.get(row.id), row.terms or row.name.partition(". ")[2].rstrip("′").split(" + ")
        with suppress(ValueError):  # a strategy that this Lab was not given
            plan = plan or self._plan(terms, row.strength, row.start, row.planned or None, row.preset, row.vary)
        return None if corrections is None else Feedback(self.task).update(corrections), plan

    def inputs(self, row: Row) -> Inputs:
        feedback, plan = self._origin(row)
        if feedback is None or plan is None or not self.results.can_repeat(row):
            raise ValueError(f"{row.name} cannot be repeated: this Lab lacks its masks, strategy, model or data.")
        return Inputs(self.results.starts[row.start], self.task, feedback, plan.strategy)

    def paste(self) -> None:
        """From now on, the paste test uses the learner's masks in place of the task's."""
        if not self.feedback.masked("wrong"):
            raise ValueError('The paste test needs "ignore this" masks. Paint what you suspect.')
        self.scoring.pastes_own = True
        self.scoring.use_masks(self.feedback)
        self._next_job()

    def remove(self, row_id: str) -> None:
        """Undo brings it back."""
        row = self.row(row_id)
        if row is not self.results.first:
            self.painting.history.append(partial(self._bring_back, list(self.results.rows), {}))
            self.results.remove(row)
            self._rows_changed()

    def reset(self) -> None:
        """Remove all masks and runs. Undo brings them back."""
        self.painting.history.append(partial(self._bring_back, list(self.results.rows), dict(self.feedback)))
        for index in list(self.feedback):
            self.feedback.remove(index)
        self.results.rows[:] = [self.results.first]
        self.guessing.forget()
        self._rows_changed()
        self._follow_masks()
        self.notice = "All masks and runs were removed. Undo brings them back."
        self.notice = f"{self.notice} {self.autosave.ledger.what_is_set_aside()}".strip()

    def _bring_back(self, rows: list[Row], corrections: dict[int, Correction]) -> None:
        self.results.restore(rows)
        for index, old in corrections.items():
            if index in self.feedback:  # another notebook has painted on it since
                entry = self.autosave.ledger.entry
                old = entry(index, old).joined(entry(index, self.feedback[index])).correction(self.task)
            self.feedback.update({index: old})
        self._next_job()

    def _rows_changed(self) -> None:
        if self.viewed not in self.results.rows:
            self.view(self.results.first.id)
        self.save()
        self._next_job()

    @property
    def contents(self) -> Contents:
        """A starting model whose training was not finished is worth keeping only beside runs that began from it."""
        is_kept = not self._is_unfinished or bool(self.results.runs and not self.preparing)
        rows = [row for row in self.results.rows if is_kept or row is not self.results.first]
        return Contents(dict(self.feedback), rows)

    def save(self) -> None:
        if self.autosave.save(self.contents):
            self._follow_the_file()

    def _follow_the_file(self) -> None:
        """Take over what the learner has done in another notebook. If they removed anything there, Undo has it."""
        theirs, ours, results = self.autosave.ledger.contents(), dict(self.feedback), self.results
        new = {index: theirs.corrections.get(index) for index in ours | theirs.corrections}
        erased = [index for index in ours if new[index] is not ours[index] and not covers(new[index], ours[index])]
        kept = {row.id for row in (*theirs.rows, results.first)}
        removed = [row for row in results.runs if row.id not in kept]
        if removed or erased:
            self.painting.history.append(partial(self._bring_back, list(results.rows), {i: ours[i] for i in erased}))
            lost = [counted(len(removed), "run")] if removed else []
            lost += [f"feedback on {counted(len(erased), self.task.noun)}"] if erased else []
            self.notice = f"Another notebook on this file has removed {' and '.join(lost)}. Undo brings that back."
        self.painting.apply(new)
        results.rows[:] = [row for row in results.rows if row.id in kept]
        results.merge(theirs.rows)
        self.autosave.ledger.note(self.contents)
        if self.viewed not in results.rows:
            self.view(results.first.id)
        self._follow_masks()

    def export(self) -> bytes:
        self.autosave.ledger.note(self.contents)
        return labfile.export(self.autosave.ledger)

    def load(self, file: Ledger, name: str) -> None:
        """Add a file's masks and runs to ours. Where both have painted one image the file wins, and Undo goes back."""
        contents = file.contents()
        theirs, runs = contents.corrections, len(self.results.runs)
        self.autosave.ledger.adopt(file)
        replaced = [
            index
            for index in theirs.keys() & self.feedback.keys()
            if feedback_fingerprint({0: theirs[index]}) != feedback_fingerprint({0: self.feedback[index]})
        ]
        self.painting.change(theirs)
        self.results.merge(contents.rows)
        self._rows_changed()
        self._follow_masks()
        added = counted(len(self.results.runs) - runs, "new run")
        self.notice = f"Loaded {name}: feedback on {counted(len(theirs), self.task.noun)}, and {added}."
        if replaced:
            self.notice += f" It replaced yours on {counted(len(replaced), self.task.noun)}; Undo brings that back."
        self.notice = f"{self.notice} {file.what_is_set_aside()}".strip()
        self.notice = f"{self.notice} {file.damage}".strip()
