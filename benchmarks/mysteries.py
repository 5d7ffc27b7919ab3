"""Grade simulated students on lesson 10's assignment: `python benchmarks/mysteries.py [SLOPPY [BLIND]]`.

A sloppy student finds the mark, on three to ten images of different classes. Each stroke is up to 2 pixels too wide and
a pixel off, and one image also gets a stray dab. A blind one paints a frame, the corners or the whole background on
images 0 to 11, and is granted the right diagnosis. All train with the Lab's defaults.
"""

import sys
import tempfile
import time
from itertools import count

import pandas as pd
import torch
import torch.nn.functional as F

import xilkit as xk
from xilkit.course.rehearsal import careful


def sloppy(case, random):
    def number(least, most):
        return int(torch.randint(least, most + 1, (), generator=random))

    true, strategy = careful(case)
    feedback = xk.Feedback(case.task)
    for place, index in enumerate(list(true)[: number(3, 10)]):
        wider = number(0, 2)
        mask = F.max_pool2d(true[index].wrong.float(), 2 * wider + 1, 1, wider)
        top, left = number(0, 2), number(0, 2)
        mask = F.pad(mask, (1, 1, 1, 1))[0, top : top + 28, left : left + 28]
        if not place:
            top, left = number(0, 25), number(0, 25)
            mask[top : top + 3, left : left + 3] = 1
        feedback.add(index, wrong=mask)
    return feedback, strategy


def blind(case, number):
    inner = torch.zeros(28, dtype=torch.bool)
    width = (4, 6, 0, 2, 4)[number % 5]
    inner[width : 28 - width] = True
    feedback = xk.Feedback(case.task)
    for index, digit in enumerate(case._assignment.images.train.at_most(5000).object[:12]):
        frame, corners = ~(inner[:, None] & inner), ~inner[:, None] & ~inner
        feedback.add(index, wrong=(frame, corners, ~digit, frame, corners)[number % 5])
    return feedback, "Transplant"


def graded(name, students, paint):
    with tempfile.TemporaryDirectory() as folder:
        cases = (xk.course.mystery(f"{name}-{number}", assignment="lesson 10") for number in count())
        kinds = xk.course.Mystery.kinds
        for number in range(students):
            case = next(case for case in cases if case._kind == kinds[number % len(kinds)])  # each kind in turn
            feedback, strategy = paint(case, number)
            case.hand_in(feedback, case._kind, strategy=strategy, folder=folder)
        started = time.perf_counter()
        rows = pd.DataFrame(xk.course.grade(folder).rows)
    minutes = (time.perf_counter() - started) / 60
    print(
        f"{name}: {rows['repair_point'].sum()} of {len(rows)} earn the repair point. Graded in {minutes:.1f} minutes."
    )
    by_kind = rows.groupby("shortcut")
    ranges = by_kind[["accuracy_before", "accuracy_after", "aim"]].agg(["min", "median", "max"]).round(1)
    ranges["students", "all"], ranges["students", "earned"] = by_kind.size(), by_kind["repair_point"].sum()
    print(ranges.to_string(), flush=True)


if __name__ == "__main__":
    sizes = [*map(int, sys.argv[1:]), *(60, 20)[len(sys.argv) - 1 :]]
    if sizes[0]:
        graded("sloppy", sizes[0], lambda case, number: sloppy(case, torch.Generator().manual_seed(number)))
    if sizes[1]:
        graded("blind", sizes[1], blind)
