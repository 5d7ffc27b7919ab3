"""Today's code against a release: `python benchmarks/release.py cae0c0c [scores|steps]`.

scores: each strategy's scores after the same short run, and the largest difference in any of them.
steps:  the cost of a step. The two versions take turns, each in a process of its own with one thread.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ON_IMAGES = ["none", "Transplant", "RRR", "RRRG", "RBR", "CDEP", "HINT", "CE", "Energy"]
STRATEGIES = {"digits": ON_IMAGES, "paper": ON_IMAGES, "photos": ON_IMAGES}
STRATEGIES |= {"reviews": ["none", "Rationales"], "planted": ["Transplant", "CE"]}
SECONDS = 4  # of timing, for each strategy


def serve():
    """Answer questions from standard input, with whichever xilkit is first on the path."""
    import torch

    import xilkit as xk

    @cache
    def start(data):
        if data in ("reviews", "planted"):
            task = xk.datasets.movie_reviews(planted=data == "planted")
            return xk.models.ra_cnn(task, embeddings=None), task, xk.obtain.oracle(task, range(200)), "lesson"
        if data == "photos":
            task = xk.datasets.isic()
            task = replace(task, train=task.train.at_most(96), test=task.test.at_most(48))
            return xk.models.resnet18(task, weights=None), task, xk.obtain.oracle(task), "lesson"
        task = xk.datasets.decoy_mnist()
        if data == "paper":
            return xk.models.paper_cnn(task), task, xk.obtain.oracle(task), "paper"
        return xk.models.fooled(task), task, xk.obtain.oracle(task, range(20)), "lesson"

    def trainer(data, name, steps):
        model, task, feedback, preset = start(data)
        taught = () if name == "none" else (feedback, getattr(xk.revise, name)())
        return xk.Trainer(model, replace(task, val=task.val[:0]), *taught, preset=preset, steps=steps, device="cpu")

    def scores(data, name):
        run = list(trainer(data, name, 60 if data == "digits" else 4))[-1]
        table = xk.compare({"run": run}, start(data)[1], images=2 if data == "photos" else 5, show=False).table
        return table.drop(columns="feedback").iloc[0].to_dict()

    @cache
    def running(data, name):
        steps = iter(trainer(data, name, 10**6))
        for _ in range(10):  # an automatic λ is measured in each of the first steps
            next(steps)
        return steps

    def step(data, name):
        steps = running(data, name)
        started = time.perf_counter()
        next(steps)
        return time.perf_counter() - started

    torch.set_num_threads(1)
    for line in sys.stdin:
        question, *arguments = line.split()
        print(json.dumps({"scores": scores, "step": step}[question](*arguments)), flush=True)


def version(folder):
    """A function that asks the xilkit in this folder."""
    environment = os.environ | {"PYTHONPATH": str(folder)}
    process = subprocess.Popen(
        [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    )

    def ask(*words):
        print(*words, file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    return ask


def scores(old, new, data, name):
    before, after = old("scores", data, name), new("scores", data, name)
    return f"{len(before)} scores differ by at most {max(abs(before[key] - after[key]) for key in before):.2g}"


def steps(old, new, data, name):
    """Step by step, so that both versions are timed on the same batch and under the same load."""
    pairs = []
    while len(pairs) < 10 or sum(map(sum, pairs)) < SECONDS:
        pairs.append((old("step", data, name), new("step", data, name)))
    ratio = statistics.median(after / before for before, after in pairs)
    return f"{1000 * statistics.median(before for before, _ in pairs):6.1f} ms a step then, {ratio:.3f} times that now"


def main(commit, *parts):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "xilkit", "data"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        old, new = version(folder), version(ROOT)
        for part in parts or ["scores", "steps"]:
            for data, names in STRATEGIES.items():
                for name in names:
                    result = {"scores": scores, "steps": steps}[part](old, new, data, name)
                    print(f"{data:8}{name:11}{result}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        main(*sys.argv[1:])
    else:
        serve()
