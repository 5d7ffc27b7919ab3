"""The Compare panel as the browser needs it. Numbers are rounded here, so that the Lab and a cell agree."""

import math
from typing import Any

from xilkit.lab.as_python import as_python
from xilkit.lab.rows import Row
from xilkit.lab.workbench import Workbench
from xilkit.metrics.columns import OF_MAPS, describe
from xilkit.metrics.scores import Scores
from xilkit.revise.strategy import trained_on

Json = dict[str, Any]
IN_SHORT = {"expected loss": "repaired, at a cost", "partly": "partly repaired", "nothing": "nothing unlearned"}
IN_SHORT |= {"broken": "worse", "unclear": "cannot tell"}


def _columns(bench: Workbench) -> tuple[list[str], list[str]]:
    """Those in view at first, the large one leading; and those under More."""
    task, sample = bench.task, bench.scoring.sample
    first, more = [bench.scoring.accuracy, "reliance"], ["worst_class_accuracy"]
    if task.kind.pasted_first:
        first.insert(0, "other_background" if task.kind.backgrounds else "recall_pasted")
        more += ["own_background" if task.kind.backgrounds else "recall_covered"]
    elif sample.suggests is not None and task.redraw(sample[:1]) is not None:
        first, more = [*first, "flip_rate"], ["worst_group_accuracy"]
    first += [f"reliance: {name}" for name in task.shortcuts if len(task.shortcuts) > 1]
    if task.kind.is_text:
        names = [explainer.name for explainer in bench.menu.scored]
        known = {"shortcut": sample.shortcut, "precision": sample.object}
        first += [f"{score}_{name}" for score, masks in known.items() if masks is not None for name in names]
        more += [f"comprehensiveness_{name}" for name in names]
    return first, more


def headings(bench: Workbench) -> Json:
    (first, more), scoring = _columns(bench), bench.scoring
    columns = [
        dict(zip(("text", "meaning"), describe(key), strict=True), key=key, more=key in more) for key in first + more
    ]
    has_wr = scoring.sample.shortcut is not None and not bench.task.kind.is_text
    meaning = (
        f"{OF_MAPS['wr_']} The black line is the chance level, the wr that a random place would get. A bar is the mean "
        f"over {len(scoring.sample)} {bench.task.noun}s. A star marks the explainer that a run was trained on."
    )
    wr = {"key": "wr", "text": "mean wr: lower is better", "meaning": meaning}
    terms = {"shortcut": "A known cheat in these data."} if scoring.sample.shortcut is not None else {}
    terms |= {"chance level": "The wr of a random place."} if has_wr else {}
    terms |= {"±": "A 95% margin.", "λ": "Your feedback's weight."}
    return {"columns": columns, "wr": wr if has_wr else None, "scored_on": scoring.about, "terms": terms}


def table(bench: Workbench) -> Json:
    """The starting model, then the runs from the newest back, then their controls."""
    results, runs = bench.results, bench.results.runs
    judged = bench.viewed if bench.viewed.kind == "run" else next(iter(runs), None)
    rows = dict.fromkeys([results.first, *runs, *results.rows])
    in_view = [results.first, *runs, judged and results.control_of(judged), bench.viewed]
    said = judged and bench.verdict(judged)
    best: dict[str, tuple[float, str]] = {}  # for each set of masks, the latest first
    for run in runs:
        accuracy = bench.scores(run).get(bench.scoring.accuracy, 0)
        best[run.taught] = max(
            best.get(run.taught, (0, "")), (accuracy, f"{run.feedback}: {accuracy:.1f}% by {run.name}")
        )
    return {
        "rows": [_row(bench, row) | {"more": row not in in_view} for row in rows],
        "viewed": bench.viewed.id,
        "sentence": f"{called(judged)}. {said}" if judged and said else "",
        "kind": said.kind if said else "",
        "rounds": [f"Best with {text}" for accuracy, text in best.values() if accuracy],
    }


