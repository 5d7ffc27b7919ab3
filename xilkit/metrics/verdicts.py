"""A few sentences on what a run did. They say what was measured, and guess no cause."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from xilkit.metrics.predictions import skill
from xilkit.task import Task

Row = Mapping[str, Any]
SMALL = 5  # points of reliance, which count as none
REMAINS = 0.2  # the share of the first reliance that may remain after a repair
SWAYED = 15  # percent of the lead in the logits; in our trials a miss took at most 10, and half a shortcut over 20
WIDE = 15  # points; with a larger margin, a reliance near 0 proves nothing


@dataclass(frozen=True)
class Verdict:
    """What a run did. `text` says it in sentences, and `kind` in a word or two.

    `kind` is "repaired", "expected loss", "partly", "still cheats", "nothing" or "broken". It is "unfinished" for a run
    that stopped or diverged, and "unclear" where the measurements cannot tell.
    """

    kind: str
    text: str

    def __str__(self) -> str:
        return self.text


def verdict(
    run: Row,
    control: Row,
    task: Task,
    *,
    start: Row | None = None,
    versus: str = "without your feedback",
    cue: str = "what you marked",
    trained_on: Iterable[str] = (),
) -> Verdict:
    """Say in a few sentences what a run did to the model's reliance on a cue, and to its accuracy.

    The run's reliance is compared with the starting model's, and its accuracy with that of a control, which had no
    feedback. A difference counts only if it is larger than its 95% margin. No test set has to be free of the shortcut.

    run, control, start: rows of `xk.compare(...).table`. By default the control also serves as the starting model.
    versus, cue:         the words that the text uses for the control, and for the cue
    trained_on:          the names of the explainers whose maps the run was trained on

    Source: xilkit; it is not in the two papers. Lesson 01.
    """
    start, noun = control if start is None else start, task.noun
    if run.get("status", "finished") != "finished":
        ended = "diverged" if run["status"] == "diverged" else "was stopped before its end"
        return Verdict("unfinished", f"This run {ended}, so its scores do not show what the strategy can do.")

    key = "test_accuracy" if "test_accuracy" in run else "val_accuracy"
    gain, noise = run[key] - control[key], max(1, math.hypot(run["accuracy_margin"], control["accuracy_margin"]))
    accuracy = (
        f"It gets {run[key]:.1f}% of {run['accuracy_count']:,.0f} {noun}s right (± {run['accuracy_margin']:.1f}), "
        f"against {control[key]:.1f}% {versus}."
    )
    if run.get("collapsed"):
        which = "The model" if run["collapsed"] == 1 else "At least one of its seeds"
        check = " To see what the other columns allow, train a model with drop= in from_table." * bool(task.columns)
        collapsed = f"{which} has collapsed: it gives nearly every {noun} the same class."
        return Verdict("broken", f"{collapsed} {accuracy}{check}")
    worse = Verdict("broken", f"This made the model worse. {accuracy}")
    own_skill, control_skill = (skill(each["balanced_accuracy"], len(task.classes)) for each in (run, control))
    # Of a table, the columns beside a leak may say little, so a fall of this size can be right.
    if gain < -noise and own_skill < 0.4 * control_skill and not task.columns:
        return worse
    if math.isnan(run.get("reliance", math.nan) + start.get("reliance", math.nan)):
        untested = 'What it relies on was not tested, because that test needs "ignore this" masks.'
        return worse if gain < -noise else Verdict("unclear", f"{accuracy} {untested}")

    before, now = start["reliance"], run["reliance"]
    margin_before, margin = start["reliance_margin"], run["reliance_margin"]
    measured = f"its reliance was {before:z.0f} ± {margin_before:.0f} points, and is now {now:z.0f} ± {margin:.0f}"
    relied = before > max(SMALL, margin_before)
    has_fallen = relied and before - now > max(math.hypot(margin_before, margin), REMAINS * before)
    leads = [each.get("reliance_lead_lost", 0) for each in (start, run)]
    was_swayed = not relied and leads[0] > SWAYED
    # Reliance also falls in a model that has merely got worse. A repair does better where the cue misleads.
    is_misled_less = relied and _misled(run) > _misled(start) + (0 if has_fallen else margin)
    is_swayed_less = was_swayed and leads[1] < (1 - REMAINS) * leads[0]
    if gain < -noise and not (is_misled_less or is_swayed_less):
        return Verdict("broken", f"{worse} As for {cue}, {measured}.")
    if gain <= noise:
        accuracy += (
            f" That cannot show which model is better: if the test {noun}s share a shortcut, they reward a "
            "model for using it."
        )
        if has_fallen:
            accuracy += " Only you can say whether this reason was a wrong one."
    if (margin if relied else margin_before) > WIDE and not now - margin > SMALL:
        few = f"{run['reliance_count']:,.0f} held-out {noun}s are too few to tell"
        return Verdict("unclear", f"{few} whether it relies on {cue}: {measured}. A few hundred would settle it.")
    if was_swayed:
        swayed = (
            f"By itself, {cue} changed few of the starting model's answers: {measured}. But it did sway that model. It "
            f"cut the right class's lead over the others by {leads[0]:z.0f}%, and now cuts it by {leads[1]:z.0f}%. "
            "If it is part of something larger, mark all of that and test again."
        )
        return Verdict("unclear", f"{swayed} {accuracy}")
    if not relied:
        unused = f"The starting model showed no reliance on {cue}, so there was nothing to unlearn"
        return Verdict("nothing", f"{unused}: {measured}. {accuracy}")

    # Where some reliance clearly remains, its whole interval has to be a small share of the first.
    if has_fallen and now <= max(SMALL, REMAINS * before - margin * (now - margin > SMALL)):
        kind = "expected loss" if gain < -noise else "repaired"
        less = f"It reacts far less to {cue}, but some reliance {'remains' if now > margin else 'may remain'}"
        return Verdict(kind, f"{less if now > SMALL else f'It no longer reacts to {cue}'}: {measured}. {accuracy}")
    for explainer in trained_on:
        if run.get(f"wr_{explainer}", 100) <= 5 < start.get(f"wr_{explainer}", 100) and now >= 0.4 * before:
            wr = run[f"wr_{explainer}"]
            clean = f"Its {explainer} maps look clean, but the model still cheats. Their wr is only {wr:.0f}"
            return Verdict("still cheats", f"{clean}, yet it reacts to {cue}: {measured}. {accuracy}")
    if has_fallen:
        return Verdict("partly", f"It reacts less to {cue}, but it still does: {measured}. {accuracy}")
    return Verdict("nothing", f"The model uses {cue}, and this strategy has not removed that: {measured}. {accuracy}")


def _misled(row: Row) -> float:
    """The accuracy with the cue from another class."""
    return row["other_background" if "other_background" in row else "recall_pasted"]
