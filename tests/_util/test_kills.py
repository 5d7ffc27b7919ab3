"""A process with a Lab is killed without warning. Every stroke that it had confirmed to the browser is in the file."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import pytest

import xilkit as xk

pytestmark = pytest.mark.slow
# Takes the browser's messages, one a line, and answers with what the browser would be shown.
KERNEL = """
import json, os, sys
from dataclasses import replace
import xilkit as xk
from xilkit.lab import labfile

def write_half(database, header, items, write=labfile.Database.write):
    database._sql.execute("PRAGMA cache_size = 1")  # so that unfinished pages reach the file itself
    write(database, header, items)
    database._sql.execute("UPDATE items SET arrays = zeroblob(200000)")
    print(json.dumps({"stroke": lab._marks["stroke"], "saving": True}), flush=True)
    sys.stdin.read()  # until it is killed, or the test is gone
    os._exit(1)

task = xk.datasets.decoy_mnist()
lab = xk.Lab(replace(task, train=task.train[:200], val=task.val[:40], test=task.test[:2]), file="work.xilkit")
for message in map(json.loads, sys.stdin):
    if message["command"] == "stall":
        labfile.Database.write = write_half
    lab._receive(message)
    assert not lab._status["notice"], lab._status["notice"]
    print(json.dumps({"stroke": lab._marks["stroke"], "steps": lab._progress.get("steps")}), flush=True)
"""


class Kernel:
    def __init__(self, process):
        self.process, self.confirmed = process, {}

    def post(self, command, *arguments):
        print(json.dumps({"command": command, "arguments": arguments}), file=self.process.stdin, flush=True)

    def send(self, command, *arguments):
        self.post(command, *arguments)
        return json.loads(self.process.stdout.readline())

    def paint(self, index, pixels):
        stroke = f"{index}-{pixels}"
        answer = self.send("paint", stroke, index, "wrong", pixels)
        if answer["stroke"] == stroke:
            self.confirmed.setdefault(index, []).extend(pixels)
        return answer

    def kill(self):
        assert self.process.poll() is None
        self.process.kill()
        self.process.wait()


@pytest.fixture
def kernel():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", KERNEL], env=os.environ | {"OMP_NUM_THREADS": "1"}, **pipes
    ) as process:
        yield Kernel(process)
        process.kill()


def reopened(small):
    lab = xk.Lab(replace(small, test=small.test[:2]), file="work.xilkit")
    assert (lab._status["notice"], lab._status["file"]) == ("", "Saves to work.xilkit")
    return {index: each.wrong.flatten().nonzero()[:, 0].tolist() for index, each in lab.feedback.items()}


def test_a_kill_during_training_loses_no_stroke(kernel, small):
    kernel.paint(3, [0, 1, 28])
    kernel.send("choose", {"steps": "1000000"})
    kernel.send("begin")
    ticks = count()
    before = kernel.send("tick", next(ticks))["steps"]
    kernel.paint(3, [29])
    kernel.paint(7, [5, 6])
    # A tick is a span of time, in which a busy machine may take no step at all.
    assert any(kernel.send("tick", tick)["steps"] > before for tick in islice(ticks, 1000))
    for tick in islice(ticks, 100):  # so that it is still at work when the kill comes
        kernel.post("tick", tick)
    kernel.kill()
    assert reopened(small) == kernel.confirmed == {3: [0, 1, 28, 29], 7: [5, 6]}


def test_a_kill_in_the_middle_of_a_save_loses_no_stroke_and_its_leftover_goes(kernel, small):
    kernel.paint(3, [0, 1, 28])
    kernel.paint(7, [5, 6])
    kernel.send("stall")
    assert kernel.paint(9, [40])["saving"]
    kernel.kill()
    assert Path("work.xilkit-journal").stat().st_size
    assert reopened(small) == kernel.confirmed == {3: [0, 1, 28], 7: [5, 6]}
    assert not Path("work.xilkit-journal").exists()
