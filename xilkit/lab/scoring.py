"""The work that the Lab's rows still need: scores, and a control for each run. It is done while the learner looks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

from xilkit.explain import Explainer
from xilkit.lab.basis import Basis
from xilkit.lab.plan import Plan
from xilkit.lab.results import Results
from xilkit.lab.rows import PREDICTIONS, Figures, Row, feedback_fingerprint
from xilkit.lab.slices import in_slices, measured
from xilkit.metrics.columns import flatters_a_collapse
from xilkit.metrics.scores import PICTURES, Measure, Scores, answers, carrying, each_shortcut, map_scores
from xilkit.metrics.verdicts import Verdict, verdict
from xilkit.obtain.cues import MARKED, Cue, cue_of
from xilkit.obtain.feedback import Feedback
from xilkit.revise.strategy import carried_by, trained_on
from xilkit.task import Task
from xilkit.training import Trainer

MAPS_AT_ONCE = 5
AHEAD = 1000  # steps; a longer control is not trained on the chance that it will be wanted
# A run's feedback and plan; None for what this Lab cannot rebuild.
Origin = Callable[[Row], tuple[Feedback | None, Plan | None]]


@dataclass
class Job:
    label: str
    work: Iterator[None]
    needed: bool = True  # or else it only gets ahead of the next run
    uses_masks: bool = False


@dataclass
class CueScores:
    """Each row's reliance on what one set of masks marks. The cue is made when the first row is scored."""

    make: Callable[[], Cue | None]
    by_row: dict[str, Scores]
    name: str = MARKED
    source: str = ""
    measure: Measure | None = None


