"""The workbench as the browser needs it: a JSON value for each panel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from xilkit import metrics
from xilkit._engine.classifier import Classifier
from xilkit._util.randomness import seeded
from xilkit._util.words import counted
from xilkit.documents import Batch, Documents, as_images
from xilkit.explain import gradcam, top_sentences
from xilkit.explain.trace import CUT_OFF
from xilkit.lab.menu import LABELS_ONLY, SELECTORS
from xilkit.lab.plan import PRESETS, STARTS
from xilkit.lab.rows import PREDICTIONS, Row, feedback_fingerprint
from xilkit.lab.what_if import what_if as ask_what_if
from xilkit.lab.workbench import Workbench
from xilkit.obtain import Correction
from xilkit.obtain.regions import REACH
from xilkit.plots.pictures import data_url, is_speckled, overlay, peak
from xilkit.task import UNLABELLED
from xilkit.widgets import table

Json = dict[str, Any]


def setup(bench: Workbench) -> Json:
    task, menu = bench.task, bench.menu
    named = []
    for name, each in menu.named.items():
        text = each.title.capitalize() if each.title and not each.needs_masks else f"{name}: {each.title}".rstrip(": ")
        named.append({"name": name, "text": text, "advice": each.about, "mask": each.mask})
    advice = "Trains on the labels that you corrected, and leaves out your masks."
    named.append({"name": LABELS_ONLY, "text": f"{LABELS_ONLY}: no masks", "advice": advice, "mask": ""})
    return table.headings(bench) | {
        "kind": task.kind.name,
        "noun": task.noun.capitalize(),
        "teacher": task.teacher,
        "has_teacher": any(known is not None for known in (task.train.shortcut, task.train.object, task.train.true_y)),
        "reach": REACH,
        "backgrounds": task.kind.backgrounds,
        "height": task.shape[1],
        "width": task.shape[2],
        "classes": list(task.classes),
        "selectors": ["manual", *SELECTORS, "painted"],
        "explainers": list(menu.explainers),
        "named": named,
        "penalties": [{"name": name, "mask": penalty.mask} for name, penalty in menu.penalties.items()],
        "starts": STARTS,
        "presets": PRESETS,
        "preset": bench.preset,
    }


def prompt(bench: Workbench) -> str:
    """What is wrong, and what to do next."""
    noun, answers = bench.task.noun, bench.now.answers
    advice = "In the large picture, click what it should ignore."
    if bench.task.kind.is_text:
        advice = "In the text, click a sentence that it should ignore."
    elif bench.task.kind.backgrounds:
        advice = "In the large picture, click the object, so that all around it is ignored."
    if bench.guessing.latest and bench.guessing.open:
        agreement = f"{100 * bench.guessing.latest.agreement:.0f}% (IoU) with unseen masks of yours"
        if bench.guessing.is_poor:
            return f"The guesses are poor: they agree {agreement}. Paint more, or train on your own masks alone."
        return f"The guesses agree {agreement}. Here are the least sure: correct or accept."
    if bench.preparing:
        return f"The starting model is still in training. {advice}"
    if bench.expected.changes and not (bench.results.runs and bench.results.runs[0].terms == bench.expected.terms):
        return "Could you still tell the class of the changed pictures under Revise? If so, press Train."
    if not bench.feedback and not bench.results.runs:
        if answers is None or answers.before >= 90:
            return f"Is this model right for the right reasons? {advice}"
        which = "pasted" if bench.task.kind.pasted_first and bench.task.val.shortcut is not None else "new"
        if bench.task.kind.backgrounds:
            return f"On another background, this model gets {100 - answers.before:.0f}% wrong. {advice}"
        return f"This model gets {100 - answers.before:.0f}% of {which} {noun}s wrong, like those in red. {advice}"
    runs = bench.results.runs
    if runs and (bench.expected.changes or runs[0].taught == feedback_fingerprint(bench.feedback)):
        return f"Read the result under Compare. Then try another strategy, or mark more {noun}s."
    if "Swap" in bench.expected.terms:
        if len(bench.feedback) > len(bench.task.train) / 2:
            return f"Most {noun}s have a mask now. Press Train."
        return f"Mark about ten {noun}s, of all classes. Then press Guess the rest, since Swap needs a mask on each."
    if answers and answers.is_preview and answers.accuracy < answers.before + 3:
        return f"The preview is no better. Mark something else or more {noun}s, or press Undo."
    if answers and answers.is_preview:
        return "The preview is better. Press Train to teach the whole network, and to see its scores."
    return f"Mark a few {noun}s, of more than one class if you can. Then press Train."


def budget(bench: Workbench, most: int | None) -> str:
    if most is None:
        return ""
    used = len({*bench.feedback.masked("wrong"), *bench.feedback.masked("right")})
    return f" ({used} of {most} masks{': too many' if used > most else ''})"


def _label(bench: Workbench, index: int) -> int | None:
    corrected = bench.feedback.get(index, Correction()).label
    label = int(bench.task.train.y[index]) if corrected is None else corrected
    return None if label == UNLABELLED else label


def _class_name(bench: Workbench, number: int | None) -> str:
    return "?" if number is None or number >= len(bench.task.classes) else bench.task.classes[number]


def _thumbnails(x: Batch) -> list[str]:
    if isinstance(x, Documents):
        return [" ".join(x.text(row)[:2])[:60] for row in range(len(x))]
    return [data_url(overlay(image), table.THUMBNAIL) for image in x]


def thumbnails(bench: Workbench) -> Json:
    return dict(zip(map(str, bench.strip.indices), _thumbnails(bench.strip.x), strict=True))


def predictions(bench: Workbench) -> Json:
    predicted = [_class_name(bench, number) for number in metrics.predict(bench.model, bench.strip.x).tolist()]
    return dict(zip(map(str, bench.strip.indices), predicted, strict=True))


def _mark(correction: Correction) -> str:
    if correction.wrong is not None or correction.right is not None:
        return "guessed" if correction.guessed else "simulated" if correction.simulated else "painted"
    return "" if correction.label is None else "relabelled"


def strip(bench: Workbench) -> Json:
    images = [
        {"index": index, "label": _class_name(bench, _label(bench, index)), "mark": _mark(bench.guessing.shown(index))}
        for index in bench.strip.indices
    ]
    return {"selector": bench.strip.selector, "page": bench.strip.page, "images": images, "rounds": _rounds(bench)}


def _rounds(bench: Workbench) -> list[str]:
    """Each round's best run, the newest round first."""
    checked = [row for row in bench.results.runs if PREDICTIONS in bench.scoring.current(row)]
    accuracy = {row: bench.scoring.scores(row)["test_accuracy"] for row in checked}
    lines = {}
    for row in sorted(checked, key=lambda row: (-row.round, accuracy[row])):
        lines[row.round] = f"Round {row.round}: {row.feedback}; best {accuracy[row]:.1f}% ({row.name})"
    number = bench.results.round_of(bench.feedback)
    return list(({number: f"Round {number}: {bench.feedback.describe()}"} | lines).values())


