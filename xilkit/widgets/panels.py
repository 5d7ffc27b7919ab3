"""The workbench as the browser needs it: a JSON value for each panel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from xilkit import metrics
from xilkit.documents import Documents
from xilkit.explain import top_sentences
from xilkit.lab.menu import ADVICE, LABELS_ONLY, SELECTORS
from xilkit.lab.results import STARTS
from xilkit.lab.rows import Row
from xilkit.lab.workbench import Workbench
from xilkit.metrics.columns import describe
from xilkit.metrics.scores import PICTURES
from xilkit.obtain import Correction
from xilkit.obtain.regions import REACH
from xilkit.plots.pictures import PALETTE, data_url, overlay, peak
from xilkit.task import UNLABELLED

Json = dict[str, Any]
THUMBNAIL = 96


def setup(bench: Workbench) -> Json:
    train = bench.task.train
    return {
        "kind": bench.task.kind,
        "teacher": bench.task.teacher,
        "reach": REACH,
        "columns": [dict(zip(("key", "text", "title"), (key, *describe(key)), strict=True)) for key in _columns(bench)],
        "has_shortcut": bench.task.test.shortcut is not None,
        "tested": len(bench.results.test),
        "height": bench.task.shape[1],
        "width": bench.task.shape[2],
        "classes": list(bench.task.classes),
        "selectors": ["manual", *SELECTORS, "painted"],
        "explainers": list(bench.menu.explainers),
        "scored": [explainer.name for explainer in bench.menu.scored],
        "named": [*bench.menu.named, LABELS_ONLY],
        "pairs": list(bench.menu.pairs),
        "advice": ADVICE,
        "starts": STARTS,
        "steps": bench.menu.steps,
        "palette": list(PALETTE),
        "has_teacher": any(known is not None for known in (train.shortcut, train.object, train.true_y)),
    }


def _columns(bench: Workbench) -> list[str]:
    task = bench.task
    if task.defaults.is_text:
        known = {"shortcut": task.test.shortcut, "precision": bench.results.sample.object, "comprehensiveness": True}
        of_maps = [f"{score}_{each.name}" for score in known if known[score] is not None for each in bench.menu.scored]
        return ["test_accuracy", "recall_lost" if task.test.shortcut is None else "flip_rate", *of_maps]
    if task.subsets(task.test):
        return ["test_accuracy", "auc_np", "recall", "recall_lost"]
    return [
        "test_accuracy",
        "worst_group_accuracy",
        "recall_lost" if task.redraw(task.test[:1]) is None else "flip_rate",
    ]


def _label(bench: Workbench, index: int) -> int | None:
    corrected = bench.feedback.get(index, Correction()).label
    label = int(bench.task.train.y[index]) if corrected is None else corrected
    return None if label == UNLABELLED else label


def _class_name(bench: Workbench, number: int | None) -> str:
    return "?" if number is None or number >= len(bench.task.classes) else bench.task.classes[number]


def thumbnails(bench: Workbench) -> Json:
    if isinstance(bench.images, Documents):
        return {str(index): " ".join(bench.images.text(row)[:2])[:60] for row, index in enumerate(bench.strip)}
    return {str(i): data_url(overlay(image), THUMBNAIL) for i, image in zip(bench.strip, bench.images, strict=True)}


def predictions(bench: Workbench) -> Json:
    predicted = metrics.predict(bench.model, bench.images).tolist()
    return {str(index): _class_name(bench, number) for index, number in zip(bench.strip, predicted, strict=True)}


def strip(bench: Workbench) -> Json:
    images = [
        {
            "index": index,
            "label": _class_name(bench, _label(bench, index)),
            "mark": ""
            if index not in bench.feedback
            else "simulated"
            if bench.feedback[index].simulated
            else "painted",
        }
        for index in bench.strip
    ]
    runs = {row.round: row for row in bench.results.rows if row.kind == "run"}
    return {
        "selector": bench.selector,
        "page": bench.page,
        "images": images,
        "feedback": bench.feedback.describe(),
        "round": bench.results.round_of(bench.feedback),
        "rounds": [
            {"round": number, "feedback": row.feedback, "accuracy": row.scores.get("test_accuracy")}
            for number, row in runs.items()
        ],
    }


def picture(bench: Workbench) -> Json:
    """The image under its map. If the explainer fails, the image can still be painted."""
    x = bench.task.train.x[[bench.index]]
    try:
        map = bench.map()
        scale = peak(map)
    except Exception as error:
        map, scale, bench.notice = None, "no map", f"{bench.explainer} failed: {error}"
    return {
        "index": bench.index,
        "file": bench.task.train.names[bench.index] if bench.task.train.names else "",
        **(_document(x, map) if isinstance(x, Documents) else _image(x[0], map)),
        "scale": scale,
        "explainer": bench.explainer,
        "viewed": "training" if bench.training else bench.viewed.id,
        "prediction": _class_name(bench, int(metrics.predict(bench.model, x))),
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
    """`mask` has a digit for each pixel: 1 for "ignore this", 2 for "look here", 0 for neither."""
    correction = bench.feedback.get(bench.index, Correction())
    digits = np.full(bench.task.shape[1:], ord("0"), dtype=np.uint8)
    for digit, mask in (("1", correction.wrong), ("2", correction.right)):
        if mask is not None:
            digits[mask[0].numpy()] = ord(digit)
    return {
        "index": bench.index,
        "mask": digits.tobytes().decode(),
        "label": _label(bench, bench.index),
        "certainty": correction.certainty,
        "simulated": correction.simulated,
        "can_undo": bool(bench.painting.history),
    }


def progress(bench: Workbench) -> Json:
    """The curves of the run in training or on show, and of its control."""
    results, training = bench.results, bench.training
    if training:
        run, total = training.trainer.run, training.trainer.total
        name, steps, records = run.strategy, run.steps, run.records
        control = results.control_of(Row("run", "", results.origins[training.start], steps=total, planned=total))
        status = f"{'Starting model' if bench.preparing else 'Training'}: step {steps} of {total}"
    else:
        row = bench.viewed
        name, steps, total, records = row.strategy, row.steps, row.planned, row.records
        control = results.control_of(row) if row.kind == "run" else None
        done = f"{row.status.capitalize()} after {steps} steps" if total else "Ready"
        status = f"{bench.job[0]}…" if bench.job else done
    live = results.control_in_training
    return {
        "training": bool(bench.training),
        "busy": bench.busy,
        "status": status,
        "name": "no masks" if name == "none" else name,
        "steps": steps,
        "total": total,
        "records": list(records),
        "control": list(control.records if control else live.run.records if live and not training else []),
    }


def table(bench: Workbench) -> Json:
    """The starting model, then each control above its runs, the latest first."""
    results, x = bench.results, bench.results.sample.x[:PICTURES]
    rows = [results.first]
    runs = [row for row in reversed(results.rows) if row.kind == "run"]
    for schedule in dict.fromkeys(run.schedule for run in runs):
        alike = [run for run in runs if run.schedule == schedule]
        rows += [*filter(None, [results.control_of(alike[0])]), *alike]
    rows += [row for row in results.rows if row not in rows]
    return {
        "rows": [
            {
                "id": row.id,
                "kind": row.kind,
                "name": row.name.rstrip("′") if row.kind == "control" else row.name,
                "details": _details(row),
                "removable": row.kind != "control" and row is not results.first,
                "scores": results.scores(row),
                "maps": {
                    name: [
                        {"url": data_url(overlay(image, map), THUMBNAIL), "scale": peak(map)}
                        for image, map in zip(x, torch.from_numpy(maps), strict=False)
                    ]
                    for name, maps in row.maps.items()
                    if not bench.task.defaults.is_text
                },
            }
            for row in rows
        ]
    }


def _details(row: Row) -> str:
    if row.kind == "start":
        return "before any feedback"
    parts = [f"round {row.round}", row.feedback, row.settings] if row.kind == "run" else ["the control"]
    parts.append(f"{row.steps} steps")
    if row.start == "scratch":
        parts.append("from scratch")
    if row.kind == "run" and row.status != "finished":
        parts.append(row.status)
    return " · ".join(part.replace(" ", "\N{NO-BREAK SPACE}", 1) for part in parts if part)