class Scoring:
    def __init__(
        self, task: Task, results: Results, explainers: list[Explainer], seed: int, basis: Basis, origin: Origin
    ) -> None:
        self._origin = origin
        self.task, self.results, self.explainers, self.seed = task, results, explainers, seed
        self.test, self.sample = basis.test, basis.sample
        self._bases = {PREDICTIONS: basis.predictions} | {each.name: basis.maps(each) for each in explainers}
        self.expected: Row | None = None  # the run that the learner is about to make
        self.spare: Row | None = None  # its control, which joins the rows once that run is there
        self.in_training: tuple[Row, Trainer] | None = None  # a control, and the run that it is for
        self._failed: set[tuple[object, str]] = set()
        # Where nobody knows the shortcut, the paste test uses the learner's masks, the same ones for every row.
        self.pastes_own = task.test.shortcut is None
        self._can_redraw = task.redraw(self.test[:1]) is not None
        self._painted = ""  # the fingerprint of those masks
        self._cues: dict[str, CueScores] = {}  # by such a fingerprint; a run is judged on what its own feedback marks
        self._of_runs: dict[str, tuple[str, Plan | None]] = {}  # by row: the key of its cue, and its plan
        self._expected_plan: Plan | None = None

    def current(self, row: Row) -> dict[str, Figures]:
        """Its figures that were made from what this Lab has today."""
        stored = {name: row.figures[name] for name in self._bases if name in row.figures}
        return {name: figures for name, figures in stored.items() if figures.basis == self._bases[name]}

    def is_unchecked(self, row: Row) -> bool:
        """Whether its scores may be stale, and cannot be made again. They are then shown with a mark."""
        return bool(row.figures) and PREDICTIONS not in self.current(row) and not self.results.has_model(row)

    def caveats(self, row: Row) -> list[str]:
        said = []
        if row.data not in ("", self.results.data):
            said.append("trained before the data or the network changed")
        if self.is_unchecked(row):
            said.append("old scores, which this Lab cannot check")
        return said

    def scores(self, row: Row) -> Scores:
        """Of a run that collapsed, only those that cannot flatter it."""
        scores: Scores = {}
        for figures in (row.figures if self.is_unchecked(row) else self.current(row)).values():
            scores |= figures.scores
        for explainer in [name.removeprefix("left_out_") for name in scores if name.startswith("left_out_")]:
            scores.setdefault(f"wr_{explainer}", math.nan)  # all of its maps are blank, and a file holds no NaN
        scores |= self._shown_cue.by_row.get(row.id, {}) if self._shown_cue else {}
        if scores.get("collapsed") and row.kind == "run":
            return {name: value for name, value in scores.items() if not flatters_a_collapse(name)}
        return scores

    def verdict(self, row: Row) -> Verdict | None:
        """None until the scores that it rests on are there."""
        cue, plan = self._cue_of(row)
        if row.status != "finished":
            return verdict({"status": row.status}, {}, self.task)
        control, start = self.results.control_of(row), self._start_of(row)
        if control is None or start is None or self._lacks_maps(row, cheap=True):
            return None
        if not all(PREDICTIONS in self.current(each) for each in (row, control, start)):
            return None
        if not {row.id, start.id} <= cue.by_row.keys():
            return None
        run_scores, start_scores = (self.scores(each) | cue.by_row[each.id] for each in (row, start))
        explainers = trained_on(plan.strategy if plan else None)
        said = verdict(
            run_scores, self.scores(control), self.task, start=start_scores, cue=cue.name, trained_on=explainers
        )
        flattered = "feedback itself" in cue.source and said.kind in ("repaired", "expected loss", "partly")
        return replace(said, text=f"{said} This was tested on the masks that it learned from.") if flattered else said

    @property
    def _shown_cue(self) -> CueScores | None:
        """The one that all rows are scored on, unless that is the task's own, which `_measures` has."""
        if self._painted:
            return self._cues[self._painted]
        return self._cue_of(self.results.runs[0])[0] if self._can_redraw and self.results.runs else None

    def _start_of(self, run: Row) -> Row | None:
        """A run from scratch has no starting model that could rely on anything, so its control stands in."""
        return self.results.first if run.origin == self.results.first.origin else self.results.control_of(run)

    def _cue_of(self, run: Row) -> tuple[CueScores, Plan | None]:
        if run.id not in self._of_runs:
            feedback, plan = self._origin(run)
            carried = carried_by(plan.strategy if plan else None)
            key = feedback_fingerprint(feedback or {}) + getattr(carried, "__name__", "")
            self._cues.setdefault(key, CueScores(partial(cue_of, self.task, feedback, carried), {}))
            self._of_runs[run.id] = key, plan
        key, plan = self._of_runs[run.id]
        return self._cues[key], plan

    def use_masks(self, feedback: Feedback) -> bool:
        """Returns whether that has changed the paste test."""
        key = feedback_fingerprint(feedback) if self.pastes_own and feedback.masked("wrong") else ""
        if key == self._painted:
            return False
        in_use = {own for own, _ in self._of_runs.values()}
        self._painted, self._cues = key, {each: cue for each, cue in self._cues.items() if each in in_use}
        if key:
            self._cues.setdefault(key, CueScores(partial(cue_of, self.task, feedback.copy()), {}))
        return True

    def expect(self, plan: Plan) -> None:
        name, origin = plan.strategy.name if plan.strategy else "none", self.results.origins[plan.start]
        self.expected = Row("run", "", origin, plan.start, strategy=name, steps=plan.steps, planned=plan.steps)
        self.expected.preset, self.expected.recipe, self.expected.data = plan.preset, plan.optimiser, self.results.data
        self._expected_plan = plan

    def next_job(self) -> Job | None:
        """What is missing, the most awaited first. Jobs follow from the rows, so any may be dropped and begun again."""
        results, runs = self.results, self.results.runs
        if self.spare and any(run.schedule == self.spare.schedule and not results.control_of(run) for run in runs):
            results.add(self.spare)
            self.spare = None
        newest = [*runs[:1], *filter(None, map(results.control_of, runs[:1]))]
        rows = list(dict.fromkeys([*newest, results.first, *reversed(results.rows)]))
        job = self._predictions(rows[:3]) or self._control(runs[:1]) or self._judge(runs[:1]) or self._paste(rows[:3])
        job = job or self._maps(rows[:1]) or self._predictions(rows) or self._paste(rows) or self._maps(rows)
        return job or self._control(runs) or self._ahead()

    def _ahead(self) -> Job | None:
        expected, spare = self.expected, self.spare
        if expected is None or expected.planned > AHEAD or self.results.control_of(expected):
            return None
        if spare and spare.schedule == expected.schedule:
            job = self._predictions([spare]) or self._paste([spare]) or self._maps([spare])
        else:
            job = self._control([expected])
        return job and replace(job, needed=False)

    def _can(self, row: Row, what: str) -> bool:
        return (row.id, what) not in self._failed and self.results.has_model(row)

    @cached_property
    def _measures(self) -> list[Measure]:
        """Where the shortcut can be redrawn, the flip rate says all that a test with the task's own masks could."""
        task, test = self.task, self.test
        known = None if self._can_redraw else cue_of(task, None)
        return [answers(task, test), carrying(known, task, test), *each_shortcut(task, test)]

    def _predictions(self, rows: list[Row]) -> Job | None:
        def work(row: Row) -> Iterator[None]:
            model = self.results.model(row)
            scores: Scores = {}
            for measure in self._measures:
                scores |= yield from measured(measure, model)
            row.figures[PREDICTIONS] = Figures(self._bases[PREDICTIONS], scores)

        for row in rows:
            if PREDICTIONS not in self.current(row) and self._can(row, "Scoring"):
                return Job(f"Scoring {row.name}", self._noting_failure(row, "Scoring", work(row)))
        return None

    def _lacks_maps(self, row: Row, cheap: bool = False) -> list[Explainer]:
        made = self.current(row)
        missing = [each for each in self.explainers if each.name not in made and self._can(row, each.name)]
        return [each for each in missing if not (cheap and each.no_gradient)]

    def _maps(self, rows: list[Row]) -> Job | None:
        def work(row: Row, explainer: Explainer) -> Iterator[None]:
            model = explainer.place(self.results.model(row), self.sample.x)
            maps = yield from in_slices(partial(explainer, model), self.sample.x, MAPS_AT_ONCE)
            scores = map_scores(model, self.sample, explainer.name, maps)
            scores = {name: value for name, value in scores.items() if not math.isnan(value)}  # as of blank maps
            row.figures[explainer.name] = Figures(self._bases[explainer.name], scores, maps[:PICTURES].numpy().copy())

        for row in rows:
            for explainer in self._lacks_maps(row) if PREDICTIONS in self.current(row) else ():
                return Job(f"Scoring {row.name}", self._noting_failure(row, explainer.name, work(row, explainer)))
        return None

    def _paste(self, rows: list[Row]) -> Job | None:
        job = self._reliance(self._shown_cue, rows) if self._shown_cue else None
        return job and replace(job, uses_masks=bool(self._painted))

    def _judge(self, runs: list[Row]) -> Job | None:
        for run in runs:
            return self._reliance(self._cue_of(run)[0], [run, *filter(None, [self._start_of(run)])])
        return None

    def _reliance(self, cue: CueScores, rows: list[Row]) -> Job | None:
        def work(row: Row) -> Iterator[None]:
            if cue.measure is None:
                made = cue.make()
                for other in self._cues.values():  # only one at a time keeps its images
                    other.measure = None
                cue.measure = carrying(made, self.task, self.test)
                cue.name, cue.source = (made.name, made.source) if made else ("", "")
            cue.by_row[row.id] = yield from measured(cue.measure, self.results.model(row))

        for row in rows:
            if row.id not in cue.by_row and self._can(row, "Testing"):
                return Job(f"Testing {row.name}", self._noting_failure(row, "Testing", work(row)))
        return None

    def _noting_failure(self, row: Row, what: str, work: Iterator[None]) -> Iterator[None]:
        try:
            yield from work
        except Exception as error:
            self._failed.add((row.id, what))
            raise ValueError(f"{what} failed on {row.name}: {error}") from error

    def _control(self, runs: list[Row]) -> Job | None:
        results = self.results
        for run in runs:
            can_train = results.can_repeat(run) and (run.schedule, "control") not in self._failed
            if can_train and (run.steps or not run.planned) and not results.control_of(run):
                plan = self._expected_plan if run is self.expected else self._cue_of(run)[1]
                if plan and plan.optimiser == run.recipe:
                    return Job("Training the control", self._train_control(run, plan))
        return None

    def _train_control(self, run: Row, plan: Plan) -> Iterator[None]:
        try:
            if not (self.in_training and self.in_training[0].schedule == run.schedule):  # or else it goes on
                start = self.results.starts[run.start]
                self.in_training = run, plan.control_trainer(start, self.task, self.seed)
            trainer = self.in_training[1]
            for so_far in trainer:
                if so_far.steps == run.steps > 0:
                    break
                yield
            name = "no feedback, same steps" if run.planned else "no feedback, refitted"
            control, self.in_training = self.results.trained("control", name, trainer, plan), None
            if control.steps != run.steps:
                raise ValueError(f"The control failed. {control.message}")
        except Exception:
            self._failed.add((run.schedule, "control"))
            self.in_training = None
            if run is not self.expected:  # for which Train will say what is wrong
                raise
            return
        if run in self.results.rows:
            self.results.add(control)
        else:
            self.spare = control
