"""The Lab's file: its versions, what may go wrong with it, and what a stroke costs."""

import base64
import io
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from lab_commands import masks, painted, send, settle

import xilkit as xk
from xilkit.lab import labfile, saved_work
from xilkit.obtain import oracle
from xilkit.widgets import transfer

SAMPLES = Path(__file__).parents[1] / "samples"


def opened_and_saved(sample, mnist):
    """The Lab on a copy of the sample; then another on what the first one's save has made of it."""
    shutil.copy(SAMPLES / sample, "work.xilkit")
    for _ in range(2):
        lab = xk.Lab(mnist, xk.models.mlp(mnist), file="work.xilkit")
        assert lab._status["notice"] == ""
        yield lab
        send(lab, "paint", "a", 99, "wrong", [0]), send(lab, "undo")
        assert Path("work.xilkit").read_bytes().startswith(b"SQLite")


def test_version_1_opens_whole_before_and_after_it_is_migrated(mnist):
    for lab in opened_and_saved("lab-v1.xilkit", mnist):
        assert lab.feedback.describe() == "1 mask, 1 simulated mask, 1 label"
        assert masks(lab)[3] == [[0, 1, 28], [400]] and (lab.feedback[3].label, lab.feedback[3].certainty) == (9, 0.5)
        assert lab.feedback[0].wrong.equal(mnist.train.shortcut[0])
        run = lab.runs["1. RRR"]
        assert (run.steps, len(run.records)) == (50, 2)
    assert xk.metrics.accuracy(run, mnist.test) == lab.table.loc["1. RRR", "test_accuracy"] and "note" not in lab.table


def test_the_scores_of_version_1_are_marked_where_they_cannot_be_made_again(mnist):
    with zipfile.ZipFile(SAMPLES / "lab-v1.xilkit") as sample:
        (stored,) = (row for row in json.loads(sample.read("lab.json"))["rows"] if row["name"] == "1. RRR")
    lab = xk.Lab(mnist)  # another network
    lab.load(SAMPLES / "lab-v1.xilkit")
    shown = xk.Lab(mnist).table.loc["1. RRR"]
    assert shown[list(stored["scores"])].to_dict() == stored["scores"] and "cannot run" in shown["note"]


def test_version_3_opens_whole(mnist):
    for lab in opened_and_saved("lab-v3.xilkit", mnist):
        assert masks(lab) == {3: [[0, 1, 28], False], 4: [False, [400]]}
        began = lab.inputs("1. Transplant")
        assert list(began.feedback) == [3] and began.strategy.vary and began.strategy.strength == 0.5
        assert lab.runs["1. Transplant"].steps == 2 and "preset='quick', steps=2" in lab._table["rows"][1]["python"]


def test_an_old_file_that_comes_back_undoes_nothing(mnist):
    lab = next(opened_and_saved("lab-v1.xilkit", mnist))
    send(lab, "clear", 0), send(lab, "paint", "a", 5, "wrong", [7])
    shutil.copy(SAMPLES / "lab-v1.xilkit", "work.xilkit")
    assert send(lab, "paint", "b", 6, "wrong", [7]) == ""
    assert list(masks(lab)) == [3, 5, 6] and masks(xk.Lab(mnist, file="work.xilkit")) == masks(lab)


def with_sql(*statements):
    def spoil(path):
        with closing(sqlite3.connect(path)) as database, database:
            for statement in statements:
                database.execute(statement)

    return spoil


def with_bytes(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def as_version_1(member, change):
    def spoil(path):
        with zipfile.ZipFile(SAMPLES / "lab-v1.xilkit") as source, zipfile.ZipFile(path, "w") as target:
            for name in source.namelist():
                content = change(source.read(name)) if name == member else source.read(name)
                target.writestr(name, content, zipfile.ZIP_DEFLATED if name == member else zipfile.ZIP_STORED)

    return spoil


def with_json(**fields):
    return as_version_1("lab.json", lambda text: json.dumps(json.loads(text) | fields))


def with_row(**fields):
    def change(text):
        document = json.loads(text)
        document["rows"][0] |= fields
        return json.dumps(document)

    return as_version_1("lab.json", change)


def pickled(_):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}], dtype=object))
    return buffer.getvalue()


