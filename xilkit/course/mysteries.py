"""A task and a model for each student, with a shortcut that they are not told."""

import re
import time
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from xilkit import metrics
from xilkit._readers.gradebooks import plain
from xilkit._util.checks import one_of
from xilkit._util.devices import on_device, one_thread
from xilkit._util.files import PathLike
from xilkit._util.randomness import derive_seed
from xilkit.course import assignments, hand_ins, mystery_images, progress, rules
from xilkit.course.assignments import LESSON, Assignment, plain_kind
from xilkit.course.exercise import Markdown
from xilkit.course.rules import Grade
from xilkit.datasets.shortcuts import KINDS
from xilkit.lab.live_feedback import LiveFeedback
from xilkit.lab.menu import Menu
from xilkit.models import lesson_cnn
from xilkit.obtain.feedback import Feedback
from xilkit.revise.strategy import Strategy, usable
from xilkit.task import Task
from xilkit.training import train
from xilkit.training.run import Run

FOOLING = 300  # steps
DEVICE = "cpu"  # a GPU draws other random numbers, so a replay would differ from the student's own run
PLACEHOLDER = "your id"  # as lesson 10 comes
OWN_ID = f'To hand in, put your own id in place of "{PLACEHOLDER}". Do so first, since it gives you another mystery.'


def plain_id(student: object) -> str:
    """The same for every way of typing one id."""
    text = " ".join(str(student).split())
    if not isinstance(student, str | int) or not 0 < len(text) <= 100:
        raise ValueError(f'A student\'s id is 1 to 100 characters, such as "s1234567", not {student!r:.120}.')
    return plain(text)


def mystery(student: str | int, course: str = "", *, assignment: PathLike | None = LESSON) -> "Mystery":
    """The same id, course and assignment always give the same mystery. An instructor names a course to get new ones.

    assignment: your instructor's file. With None, it is the mystery that xilkit's earlier releases gave by default.
    """
    if plain_id(student) == PLACEHOLDER:
        warnings.warn(OWN_ID, stacklevel=2)
    return mystery_of(student, course, None if assignment is None else assignments.read(assignment))


