"""The values that users' stored files rest on, as a flat dict.

At a release, `python tests/promises/stored_values.py > tests/samples/values-COMMIT.json` records them.
"""

import hashlib
import json
import pickle
import pickletools
import tempfile
from pathlib import Path

import torch

import xilkit as xk
from xilkit.lab.menu import Menu

TEXTS = """text,label,rationales
"Dr. No was fine. I liked it... a lot! See www.example.org (p. 3) now.",good,I liked it
"Dull; ""very dull."" Who made it? Nobody knows",bad,Dull
"""


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def own_tasks(folder):
    rows = TEXTS.splitlines()
    numbered = [row.replace('"', f'"Number {number}. ', 1) for number in range(10) for row in rows[1:]]
    (folder / "texts.csv").write_text("\n".join([rows[0], *numbered]))
    for number in range(20):
        square = torch.arange(80 * 80).view(80, 80) % (number + 2) == 0
        xk.obtain.write_mask(square, folder / "pictures" / f"class {number % 2}" / f"{number}.png")
    digits = xk.datasets.decoy_mnist().train[:50]
    return {
        "texts": xk.datasets.from_texts(folder / "texts.csv"),
        "folder": xk.datasets.from_folder(folder / "pictures"),
        "arrays": xk.datasets.from_arrays(digits.x, digits.y, 1 - digits.x, digits.y, validation=0.2),
    }


def fingerprints(tasks):
    values = {}
    for name, task in tasks.items():
        values[f"fingerprint of {name}"] = task.fingerprint
        values[f"splits of {name}"] = digest([(split.names, split.y.tolist()) for split in (task.val, task.test)])
        menu = Menu(task, (), (), ())
        values |= {f"Lab menu of {name}: {label}": True for label in (*menu.named, *menu.pairs, *menu.explainers)}
    return values


def random_streams(task):
    first_weights = xk.models.lesson_cnn(task, seed=3).conv1.weight.flatten()[:5]
    return {
        "seeded weights": repr([round(weight, 4) for weight in first_weights.tolist()]),
        "seeded selection": repr(xk.select.random(None, task, 5, seed=3)),
        "seeded hidden labels": digest(task.hide_labels(100, wrong=10, seed=3).train.y.tolist()),
        "seeded test decoys": digest(task.test.suggests.tolist()),
        "seeded redrawn decoys": digest((task.redraw(task.test[:50]) * 255).round().tolist()),
    }


def mysteries():
    values = {}
    for number in range(14):
        mystery = xk.course.mystery(f"s{number}", "XIL" if number % 2 else "", assignment=None)
        values[f"mystery of s{number}"] = f"{mystery._kind} {mystery.task.fingerprint}"
    return values


def saved_models(digits, texts):
    """What `torch.save(model)` holds: the paths of classes, each layer's attributes, and the weights' names."""
    models = {name: getattr(xk.models, name)(digits) for name in ("lesson_cnn", "mlp", "fooled")}
    models["paper_cnn"] = xk.models.paper_cnn(digits, white=255)
    models |= {name: getattr(xk.models, name)(texts, embeddings=None) for name in ("doc_cnn", "at_cnn", "ra_cnn")}
    models |= {name: getattr(xk.models, name)(texts) for name in ("tfidf", "rationale_vote")}
    values = {}
    for name, model in models.items():
        paths = {argument for code, argument, _ in pickletools.genops(pickle.dumps(model, 2)) if code.name == "GLOBAL"}
        values[f"classes in a saved {name}"] = " ".join(sorted(path for path in paths if "xilkit" in path))
        values[f"weights of {name}"] = " ".join(model.state_dict())
        own = set(vars(model)) - set(vars(torch.nn.Module()))
        values[f"attributes of {name}"] = " ".join(sorted(own))
    return values


def describe():
    digits = xk.datasets.decoy_mnist()
    decoys = {"mnist": digits, "mnist 1": xk.datasets.decoy_mnist(1), "fashion": xk.datasets.decoy_fashion_mnist()}
    with tempfile.TemporaryDirectory() as folder:
        own = own_tasks(Path(folder))
        values = fingerprints(decoys | own) | random_streams(digits)
        return values | mysteries() | saved_models(digits, own["texts"])


if __name__ == "__main__":
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(describe().items())]
    print("{", ",\n".join(lines), "}", sep="\n")