def _whose(bench: Workbench) -> str:
    if bench.training:
        return "The model in training"
    return {"start": "The starting model", "control": "The control"}.get(bench.viewed.kind, table.called(bench.viewed))


def picture(bench: Workbench) -> Json:
    """The image, and its map. If the explainer fails, the image can still be painted."""
    index = bench.strip.index
    x = bench.task.train.x[[index]]
    try:
        map = bench.map()
        scale = peak(map)
    except Exception as error:
        map, scale, bench.notice = None, "no map", f"{bench.explainer} failed: {error}"
    key = [["", "Strong colour: it mattered."], ["positive", "above 0"], ["negative", "below 0"]]
    if scale == "blank map":
        is_cut_off = not Classifier(bench.model, x).found.reaches_pixels
        key = [["", CUT_OFF if is_cut_off else "A blank map: this explainer gives every part 0."]]
    elif map is not None and not isinstance(x, Documents) and is_speckled(map):
        key = [key[0], ["either", "of either sign"]]
    return {
        "layer": "" if map is None else _layer(bench, x),
        "index": index,
        "file": bench.task.train.names[index] if bench.task.train.names else "",
        **(_document(x, map) if isinstance(x, Documents) else _image(x[0], map)),
        "scale": scale,
        "key": key,
        "explainer": bench.explainer,
        "caption": f"{_whose(bench)} says {_class_name(bench, int(metrics.predict(bench.model, x)))}. Why?",
    }


def _layer(bench: Workbench, x: Batch) -> str:
    """The one that GradCAM reads."""
    explainer = bench.menu.explainers[bench.explainer]
    if explainer.function is not gradcam.function:
        return ""
    layer = explainer.options.get("layer") or Classifier(bench.model, x).found.cam.layer
    return f"Layer: {layer}" if layer and isinstance(layer, str) else ""


def what_if(bench: Workbench) -> Json:
    index = bench.strip.index
    found = ask_what_if(bench.model, bench.task, index, bench.feedback.get(index, Correction()).wrong)
    if found is None:
        return {"text": "Mark something, and see here whether the answer depends on it."}
    moved = found.after != found.before
    return {
        "text": f"{found.change}, it {'says' if moved else 'still says'} {_class_name(bench, found.after)}.",
        "moved": moved,
        "url": None if isinstance(found.x, Documents) else _thumbnails(as_images(found.x))[0],
    }


def change(bench: Workbench) -> Json:
    """The image on show, and then four ways in which "Never decide by…" would change it."""
    if not bench.expected.changes:
        return {"urls": []}
    x = changed = as_images(bench.task.train.x[[bench.strip.index] * 4])
    try:
        with seeded(bench.seed, "change"):
            for each in bench.expected.changes:
                each.check(as_images(bench.strip.x))
                changed = each.changed(changed)
    except Exception as error:
        bench.notice = str(error)
        return {"urls": []}
    return {"urls": _thumbnails(torch.cat([x[:1], changed]))}