def called(row: Row) -> str:
    return {"start": "The starting model", "control": "The run with no feedback"}.get(row.kind, f"Run {row.number}")


def _row(bench: Workbench, row: Row) -> Json:
    scores, is_run = bench.scores(row), row.kind == "run"
    scores.setdefault("recall_pasted", scores.get("other_background", math.nan))  # the learner has marked a background
    waiting = "…" if bench.jobs.doing and not scores.get("collapsed") else "–"
    cells = {key: _text(key, scores, waiting) for keys in _columns(bench) for key in keys}
    # Each run has its own reliance, on what its own masks mark. It is the one that the verdict gives.
    tested, said = (bench.scoring.reliance(row), bench.verdict(row)) if is_run else (None, None)
    cells["reliance"] = waiting if is_run else ""
    if tested and not scores.get("collapsed"):
        cells["reliance"] = " → ".join(f"{each['reliance']:z.0f}" for each in tested[1:] if each) or "–"
    plan = bench.results.origin(row)[1] if is_run else None
    own = trained_on(plan.strategy if plan else None)
    return {
        "id": row.id,
        "kind": row.kind,
        "name": row.name.rstrip("′") if row.kind == "control" else row.name,
        "details": " · ".join(filter(None, [*_details(bench, row), "collapsed" * bool(scores.get("collapsed"))])),
        "verdict": said and {"kind": said.kind, "text": IN_SHORT.get(said.kind, said.kind)},
        "removable": row.kind != "control" and row is not bench.results.first,
        "python": as_python(row, bench.menu, bench.autosave.asked_for.name, bench.seed) if is_run else "",
        "cells": cells,
        "bars": [_bar(scores, each.name, waiting) | {"own": each.name in own} for each in bench.scored],
    }


def in_percent(value: float) -> str:
    return f"{round(value, 6):.1f}%"  # so that 86.95 is rounded alike, however it was summed


def _text(key: str, scores: Scores, missing: str) -> str:
    if math.isnan(scores.get(key, math.nan)):
        return missing
    return f"{scores[key]:z.0f}" if key.startswith(("reliance", "comprehensiveness")) else in_percent(scores[key])


def _bar(scores: Scores, explainer: str, missing: str) -> Json:
    wr, chance, mass, empty = (scores.get(f"{key}_{explainer}") for key in ("wr", "chance", "mass", "left_out"))
    if wr is None or math.isnan(wr):
        return {
            "explainer": explainer,
            "text": missing if wr is None else "–",
            "about": "All maps are 0." * bool(empty),
        }
    about = f"{mass:.0f}% of all the map is on the shortcut" + f"; {empty:.0f} maps are 0" * bool(empty)
    return {"explainer": explainer, "text": f"{wr:.0f}", "wr": wr, "chance": chance, "about": about}


def _details(bench: Workbench, row: Row) -> list[str]:
    if row.kind == "start":
        return ["before any feedback", *bench.results.caveats(row)]
    if row.kind == "control":
        numbers = [str(run.number) for run in reversed(bench.results.runs) if run.schedule == row.schedule]
        parts = [f"to compare with run{'s' * (len(numbers) > 1)} {', '.join(numbers)}"]
    else:
        names = [name for record in row.records[-1:] for name in record if name.startswith("strength")]
        values = [{f"{record[name]:.2g}" for record in row.records} for name in names]
        strengths = ", ".join(min(each) if len(each) == 1 else "automatic" for each in values)
        parts = [row.feedback + " (since changed)" * (row.taught != bench.taught)]
        parts += [f"strength λ: {strengths}" if strengths else row.settings]
        parts += ["patches as painted" * (not row.vary and bool({"Transplant", "Refit"} & set(row.terms)))]
    parts += [f"{row.steps} steps" * bool(row.planned), f"preset {row.preset}" * (row.preset != bench.usual.preset)]
    parts += ["from scratch" * (row.start == "scratch"), row.status * (row.kind == "run" and row.status != "finished")]
    return parts + bench.results.caveats(row)