FAR_OFF = {"index": 10**6, "label": None, "certainty": 1, "simulated": False, "wrong": 0, "right": None}
SPOILED = {
    "cut short": (with_bytes(lambda content: content[:-30]), "damaged"),
    "cut at a page": (with_bytes(lambda content: content[:-8192]), "damaged"),
    "other bytes": (with_bytes(lambda content: b"not a database. " * 256), "damaged"),
    "edited": (with_sql("UPDATE items SET checksum = 7"), "checksum"),
    "newer": (with_sql("UPDATE lab SET header = replace(header, '\"version\": 3', '\"version\": 9')"), "newer xilkit"),
    "a trigger": (with_sql("CREATE TRIGGER t AFTER INSERT ON lab BEGIN DELETE FROM items; END"), "other tables"),
    "old, pickled": (as_version_1("masks.npy", pickled), "Object arrays cannot be loaded"),
    "old, a bomb": (as_version_1("masks.npy", lambda content: bytes(50_000_000)), "too large"),
    "old, other images": (with_json(task={"name": "cats", "fingerprint": "0"}), "other images (cats)"),
    "old, no such image": (with_json(corrections=[FAR_OFF]), "index"),
    "old, an empty row": (with_json(rows=[{}]), "damaged"),
    "old, huge": (with_row(seconds=10**400), "'rows.0.seconds' should be a finite number"),
    "old, infinite": (with_row(steps=float("inf")), "'rows.0.steps' should be a finite number"),
    "old, a huge score": (with_row(scores={"wr": 10**400}), "should be a finite number"),
}


@pytest.mark.parametrize("case", SPOILED)
def test_a_file_that_cannot_be_read_is_named_and_never_overwritten(case, mnist):
    (spoil, message), path = SPOILED[case], Path("work.xilkit")
    painted(mnist, "good.xilkit")
    spoil(Path(shutil.copy("good.xilkit", path)))
    content = path.read_bytes()
    lab = xk.Lab(mnist, file=path)
    assert [part for part in ("work.xilkit", message, "work-2.xilkit") if part not in lab._status["notice"]] == []
    send(lab, "paint", "a", 0, "wrong", [0])
    assert path.read_bytes() == content and masks(xk.Lab(mnist, file=path)) == {0: [[0], False]}
    with pytest.raises(ValueError, match=r"work\.xilkit"):
        lab.load(path)


def test_damage_to_the_weights_hides_no_mask(mnist):
    painted(mnist, "good.xilkit")
    path, first, both = Path(shutil.copy("good.xilkit", "work.xilkit")), [[0, 1, 28], False], {0: [[0], False]}
    with_bytes(lambda content: content[:100_000] + b"flipped" + content[100_007:])(path)
    content, lab = path.read_bytes(), xk.Lab(mnist, file=path)
    assert masks(lab) == {3: first} and "checksum" in lab._status["notice"] and "work-2" in lab._status["notice"]
    send(lab, "paint", "a", 0, "wrong", [0])
    assert path.read_bytes() == content and masks(xk.Lab(mnist, file=path)) == both | {3: first}
    other = xk.Lab(mnist, file="other.xilkit")
    other.load(path)
    assert masks(other) == {3: first} and "damaged" in other._status["notice"]


