"""The workbench as the browser needs it: a JSON value for each panel."""

import math
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor

from xilkit import metrics
from xilkit._util.randomness import seeded
from xilkit.documents import Batch, Documents, as_images
from xilkit.explain import Explainer, gradcam, top_sentences
from xilkit.explain.trace import CUT_OFF
from xilkit.kinds import kind_of
from xilkit.lab.menu import LABELS_ONLY, SELECTORS
from xilkit.lab.plan import PRESETS, STARTS
from xilkit.lab.workbench import Maps, Workbench
from xilkit.obtain import Correction
from xilkit.obtain.regions import REACH
from xilkit.obtain.spreading import TRUSTED, Spread
from xilkit.plots.pictures import data_url, is_speckled, overlay, peak, with_mask
from xilkit.rows import Rows
from xilkit.task import UNLABELLED
from xilkit.widgets import table

Json = dict[str, Any]
THUMBNAIL = 96


def setup(bench: Workbench) -> Json:
    task, menu = bench.task, bench.menu
    groups: dict[str, list[Any]] = {"The papers' six methods": [], "Other methods": []}
    for name, each in menu.named.items():
        on = (
            ""
            if each.explanation == "none"
            else f"trains on {each.explanation}"
            if each.has_penalty
            else "no explainer"
        )
        text = f"{name}: {on or each.title}".rstrip(": ") if each.needs_masks else each.title.capitalize() or name
        groups[list(groups)[not each.is_published]].append([name, text])
    groups["Other methods"].append([LABELS_ONLY, f"{LABELS_ONLY}: no masks"])
    return table.headings(bench) | {
        "kind": task.kind.name,
        "has_pixels": task.kind.has_pixels,
        "column_names": list(task.columns),
        "noun": task.noun,
        "teacher": task.teacher,
        "has_teacher": any(known is not None for known in (task.train.shortcut, task.train.object, task.train.true_y)),
        "reach": REACH,
        "backgrounds": task.kind.backgrounds,
        "height": task.shape[1],
        "width": task.shape[2],
        "classes": list(task.classes),
        "selectors": ["manual", *SELECTORS, "painted"],
        "explainers": list(menu.explainers),
        "about_explainers": {name: (each.__doc__ or "").partition("\n")[0] for name, each in menu.explainers.items()},
        "strategies": groups,
        "pairs": [name for name in menu.pairs if not menu.explainers[name.rpartition(" × ")[0]].no_gradient],
        "starts": STARTS,
        "presets": PRESETS,
    }


def _label(bench: Workbench, index: int) -> int | None:
    corrected = bench.feedback.get(index, Correction()).label
    label = int(bench.task.train.y[index]) if corrected is None else corrected
    return None if label == UNLABELLED else label


def _answer(bench: Workbench, predicted: int, label: int | None) -> Json:
    says, is_wrong = f"says {bench.task.classes[predicted]}", label not in (None, predicted)
    return {"text": f"{says}, is {bench.task.classes[label or 0]}" if is_wrong else says, "wrong": is_wrong}


def _thumbnails(x: Batch) -> list[str]:
    if not kind_of(x).has_pixels:
        return [line[:60] for line in kind_of(x).in_words(x)]
    return [data_url(overlay(image), THUMBNAIL) for image in as_images(x)]


def thumbnails(bench: Workbench) -> Json:
    return dict(zip(map(str, bench.strip.indices), _thumbnails(bench.strip.x), strict=True))


def strip(bench: Workbench) -> Json:
    def tile(index: int) -> Json:
        shown, label = bench.painting.shown(index), _label(bench, index)
        mark = "" if shown.label is None else "relabelled"
        if shown.wrong is not None or shown.right is not None:
            mark = "guessed" if shown.guessed else "simulated" if shown.simulated else "painted"
        return {"index": index, "label": "?" if label is None else bench.task.classes[label], "mark": mark}

    return {"selector": bench.strip.selector, "page": bench.strip.page, "images": list(map(tile, bench.strip.indices))}


def picture(bench: Workbench) -> Json:
    index, names = bench.strip.index, bench.task.train.names
    x = bench.task.train.x[[index]]
    shown = {"url": data_url(overlay(x[0]))} if isinstance(x, Tensor) else {"parts": x.text()}
    return {"index": index, "file": names[index] if names else "", **shown}


def maps(bench: Workbench) -> Json:
    """A row of maps for the starting model, and one for the chosen run."""
    x, label, rows = bench.task.train.x[[bench.strip.index]], _label(bench, bench.strip.index), []
    chosen = "The model in training" if bench.training else table.called(bench.viewed)
    for name, found in (("The starting model", bench.maps(True)), (chosen, bench.maps(False))):
        explainers = map(bench.menu.explainers.get, bench.explainers)
        cells = found and [_map(bench, x, *pair) for pair in zip(explainers, found.maps, strict=True)]
        rows.append(found and {"name": name, "answer": _answer(bench, found.predicted, label), "cells": cells})
    return {"explainers": list(bench.explainers), "rows": rows, "index": bench.strip.index}