def now(bench: Workbench) -> Json:
    answers = bench.now.answers
    if answers is None:
        return {"title": "", "figure": "…", "was": "", "about": "", "meaning": "", "is_preview": False, "examples": []}
    examples = [
        {"shown": shown, "label": _class_name(bench, y), "says": _class_name(bench, says), "wrong": y != says}
        for shown, y, says in zip(_thumbnails(answers.x), answers.y.tolist(), answers.predicted.tolist(), strict=True)
    ]
    was = "" if answers.title == bench.results.first.name else f"at first {answers.before:.1f}%"
    meaning = f"Below are {counted(len(examples), bench.task.noun)} of them, with the model's answers. "
    if answers.is_preview:
        meaning += "The preview is Refit, which changes only the last layers. This is xilkit's own method."
    return {
        "title": answers.title,
        "figure": f"{answers.accuracy:.1f}%",
        "was": was,
        "about": f"right, of {answers.about}",
        "meaning": meaning + bench.now.no_preview,
        "is_preview": answers.is_preview,
        "examples": examples,
    }


def _image(image: Tensor, map: Tensor | None) -> Json:
    return {"plain": data_url(overlay(image)), "url": data_url(overlay(image, map))}


def _document(x: Documents, map: Tensor | None) -> Json:
    """`values` run from -1 to 1. Where all are equal, none is shown."""
    values = torch.zeros(x.shape) if map is None else map[None].nan_to_num()
    top = sorted(top_sentences(values, x).flatten().nonzero()[:, 0].tolist(), key=lambda place: -values[0, 0, 0, place])
    values = values[x.present]
    if len(values) > 1 and values.min() >= 0:
        values = values - values.min()
    scaled = values / max([1e-30, *values.abs().tolist()])
    return {"sentences": x.text(), "values": scaled.round(decimals=2).tolist(), "top": top if values.any() else []}


def marks(bench: Workbench) -> Json:
    """`mask` has a digit for each pixel: 1 for "ignore this", 2 for "look here", 3 for a guess, or else 0."""
    correction = bench.guessing.shown(bench.strip.index)
    digits = np.full(bench.task.shape[1:], ord("0"), dtype=np.uint8)
    for digit, mask in (("3" if correction.guessed else "1", correction.wrong), ("2", correction.right)):
        if mask is not None:
            digits[mask[0].numpy()] = ord(digit)
    return {
        "index": bench.strip.index,
        "mask": digits.tobytes().decode(),
        "label": _label(bench, bench.strip.index),
        "certainty": correction.certainty,
        "simulated": correction.simulated,
        "guessed": correction.guessed,
        "open": len(bench.guessing.open),
        "accepted": any(each.guessed for each in bench.feedback.values()),
        "can_undo": bool(bench.painting.history),
    }


def progress(bench: Workbench) -> Json:
    """The curves of the run in training or on show, and of its control."""
    scoring, training = bench.scoring, bench.training
    if training:
        run, total = training.trainer.run, training.trainer.total
        name, steps, records = run.strategy, run.steps, run.records
        row = None if bench.preparing else scoring.expected
        status = f"{'Starting model' if bench.preparing else 'Training'}: step {steps} of {total}"
    else:
        row = bench.viewed
        name, steps, total, records = row.strategy, row.steps, row.planned, row.records
        status = "Ready" if row.kind == "start" else f"{row.status.capitalize()} after {steps} steps"
        if row.kind != "start" and row.data != bench.results.data:
            status += ", on earlier data"
        if bench.job and bench.job.needed:
            status = f"{bench.job.label}…"
    control = _control_records(bench, row) if row and row.kind == "run" else []
    return {
        "training": bool(training),
        "previewing": bool(bench.now.job),
        "guessing": bool(bench.guessing.job),
        "busy": bench.busy,
        "status": status,
        "name": "no masks" if name == "none" else name,
        "steps": steps,
        "total": total,
        "records": _from_the_start(bench, row, total, records),
        "control": _from_the_start(bench, row, total, control),
    }


def _control_records(bench: Workbench, row: Row) -> list[dict[str, float]]:
    scoring = bench.scoring
    for control in (bench.results.control_of(row), scoring.spare):
        if control and control.schedule == row.schedule:
            return control.records
    if scoring.in_training and scoring.in_training[0].schedule == row.schedule:
        return scoring.in_training[1].run.records
    return []


def _from_the_start(bench: Workbench, row: Row | None, total: int, records: list[Any]) -> list[Any]:
    """Records begin after some steps. Where Now has the starting model's accuracy on the same images, add that."""
    answers, same_images = bench.now.answers, bench.now.is_of_the_curve
    if records and total and answers and same_images and row and row.start == "model" and bench.results.can_repeat(row):
        return [{"step": 0, "val_accuracy": answers.before}, *records]
    return list(records)