def mystery_of(student: str | int, course: str, assignment: Assignment | None) -> "Mystery":
    student, course = plain_id(student), plain_id(course) if course else ""
    seed = derive_seed("mystery", ascii(course), ascii(student), *([ascii(assignment.name)] if assignment else []))
    kinds = assignment.kinds if assignment else tuple(KINDS)
    return Mystery(student, course, kinds[seed % len(kinds)], seed // 1000 % 10**6, assignment, kinds)


def _whole(model: nn.Module, task: Task, *taught: Any, **options: Any) -> Run:
    """As `train`, but an interrupt is passed on, since half a run must never be kept or graded."""
    run = train(model, replace(task, val=task.val[:0]), *taught, device=DEVICE, **options)
    if run.status == "stopped":
        raise KeyboardInterrupt
    return run


def _settings(feedback: Feedback, strategy: Any, strength: float | None) -> tuple[Any, float | None]:
    """The strategy's name in the menu, and its λ. Both may come from a run of the Lab."""
    for run in feedback.runs() if isinstance(feedback, LiveFeedback) else ():
        if strategy in (None, run.name):
            return " + ".join(run.terms) or run.strategy, run.strength if strength is None else strength
    if isinstance(strategy, str):
        return re.sub(r"^\d+\. |′+$", "", strategy), strength
    return "Transplant" if strategy is None else strategy, strength


@dataclass(frozen=True, repr=False)
class Mystery:
    """`task` and `model` are yours to investigate, as in `xk.Lab(case)`. `rules` says what earns the points.

    In validation and test images, any shortcut points anywhere.
    """

    student: str
    course: str
    _kind: str
    _style: int
    _assignment: Assignment | None = None
    kinds: tuple[str, ...] = tuple(KINDS)

    @cached_property
    def _terms(self) -> Assignment:
        return self._assignment or assignments.read(LESSON)

    @cached_property
    def _truth(self) -> Task:
        """The task with its true masks."""
        if self._assignment is None:
            return mystery_images.digits(self._kind, self._style)
        return mystery_images.assigned(self._assignment, self._kind, self._style)

    @cached_property
    def task(self) -> Task:
        truth = self._truth
        return Task(
            truth.name, truth.classes, *(replace(s, shortcut=None) for s in (truth.train, truth.val, truth.test))
        )

    @cached_property
    @one_thread()  # or the result would depend on the number of cores
    def model(self) -> nn.Module:
        return _whole(lesson_cnn(self.task, self._style), self.task, steps=FOOLING, seed=self._style).model

    @property
    def budget(self) -> int:
        """How many images may have masks."""
        return self._terms.budget

    @property
    def allows_audit(self) -> bool:
        """Whether its Lab has the Suspects panel."""
        return self._terms.audit

    @property
    def rules(self) -> Markdown:
        return Markdown(rules.in_words(self._terms))

    @one_thread()
    def repair(self, feedback: Feedback, strategy: str | None = None, strength: float | None = None) -> Run:
        """The run that grading will replay.

        strategy: a name from the Lab's menu, two joined by " + ", or the name of a run. By default it is that of the
                  newest run in the Lab that the feedback comes from, with its λ; or else Transplant.
        """
        chosen = self._strategy(*_settings(feedback, strategy, strength))
        if not self._spent(feedback) or chosen is None:
            feedback, chosen = usable(feedback.without_masks(), chosen)
        return _whole(self.model, self.task, feedback, chosen, preset="quick")

    def trial(
        self, feedback: Feedback, kind: str, *, strategy: str | None = None, strength: float | None = None
    ) -> Grade:
        """The grade that a hand-in with these arguments will get. By default it hides whether the kind is right."""
        kind = one_of("kind", plain_kind(kind), self.kinds)
        strategy, strength = _settings(feedback, strategy, strength)
        if self._terms.trial == "all":
            return self._grade(feedback, kind, strategy, strength)
        # As if the kind were right, or the repair point would give it away.
        return replace(self._grade(feedback, self._kind, strategy, strength), diagnosis=None)

    def _grade(self, feedback: Feedback, kind: str, strategy: str, strength: float | None, version: int = 2) -> Grade:
        with warnings.catch_warnings(action="ignore"):  # the grade has the run's message
            run = self.repair(feedback, strategy, strength)
        before, after = (round(self.accuracy(each), 1) for each in (self.model, run))
        is_named, masks, terms = kind == self._kind, self._masks_in(feedback), self._terms
        painted, true = feedback.masked("wrong"), self._truth.train.shortcut
        assert true is not None
        aim = rules.aim(feedback.masks("wrong", painted), true[painted], true[:].any(dim=0))
        # Where doing little or painting blind would be enough, the name has to show that the student has looked.
        needs_name = self._kind in ("tint", "none") or (self._kind == "texture" and not self._assignment)
        why = rules.fault(terms.threshold, needs_name, is_named, None if self._kind == "tint" else aim, after)
        earned = rules.earned_in_version_1(self._kind, is_named, masks, after) if version == 1 else not why
        return Grade(
            diagnosis=terms.points.diagnosis * is_named,
            repair=terms.points.repair * earned,
            most=terms.points.diagnosis + terms.points.repair,
            masks=masks,
            aim=aim,
            before=before,
            after=after,
            why=why or f"The run of {strategy} takes the test accuracy from {before:.1f}% to {after:.1f}%.",
            message=run.message,
        )

    def hand_in(
        self,
        feedback: Feedback,
        kind: str,
        *,
        strategy: str | None = None,
        strength: float | None = None,
        notes: str = "",
        folder: PathLike = ".",
    ) -> Path:
        """Save your masks, settings, answers and exercise results as one file of plain data, and return its path."""
        if self.student == PLACEHOLDER:  # several such hand-ins would count as one student's
            raise ValueError(OWN_ID)
        kind, used = one_of("kind", plain_kind(kind), self.kinds), self._spent(feedback)
        if not used and kind != "tint":
            warnings.warn(
                f"For the repair point, the answer {kind!r} takes masks, and you have none. Saved as it is.",
                stacklevel=2,
            )
        strategy, strength = _settings(feedback, strategy, strength)
        self._strategy(strategy, strength)  # so that a wrong name shows now
        work = hand_ins.HandIn(
            student=self.student,
            course=self.course,
            images=self.task.fingerprint,
            corrections=hand_ins.packed(dict(feedback)),
            strategy=strategy,
            strength=strength,
            kind=kind,
            notes=str(notes),
            exercises=progress.read(),
            saved=time.time(),
            assignment=self._assignment.name if self._assignment else "",
            shape=self.task.shape[1:],
            classes=len(self.task.classes),
        )
        return hand_ins.write(work, folder)

    def _strategy(self, name: str, strength: float | None) -> Strategy | None:
        if not isinstance(name, str) or name.count(" + ") > 1:
            raise ValueError(f'Give the strategy by its name in the Lab, such as "RRR" or "CE + RRR", not {name!r}.')
        return Menu(self.task, (), (), ()).strategy(name.split(" + "), strength)

    def _masks_in(self, feedback: Feedback) -> int:
        if not isinstance(feedback, Feedback):
            raise TypeError(f"Expected feedback, such as lab.feedback, not {type(feedback).__name__}.")
        feedback.check_fits(self.task)
        return len({*feedback.masked("wrong"), *feedback.masked("right")})

    def _spent(self, feedback: Feedback) -> int:
        used = self._masks_in(feedback)
        if used > self.budget:
            raise ValueError(f"{used} images have masks, and the budget is {self.budget}. Clear some.")
        return used

    @one_thread()
    def accuracy(self, run: Run | nn.Module) -> float:
        """On the test images, in percent."""
        with on_device(DEVICE):
            return metrics.accuracy(run, self.task.test)

    def __repr__(self) -> str:
        return f"Mystery(for {self.student!r}, with a budget of {self.budget} masks)"
