"""The text models on the movie reviews: `python benchmarks/text.py [test|folds|scaling]`. One thread for each run.

test:    5 seeds, trained on folds 0 to 7. Accuracy is on fold 9, and the scores of explanations on fold 8.
folds:   each of folds 0 to 8 in turn is held out, with one seed.
scaling: a step and an explanation, for longer and longer documents.
"""

import sys
import time
from dataclasses import replace

import loky
import pandas as pd
import torch
from scipy.stats import binomtest

import xilkit as xk
from xilkit.documents import Documents

MODELS = {
    "TF-IDF": lambda task, seed: xk.models.tfidf(task),
    "Doc-CNN": xk.models.doc_cnn,
    "AT-CNN": xk.models.at_cnn,
    "RA-CNN": xk.models.ra_cnn,
    "RA-CNN, head": xk.models.ra_cnn,  # only the head is frozen in the second stage, as published
    "Vote": lambda task, seed: xk.models.rationale_vote(task),
}
SHOWN = ["precision_weights", "precision_contribution", "comprehensiveness_contribution", "sufficiency_contribution"]


def trained(name, task, seed):
    torch.set_num_threads(1)
    strategy = xk.revise.Rationales(freeze="head" if name.endswith("head") else "encoder")
    taught = (xk.obtain.oracle(task), strategy) if name.startswith(("RA-CNN", "Vote")) else ()
    return xk.train(MODELS[name](task, seed), task, *taught, seed=seed)


def one_seed(seed):
    task = xk.datasets.movie_reviews()
    runs = {name: trained(name, task, seed) for name in MODELS}
    table = xk.compare(runs, task).table.assign(seconds=[run.seconds for run in runs.values()])
    x = task.test.x[
        (xk.metrics.predict(runs["RA-CNN"], task.test.x) == task.test.y)
        & (xk.metrics.predict(runs["AT-CNN"], task.test.x) == task.test.y)
    ]
    return table, xk.metrics.overlap(*(xk.explain.sentence_weights(runs[name], x) for name in ("RA-CNN", "AT-CNN")), x)


def one_fold(fold):
    task = xk.datasets.movie_reviews(fold=fold)
    runs = {name: trained(name, replace(task, val=task.val[:0]), 0) for name in MODELS}
    return pd.DataFrame(
        {name: (xk.metrics.predict(run, task.val.x) == task.val.y).numpy() for name, run in runs.items()}
    )


def test(pool):
    tables, overlaps = zip(*pool.map(one_seed, range(5)), strict=True)
    by_model = pd.concat(tables).groupby(level=0, sort=False)
    print(by_model[["test_accuracy", *SHOWN, "seconds"]].agg(["mean", "std"]).round(1).to_string())
    print("RA-CNN's seeds:", by_model.get_group("RA-CNN")["test_accuracy"].round(1).tolist())
    print(tables[0][["random_weights", "last_weights"]].iloc[0].round(1).to_dict())
    print("RA-CNN and AT-CNN, where both are right:", pd.DataFrame(overlaps).mean().round(1).to_dict())


def folds(pool):
    correct = pd.concat(pool.map(one_fold, range(9)))
    for name in MODELS:
        print(f"{name:12} {100 * correct[name].mean():.1f}", end="")
        for other in {"TF-IDF": 0, "AT-CNN": 0, "RA-CNN": 0}.keys() - {name}:  # McNemar's exact test
            wins, losses = (correct[name] > correct[other]).sum(), (correct[name] < correct[other]).sum()
            print(f"   against {other} {wins}:{losses}, p = {binomtest(wins, wins + losses).pvalue:.2g}", end="")
        print()


def scaling(pool):
    task = xk.datasets.movie_reviews()
    model, texts = xk.models.ra_cnn(task), task.train.x.corpus.text
    for sentences in (32, 320, 3200):
        x = Documents.of(
            [texts[n * sentences : (n + 1) * sentences] for n in range(16)], task.train.x.corpus.vocabulary
        )
        started = time.perf_counter()
        for _ in range(3):
            model(x).sum().backward()
            xk.explain.contribution(model, x)
        print(f"16 documents of {sentences} sentences: {(time.perf_counter() - started) / 3:.2f} s")


if __name__ == "__main__":
    with loky.ProcessPoolExecutor(2) as pool:
        for part in sys.argv[1:] or ["test", "folds", "scaling"]:
            {"test": test, "folds": folds, "scaling": scaling}[part](pool)