def _map(bench: Workbench, x: Batch, explainer: Explainer | None, map: Tensor | str) -> Json:
    if explainer is None or isinstance(map, str):
        return {"note": map}
    if isinstance(x, Documents):
        return _sentences(x, map)
    if isinstance(x, Rows):
        bars = (map.nan_to_num() / map.nan_to_num().abs().max().clamp(min=1e-30)).flatten()
        return {"bars": bars.round(decimals=2).tolist(), "unsigned": explainer.sign != 1}
    start, about = bench.previews.start, f"{explainer.name}, {peak(map)}"
    layer = explainer.options.get("layer") or start.found.cam.layer
    if explainer.function is gradcam.function and layer and isinstance(layer, str):
        about += f", from the layer {layer}"
    empty = "" if map.any() else "This map is 0 everywhere." if start.found.reaches_pixels else CUT_OFF
    is_unsigned = not explainer.sign or is_speckled(map)
    return {
        "url": data_url(overlay(x[0], map, explainer.sign)),
        "about": about,
        "note": empty,
        "unsigned": is_unsigned,
        "counted": "" if is_unsigned else "orange" if explainer.sign == 1 else "blue",  # the colour that wr counts
    }


def _sentences(x: Documents, map: Tensor) -> Json:
    """`values` run from -1 to 1. Where all are equal, none is shown."""
    values = map[None].nan_to_num()
    top = sorted(top_sentences(values, x).flatten().nonzero()[:, 0].tolist(), key=lambda place: -values[0, 0, 0, place])
    values = values[x.present]
    if len(values) > 1 and values.min() >= 0:
        values = values - values.min()
    scaled = values / max([1e-30, *values.abs().tolist()])
    return {"values": scaled.round(decimals=2).tolist(), "top": top if values.any() else []}


def marks(bench: Workbench) -> Json:
    """`mask` has a digit for each pixel: 1 for "ignore this", 2 for "look here", 3 for a guess, or else 0."""
    shown = bench.on_show if bench.task.columns else bench.painting.shown(bench.strip.index)
    digits = np.full(bench.task.shape[1:], ord("0"), dtype=np.uint8)
    for digit, mask in (("1", shown.wrong), ("2", shown.right)):
        if mask is not None:
            digits[mask[0].numpy()] = ord("3" if shown.guessed else digit)
    is_scored = shown.wrong is not None and shown.wrong.any() and not bench.task.kind.is_text
    return {
        "index": bench.strip.index,
        "mask": digits.tobytes().decode(),
        "wr": [_wr(found, shown) if found and is_scored else [] for found in map(bench.maps, (True, False))],
        "label": _label(bench, bench.strip.index),
        "certainty": shown.certainty,
        "simulated": shown.simulated and not shown.guessed,
        "can_undo": bool(bench.painting.history),
    }


@lru_cache(maxsize=2)
def _wr(found: Maps, marked: Correction) -> list[str]:
    """Of each map alone, on this example's "ignore this" mask."""
    scores = (math.nan if isinstance(map, str) else metrics.wr(map.nan_to_num(), marked.wrong).wr for map in found.maps)
    return ["" if math.isnan(score) else f"wr {score:.0f}" for score in scores]


def what_if(bench: Workbench) -> Json:
    found = bench.stroke
    if found is None:
        hint = "Here we obtain your feedback: a mask on what to ignore. We then test if the starting model uses it."
        return {"text": hint}
    lost = f"Swapping it cuts accuracy by {found.reliance.points:z.0f} ± {found.reliance.margin:.0f} points."
    if not found.is_relied_on:
        return {"text": f"The test shows no clear sign that the starting model uses this. {lost}", "relies": False}
    url = _thumbnails(found.x)[0] if bench.task.kind.has_pixels else None
    text = f"The starting model uses this. {lost}" + " ← Example" * bool(url)
    return {"text": text, "relies": True, "url": url, "answer": _answer(bench, found.predicted, found.y)["text"]}


def now(bench: Workbench) -> Json:
    """The preview, if there is one, and else the chosen row."""
    answers, changes = bench.preview or bench.answers, " or ".join(each.what for each in bench.plan.changes)
    if answers is None:
        return {}
    title = f"Preview without {changes}" if changes else f"Preview with {bench.painted.describe()}"
    pairs = zip(
        answers.predicted.tolist(), answers.examples.y.tolist(), _thumbnails(answers.examples.x[:]), strict=True
    )
    heading = table.headings(bench)["columns"][0]["text"] if answers.is_misled else "right"
    is_start = not bench.preview and bench.viewed is bench.results.first
    return {
        "title": title if bench.preview else table.called(bench.viewed),
        "is_preview": bool(bench.preview),
        "figure": table.in_percent(answers.accuracy),
        "was": "" if is_start else f"at first {table.in_percent(answers.before)}",
        "about": f"{heading}, of {bench.scoring.about}",
        "examples": [_answer(bench, predicted, y) | {"shown": shown} for predicted, y, shown in pairs],
    }


