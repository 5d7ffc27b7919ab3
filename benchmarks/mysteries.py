"""Grade a simulated class: `python benchmarks/mysteries.py [STUDENTS]`. It shows how long that takes, and that each
kind of mystery fools its model and is repaired by ten true masks, one for each class where the mark has several forms.
"""

import sys
import tempfile
import time
import warnings
from itertools import count

import pandas as pd

import xilkit as xk


def careful_masks(case):
    train, feedback = case._truth.train, xk.Feedback(case.task)
    marked = train.shortcut.flatten(1).any(dim=1)
    for label in range(10):
        for index in (marked & (train.y == label)).nonzero()[: 10 if case._kind == "one class" else 1, 0].tolist():
            feedback.add(index, wrong=train.shortcut[index])
    return feedback


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        warnings.filterwarnings("ignore", "For the repair point")  # tint and none get masks too, to show the effect
        cases, kinds = (xk.course.mystery(f"simulated-{number}") for number in count()), xk.course.Mystery.kinds
        for number in range(int(sys.argv[1]) if sys.argv[1:] else 60):
            case = next(case for case in cases if case._kind == kinds[number % len(kinds)])  # each kind in turn
            case.hand_in(careful_masks(case), case._kind, folder=folder)
        started = time.perf_counter()
        rows = pd.DataFrame(xk.course.grade(folder).rows)
    print(f"{len(rows)} hand-ins in {(time.perf_counter() - started) / 60:.1f} minutes")
    by_kind = rows.groupby("shortcut")[["accuracy_before", "accuracy_after"]]
    print(by_kind.agg(["count", "min", "median", "max"]).round(1).to_string())