def test_a_file_that_is_busy_as_the_lab_opens_gets_all_the_work(task, monkeypatch):
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, timeout=0))
    painted(task, "first.xilkit").save("work.xilkit")
    with closing(sqlite3.connect("work.xilkit", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        lab = xk.Lab(task, file="work.xilkit")
    send(lab, "paint", "a", 0, "wrong", [0])
    assert set(lab.feedback) == set(xk.Lab(task, file="work.xilkit").feedback) == {0, 3}
    assert not Path("work-2.xilkit").exists()


def test_work_in_a_second_file_is_pointed_out(task):
    painted(task).save("work-2.xilkit")
    assert "also work-2.xilkit" in xk.Lab(task, file="work.xilkit")._status["notice"]


def test_a_copy_needs_no_room_for_temporary_files(task, monkeypatch):
    lab = painted(task)
    monkeypatch.setattr(tempfile, "tempdir", "no such folder")
    lab.save("copy.xilkit")
    assert masks(xk.Lab(task, file="copy.xilkit")) == masks(lab)


def test_a_row_that_is_named_by_a_number_opens(mnist):
    with_row(name=7, kind="run")(Path("work.xilkit"))
    assert "7" in xk.Lab(mnist, xk.models.mlp(mnist), file="work.xilkit").runs


def test_a_file_of_other_images_is_left_alone_even_if_it_comes_later(task):
    clothes = xk.datasets.decoy_fashion_mnist()
    lab = painted(task)
    painted(clothes, "clothes.xilkit")
    content = Path(shutil.copy("clothes.xilkit", "work.xilkit")).read_bytes()
    assert "other images (decoy_fashion_mnist)" in send(lab, "paint", "b", 4, "wrong", [7])
    assert Path("work.xilkit").read_bytes() == content and masks(xk.Lab(task, file="work.xilkit")) == masks(lab)
    assert list(masks(lab)) == [3, 4]


def test_an_empty_file_is_taken_over_and_cannot_be_loaded(task):
    Path("work.xilkit").touch(), Path("empty.xilkit").touch()
    lab = painted(task)
    assert lab._status["file"] == "Saves to work.xilkit"
    with pytest.raises(ValueError, match=r"empty\.xilkit is empty"):
        lab.load("empty.xilkit")


def test_an_oversized_file_is_refused_unread(task, monkeypatch):
    lab = painted(task)
    monkeypatch.setattr(labfile, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="too large: the limit is"):
        lab.load("work.xilkit")


def test_a_failed_save_keeps_the_old_file_and_the_new_stroke(task, monkeypatch):
    lab = painted(task)
    before, write = Path("work.xilkit").read_bytes(), labfile.Database.write

    def full_disk(*arguments):
        write(*arguments)
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as broken:
        broken.setattr(labfile.Database, "write", full_disk)
        assert "(database or disk is full). Use Download" in send(lab, "paint", "b", 4, "wrong", [7])
        for call in (lambda: lab.add(oracle(task, [4])), lambda: lab.train(steps=1)):
            with pytest.warns(UserWarning, match="not being saved"):
                call()
        assert [path.read_bytes() for path in Path().glob("work*")] == [before]
        again = xk.Lab(task, file="work.xilkit")
    assert len(again.feedback) == 2 and "1. Transplant" in again.runs
    send(again, "paint", "c", 5, "wrong", [7])
    shutil.copy("work.xilkit", "copy.xilkit")
    assert list(masks(xk.Lab(task, file="copy.xilkit"))) == [3, 4, 5]


def test_past_the_limit_for_weights_the_lab_says_so_and_removes_nothing(task, monkeypatch):
    monkeypatch.setattr(saved_work, "WEIGHT_BYTES", 500_000)
    lab = painted(task)
    lab.train(steps=1), lab.train(steps=2)
    assert "2. Transplant is saved without its weights" in lab._status["notice"] and "2. Transplant" in lab.runs
    again = xk.Lab(task, file="work.xilkit")
    assert masks(again) == masks(lab) and list(again.runs) == ["starting model", "1. Transplant"]
    assert len(again._table["rows"]) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts the bytes that a process writes")
def test_a_stroke_writes_the_same_few_bytes_however_many_runs_there_are(task):
    lab, written = painted(task), []
    for runs in (0, 10):
        for _ in range(runs):
            lab.train("CE", steps=1)
        before = psutil.Process().io_counters().write_chars
        send(lab, "paint", "b", 3, "wrong", [100 + runs])
        written.append(psutil.Process().io_counters().write_chars - before)
    assert 0 < written[1] < min(100_000, 1.5 * written[0]) and Path("work.xilkit").stat().st_size > 2_000_000


def test_what_is_erased_while_the_starting_model_trains_stays_erased(small):
    task = xk.datasets.from_arrays(small.train.x, small.train.y, small.val.x, small.val.y)
    lab = painted(task)
    send(lab, "undo")
    assert lab._bench.preparing and not masks(xk.Lab(task, file=shutil.copy("work.xilkit", "copy.xilkit")))


def test_a_deleted_file_is_not_brought_back_by_scoring(task):
    lab = painted(task)
    Path("work.xilkit").unlink()
    settle(lab)
    assert not Path("work.xilkit").exists()


def test_a_download_goes_in_pieces_and_loads_in_pieces(task, monkeypatch):
    lab, messages, content = painted(task), [], b""
    lab.train(steps=1), lab.train(steps=2)
    monkeypatch.setattr(lab, "send", messages.append)
    while not messages or len(content) < messages[0]["size"]:
        send(lab, "download", "view", len(content))
        content += base64.b64decode(messages[-1]["data"])
    assert len(messages) > 1 and max(len(json.dumps(message)) for message in messages) < 2**20
    other = xk.Lab(task, file="other.xilkit")
    for offset in range(0, len(content), transfer.PIECE):
        piece = base64.b64encode(content[offset : offset + transfer.PIECE]).decode()
        notice = send(other, "upload", "kept.xilkit", offset, len(content), piece)
    assert notice == "Loaded kept.xilkit: feedback on 1 image, and 2 new runs."


PAINTER = """
import sys
from dataclasses import replace
import xilkit as xk

task, mine = xk.datasets.decoy_mnist(), int(sys.argv[1])
lab = xk.Lab(replace(task, train=task.train[:200], val=task.val[:40], test=task.test[:2]), file="work.xilkit")
print(flush=True)
sys.stdin.readline()
for stroke in range(mine, 60, 2):
    for index in (0, 1 + stroke):
        lab._receive({"command": "paint", "arguments": ["a", index, "wrong", [stroke]]})
"""


@pytest.mark.slow
def test_two_processes_that_paint_at_once_lose_nothing(task):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    painters = [subprocess.Popen([sys.executable, "-c", PAINTER, mine], **pipes) for mine in "01"]
    for painter in painters:
        painter.stdout.readline()
    for painter in painters:
        print(file=painter.stdin, flush=True)
    assert [(painter.communicate()[0], painter.returncode) for painter in painters] == [("", 0)] * 2
    expected = {0: [list(range(60)), False]} | {1 + stroke: [[stroke], False] for stroke in range(60)}
    assert masks(xk.Lab(task, file="work.xilkit")) == expected