def suspects(bench: Workbench) -> Json:
    found, whose = bench.suspects, table.called(bench.viewed)
    if found is None:
        return {"title": "Looking for what the model relies on…", "cards": [], "summary": ""}
    cards, new = [card.view(bench.task.classes) for card in found], bench.new_suspects
    for view, card in zip(cards, found, strict=True):
        view["said"] = "wrong" if bench.is_rejected(card) else "fine" * (card.name in bench.painting.fine)
        view["is_new"] = card in new
    cards.sort(key=lambda view: view["said"] == "fine")
    these = "these. Should it? Some may be good reasons. We test each by swapping it for another class's."
    return {
        "title": f"{whose} relies on {these if cards else 'nothing clear'}",
        "cards": cards,
        "summary": found.summary,
    }


def choices(bench: Workbench) -> Json:
    """What is chosen under Revise, and in words whatever differs from the usual."""
    plan, typed = bench.plan, asdict(replace(bench.choices, own=None))
    about = [part.about for part in plan.parts] or ["Trains on the labels that you corrected, and not on your masks."]
    words = {"strength": "strength λ = {}", "steps": "{} steps", "start": "from {}", "preset": "the preset {}"}
    words["vary"] = "patches pasted as painted"
    unusual = [text.format(typed[name]) for name, text in words.items() if typed[name] != getattr(bench.usual, name)]
    return typed | {
        "terms": plan.terms[:2],
        "about": " ".join(about),
        "unusual": ", ".join([*(f"plus {term}" for term in plan.terms[1:]), *unusual]),
        "needs_right": "right" in plan.masks or bench.ink == "right",
        "can_spread": plan.can_spread,
        "spread": plan.spreads,
        "ink": bench.ink,
        "tool": bench.tool,
    }


def samples(bench: Workbench) -> Json:
    """A few of the guessed masks, the least sure last; or the ways in which "Never decide by…" changes an image."""
    guesses, x = bench.guesses, bench.task.train.x
    if bench.training or bench.has_been_trained:  # the curve takes their place
        return {"text": "", "images": []}
    if isinstance(guesses, Spread):
        guessed = [index for index in guesses.least_sure(len(x)) if index in guesses and guesses[index].guessed]
        some = dict.fromkeys(guessed[len(guessed) * quarter // 4] for quarter in (3, 2, 1, 0) if guessed)
        kind = bench.plan.spread_masks[-1]
        urls = (
            data_url(with_mask(as_images(x[[i]])[0], guesses.masks(kind, [i])[0], "guess"), THUMBNAIL) for i in some
        )
        text = (
            f"{len(guessed):,} masks are guessed{', but poorly in a test' * (guesses.agreement < TRUSTED)}. Examples:"
        )
        return {"text": text, "images": list(zip(some, urls, strict=True))}
    if not bench.plan.changes:
        return {"text": "", "images": []}
    changed = as_images(x[[bench.strip.index] * 4])
    with seeded(bench.seed, "change"):
        for each in bench.plan.changes:
            changed = each.changed(changed)
    return {"text": "Could you still tell its class?", "images": [[None, url] for url in _thumbnails(changed)]}


def progress(bench: Workbench) -> Json:
    """The curves of the run in training or on show, and of its control."""
    training, row = bench.training, bench.viewed
    steps, total, records = row.steps, row.planned, row.records
    status = "" if row.kind == "start" else f"{row.status.capitalize()} after {steps} steps"
    status = f"{bench.jobs.doing}…" if bench.jobs.doing else status
    control = bench.results.control_of(row) if row.kind == "run" else None
    if training and not training.trainer:
        steps, records, control, status = 0, [], None, "Getting ready…"
    elif training and training.trainer:
        steps, total, records = training.trainer.run.steps, training.trainer.total, training.trainer.run.records
        status = f"{'Training' if training.plan else 'Starting model'}: step {steps} of {total}"
        row = bench.results.planned(training.plan) if training.plan else row
        control = bench.control(row, training.plan) if training.plan else None
    # Records begin after some steps, so the starting model's accuracy is put before them.
    first = bench.scores(bench.results.first).get("val_accuracy")
    begins_there = first is not None and total and row.start == "model" and bench.results.can_repeat(row)
    start = [{"step": 0, "val_accuracy": first}] if begins_there else []
    return {
        "training": bool(training),
        "previewing": bench.is_previewing,
        "busy": bool(bench.jobs.queue) and not bench.is_replaced,
        "status": status,
        "steps": steps,
        "total": total,
        "records": start + records if records else [],
        "control": start + control.records if control else [],
    }
