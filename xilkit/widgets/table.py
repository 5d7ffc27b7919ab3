"""The Compare panel as the browser needs it. Numbers are rounded here, so that the Lab and a cell agree."""

import math
from typing import Any

import torch

from xilkit.lab.as_python import as_python
from xilkit.lab.rows import Row, feedback_fingerprint
from xilkit.lab.workbench import Workbench
from xilkit.metrics.columns import OF_MAPS, describe
from xilkit.metrics.scores import PICTURES, Scores
from xilkit.plots.pictures import data_url, overlay, peak

Json = dict[str, Any]
THUMBNAIL = 96
BEHAVIOUR = ("flip_rate", "recall_pasted", "other_background")
WR = {"wr": "wrong-reason score wr: lower is better", "chance": "(tick: chance)", "mass": "mass", "left_out": "blank"}


def _columns(bench: Workbench) -> tuple[list[str], list[str]]:
    """Those in view at first, the large one leading; and those under More."""
    task = bench.task
    if task.kind.backgrounds:
        return ["other_background", "own_background", "test_accuracy"], ["worst_class_accuracy"]
    redrawn = task.redraw(task.test[:1]) is not None
    first, more = (
        ["test_accuracy", "flip_rate" if redrawn else "recall_pasted"],
        [] if redrawn else ["recall_lost", "recall_covered"],
    )
    if task.kind.pasted_first:
        first.reverse()
    if task.kind.is_text:
        names = [explainer.name for explainer in bench.menu.scored]
        known = {"shortcut": task.test.shortcut, "precision": bench.scoring.sample.object}
        first += [f"{score}_{name}" for score, masks in known.items() if masks is not None for name in names]
        return first, more + [f"comprehensiveness_{name}" for name in names]
    if len(task.shortcuts) > 1:
        first += [f"reliance: {name}" for name in task.shortcuts]
    worst = "worst_group_accuracy" if redrawn else "worst_class_accuracy"
    return first, more + (["auc_np", "recall"] if task.subsets(task.test) else [worst])


def _has_wr(bench: Workbench) -> bool:
    return bench.task.test.shortcut is not None and not bench.task.kind.is_text


def headings(bench: Workbench) -> Json:
    first, more = _columns(bench)
    columns = []
    for key in first + more:
        text, meaning = describe(key)
        if key == "test_accuracy":
            meaning += f" There are {len(bench.scoring.test):,} here."
        elif key in BEHAVIOUR:
            meaning += " The figure before the arrow is the starting model's."
        columns.append({"key": key, "text": text, "meaning": meaning, "more": key in more, "large": key == first[0]})
    return {
        "columns": columns,
        "wr": [{"key": key, "text": WR[key], "meaning": OF_MAPS[f"{key}_"]} for key in WR if _has_wr(bench)],
        "scored": [explainer.name for explainer in bench.menu.scored],
        "can_paste": "recall_pasted" in first and not bench.scoring.pastes_own,
    }


def table(bench: Workbench) -> Json:
    """The starting model, then the runs from the newest back, then their controls."""
    results, runs = bench.results, bench.results.runs
    controls = [control for control in map(results.control_of, runs) if control]
    rows = dict.fromkeys([results.first, *runs, *controls, *results.rows])
    in_view = [results.first, *runs, *controls[:1], results.control_of(bench.viewed), bench.viewed]
    said = bench.scoring.verdict(runs[0]) if runs else None
    painted = feedback_fingerprint(bench.feedback)
    return {
        "rows": [_row(bench, row, painted) | {"more": row not in in_view} for row in rows],
        "viewed": bench.viewed.id,
        "sentence": f"{called(runs[0])}. {said}" if said else "",
        "kind": said.kind if said else "",
    }


def called(run: Row) -> str:
    return f"Run {run.name.partition('. ')[0]}"


def _row(bench: Workbench, row: Row, painted: str) -> Json:
    scores, start = bench.scoring.scores(row), bench.scoring.scores(bench.results.first)
    waiting = "…" if bench.job and bench.job.needed and not scores.get("collapsed") else "–"
    cells = {}
    for key in [key for keys in _columns(bench) for key in keys]:
        with_before = key in BEHAVIOUR and row.kind != "start" and key in scores and key in start
        cells[key] = {"text": _text(key, scores, waiting), "before": _text(key, start, "") if with_before else ""}
    return {
        "id": row.id,
        "kind": row.kind,
        "name": row.name.rstrip("′") if row.kind == "control" else row.name,
        "details": _details(bench, row, painted),
        "removable": row.kind != "control" and row is not bench.results.first,
        "python": as_python(row, bench.menu, bench.autosave.asked_for.name, bench.seed) if row.kind == "run" else "",
        "cells": cells,
        "bars": [_bar(scores, explainer.name) for explainer in bench.menu.scored],
        "maps": {} if bench.task.kind.is_text else _maps(bench, row),
    }


def _text(key: str, scores: Scores, missing: str) -> str:
    if key not in scores:
        return missing
    return (
        f"{scores[key]:.1f}"
        if key.startswith(("recall_lost", "reliance", "comprehensiveness"))
        else f"{scores[key]:.1f}%"
    )


def _bar(scores: Scores, explainer: str) -> Json:
    values = {key: scores[f"{key}_{explainer}"] for key in WR if f"{key}_{explainer}" in scores}
    texts = {key: "–" if math.isnan(value) else f"{value:.0f}" for key, value in values.items()}
    return {"explainer": explainer, "values": {key: values[key] for key in values if texts[key] != "–"}, "texts": texts}


def _maps(bench: Workbench, row: Row) -> Json:
    x = bench.scoring.sample.x[:PICTURES]
    current = {name: figures.maps for name, figures in bench.scoring.current(row).items()}
    return {
        name: [
            {"url": data_url(overlay(image, map), THUMBNAIL), "scale": peak(map)}
            for image, map in zip(x, torch.from_numpy(maps), strict=False)
        ]
        for name, maps in current.items()
        if maps is not None
    }


def _details(bench: Workbench, row: Row, painted: str) -> str:
    if row.kind == "start":
        return " · ".join(["before any feedback", *bench.scoring.caveats(row)])
    if row.kind == "control":
        numbers = [run.name.split(".")[0] for run in reversed(bench.results.runs) if run.schedule == row.schedule]
        parts = [f"the control of run{'s' if len(numbers) > 1 else ''} {', '.join(numbers)}"]
    else:
        earlier = "" if row.taught == painted else f" of round {row.round}"
        parts = [row.feedback + earlier, "varied" if row.vary else "", row.settings]
    parts.append(f"{row.steps} steps" if row.planned else "no steps")
    if row.preset != bench.preset:
        parts.append(f"{row.preset} preset")
    if row.start == "scratch":
        parts.append("from scratch")
    if row.kind == "run" and row.status != "finished":
        parts.append(row.status)
    if bench.scoring.scores(row).get("collapsed"):
        parts.append("collapsed")
    parts += bench.scoring.caveats(row)
    return " · ".join(part for part in parts if part)
