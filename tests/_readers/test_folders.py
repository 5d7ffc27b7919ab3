import shutil
import unicodedata
import warnings
import zlib

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from xilkit._readers.folders import from_folder
from xilkit._readers.photos import read_photo
from xilkit._readers.splits import divide


def make(folder, *names, size=(12, 8)):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, tuple(zlib.crc32(name.encode()).to_bytes(4)[:3])).save(folder / name, "PNG")
    return folder


def labels_of(task):
    splits = (task.train, task.val, task.test)
    return {name: task.classes[y] for split in splits for name, y in zip(split.names, split.y, strict=True)}


def test_splits_are_stratified_mixed_and_steady():
    names, groups = [f"{row}.jpg" for row in range(202)], [0] * 100 + [1] * 100 + [2, 0]
    before, after = (divide(names[:n], groups[:n], 0.1, 0.2, 0) for n in (201, 202))
    assert [np.bincount([groups[row] for row in rows]).tolist() for rows in before] == [[70, 70, 1], [10, 10], [20, 20]]
    assert sum(len(set(old) - set(new)) for old, new in zip(before, after, strict=True)) <= 2
    assert {groups[row] for row in before[0][:10]} >= {0, 1}
    assert divide(names, groups, 0.1, 0.2, 1) != after


def test_class_folders_inside_a_wrapper(tmp_path):
    names = [f"{label}/{row}.png" for label in ("café", "train/old") for row in range(10)]
    task = from_folder(make(tmp_path / "zip/pets", *names).parent)
    assert (task.name, task.classes, task.shape) == ("zip", ("café", "train"), (3, 8, 12))
    assert [len(split) for split in (task.train, task.val, task.test)] == [14, 2, 4]
    assert labels_of(task) == {name: name.split("/")[0] for name in names}
    assert all(read_photo(task.folder / n, (8, 12)).equal(x) for n, x in zip(task.val.names, task.val.x, strict=True))

    copy = shutil.copytree(task.folder, tmp_path / "copy")
    (copy / "café").rename(copy / unicodedata.normalize("NFD", "café"))
    twin = from_folder(copy, lazy=True)
    assert twin.fingerprint == task.fingerprint and twin.train.x[:].equal(task.train.x)
    assert from_folder(copy, seed=1).fingerprint != task.fingerprint


def test_given_splits_are_kept(tmp_path):
    train = [f"Train/{label}/{row}.png" for label in ("10", "9") for row in range(10)]
    task = from_folder(make(tmp_path, *train, "TEST/9/0.png"))
    assert (task.classes, task.test.names, len(task.val)) == (("9", "10"), ("TEST/9/0.png",), 2)
    assert from_folder(make(tmp_path, "valid/10/0.png")).val.y.tolist() == [1]
    with pytest.raises(ValueError, match=r"training set lacks: .'8'"):
        from_folder(make(tmp_path, "TEST/8/0.png"))


@pytest.mark.parametrize(
    "table",
    [
        "file,label\nimages/a/é.png,Cat\nimages/b/007.JPG,3\nimages/b/x.png,Cat\n",
        "Pets\r\n\r\nID;Class\r\ne\u0301;Cat\r\n7; 3.0\r\n;\r\nX;Cat\r\nx.png;CAT\r\n",
        "path,target\nC:\\me\\images\\A\\É.PNG,Cat\n./b/007.jpg,3E+00\nb\\ｘ,cat\n",
    ],
)
def test_a_table_finds_its_pictures(table, tmp_path):
    make(tmp_path / "images", "a/é.png", "b/007.JPG", "b/x.png")
    (tmp_path / "labels.csv").write_bytes(table.encode("utf-8-sig"))
    assert labels_of(from_folder(tmp_path, "labels.csv")) == {"a/é.png": "Cat", "b/007.JPG": "3", "b/x.png": "Cat"}
    with pytest.warns(UserWarning, match="pass labels='labels.csv'"):
        assert from_folder(tmp_path).classes == ("a", "b")


def test_labels_from_a_workbook_or_in_a_given_encoding(tmp_path):
    expected = {"1.png": "kočka", "2.png": "pes"}
    book = openpyxl.Workbook()
    for row in [("file", "label"), (1, "kočka"), (2, "pes")]:
        book.active.append(row)
    book.save(make(tmp_path, *expected) / "labels.xlsx")
    (tmp_path / "~$labels.xlsx").write_bytes(b"Excel has it open")
    assert labels_of(from_folder(tmp_path)) == expected
    (tmp_path / "labels.csv").write_text("file,label\n2,kočka\n1,pes\n", encoding="cp1250")
    assert labels_of(from_folder(tmp_path, encoding="cp1250")) == {"1.png": "pes", "2.png": "kočka"}


def test_a_lone_table_is_found_and_unlabelled_pictures_are_counted(tmp_path):
    make(tmp_path / "images", *(f"{row}.png" for row in range(5)))
    table = "shot,kind,Split\n0,=SUM(1),train\n1,b,ｔｒａｉｎ\n2,b,Test.\n3,,train\n4,#DIV/0!,\n"
    (tmp_path / "t.csv").write_text(table, encoding="utf-8")
    with pytest.warns(UserWarning, match=r"2 of 5 pictures.*3\.png"):
        task = from_folder(tmp_path, columns=("shot", "kind"))
    assert (task.classes, task.test.names) == (("=SUM(1)", "b"), ("2.png",))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a/1,x\n9,y", "line 3 names '9'.*no such picture"),
        ("a/1,x\nb/2,y", "line 3 names 'b/2'.*no such picture"),
        ("2,x\na/2.png,y", "line 3 gives a/2.png the label 'y', but line 2"),
        ("1,x\n2,y", "line 2 names '1', which could be a/1.png or b/1.png"),
        ("a/1,x\n2,X", "only the class 'x'"),
        ("a/1,x\n,y", "line 3 has a label but no file"),
        ("a/1,x,later", "line 2 has the split 'later'"),
    ],
)
def test_a_doubtful_row_is_named(rows, message, tmp_path):
    (make(tmp_path, "a/1.png", "a/2.png", "b/1.png") / "t.csv").write_text(f"file,label,split\n{rows}")
    with pytest.raises(ValueError, match=f"t.csv.*{message}"):
        from_folder(tmp_path, tmp_path / "t.csv")


def test_what_is_not_a_data_set_says_what_to_do(tmp_path):
    (tmp_path / "a.zip").touch()
    for path, message in [(tmp_path / "a.zip", "Unpack it"), (tmp_path, "no pictures")]:
        with pytest.raises(ValueError, match=message):
            from_folder(path)
    with pytest.raises(ValueError, match="at least two classes"):
        from_folder(make(tmp_path, "cat/1.png"))
    with pytest.warns(UserWarning, match="name them train, val and test"):
        from_folder(make(tmp_path / "parts", "seg_train/cat/1.png", "seg_test/cat/2.png"))


@pytest.mark.parametrize(("train", "test"), [("train_images", "test_images"), ("train", "test")])
def test_kaggles_layout_leads_to_its_training_table(train, test, tmp_path):
    make(tmp_path, *(f"{train}/{row}.png" for row in range(4)), *(f"{test}/{row}.png" for row in range(9)))
    (tmp_path / "train.csv").write_text("image_id,label\n0,a\n1,b\n2,a\n3,b\n")
    (tmp_path / "test.csv").write_text("image_id\n" + "".join(f"{row}\n" for row in range(9)))
    (tmp_path / "sample_submission.csv").write_text("image_id,label\n" + "".join(f"{row},a\n" for row in range(9)))
    if train == "train_images":
        with pytest.warns(UserWarning, match=r"test_images, train_images\. .* pass labels='train.csv', and") as said:
            from_folder(tmp_path)
        assert len(said) == 1
    with pytest.warns(UserWarning, match="9 of 13 pictures are left out"):
        task = from_folder(tmp_path, "train.csv" if train == "train_images" else None)
    assert labels_of(task) == {f"{train}/{row}.png": "ab"[row % 2] for row in range(4)}


def test_advice_names_only_a_table_that_is_about_the_pictures(tmp_path):
    make(tmp_path, "part_1/a.png", "part_2/b.png")
    (tmp_path / "classes.csv").write_text("id,label\n0,cat\n1,dog\n")
    with warnings.catch_warnings(action="error"):
        from_folder(tmp_path)
    (tmp_path / "metadata.csv").write_text("image_id,dx\na,nv\nb,mel\n")
    with pytest.warns(UserWarning, match="labels='metadata.csv', and columns="):
        from_folder(tmp_path)
    assert from_folder(tmp_path, "metadata.csv", columns=("image_id", "dx")).classes == ("mel", "nv")


def test_a_table_from_a_labelling_tool_finds_pictures_without_their_hashes(tmp_path):
    make(tmp_path, "leaf (2).png", "bark.png")
    rows = f"/data/upload/1/b22f6e86-leaf_2.png,a\nbark_png.rf.{'0a1b' * 8}.jpg,b\n"
    (tmp_path / "t.csv").write_text(f"image,label\n{rows}")
    assert labels_of(from_folder(tmp_path)) == {"leaf (2).png": "a", "bark.png": "b"}


def lesions(folder, heading="lesion_id", split=lambda row: ""):
    """60 pictures: three of each of 18 lesions, and six whose lesion is not known."""
    make(folder, *(f"{row}.png" for row in range(60)))
    rows = [f"{row},{'ab'[row // 3 % 2]},{f'L{row // 3}' if row < 54 else ''},{split(row)}" for row in range(60)]
    (folder / "t.csv").write_text("\n".join([f"image,label,{heading},split", *rows]))
    return folder


def numbers(split):
    return {int(name.removesuffix(".png")) for name in split.names}


@pytest.mark.filterwarnings("error")
def test_the_pictures_of_a_group_stay_in_one_part(tmp_path):
    task = from_folder(lesions(tmp_path, "Lesion ID"), groups="lesion_id")
    parts = [numbers(split) for split in (task.train, task.val, task.test)]
    assert sorted(row for part in parts for row in part) == list(range(60))
    assert all(any({row, row + 1, row + 2} <= part for part in parts) for row in range(0, 54, 3))
    # Each class has twelve groups, with those of one picture.
    assert [len({row // 3 if row < 54 else row for row in part}) for part in parts] == [18, 2, 4]
    assert set(task.val.y.tolist()) == set(task.test.y.tolist()) == {0, 1}
    with pytest.raises(ValueError, match=r"no group column.*patient"):
        from_folder(tmp_path, groups="patient")
    with pytest.raises(ValueError, match="groups= names a column"):
        from_folder(make(tmp_path / "plain", "a/1.png", "b/2.png"), groups="patient")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("heading", ["lesion_id", "Patient No.", "subject", "participant_id"])
def test_a_usual_column_of_groups_needs_no_option_and_can_be_set_aside(heading, tmp_path):
    plain = from_folder(lesions(tmp_path, "remark"))
    grouped = from_folder(lesions(tmp_path, heading))
    assert grouped.fingerprint == from_folder(tmp_path, groups=heading).fingerprint != plain.fingerprint
    assert from_folder(tmp_path, groups=False).fingerprint == plain.fingerprint
    assert from_folder(tmp_path, pd.read_csv(tmp_path / "t.csv")).fingerprint == grouped.fingerprint


def test_a_group_follows_its_given_part_and_leaves_the_test_set_if_it_has_two(tmp_path):
    lesions(tmp_path, split=lambda row: "test" if row in (0, 3) else "")
    assert numbers(from_folder(tmp_path).test) == set(range(6))
    lesions(tmp_path, split=lambda row: "test" if row in (0, 3, 4, 5) else "train")
    with pytest.warns(UserWarning, match="1 of the 4 test examples .* share their lesion_id .* are left out"):
        task = from_folder(tmp_path, validation=0)
    assert numbers(task.test) == {3, 4, 5} and len(task.train) == 56


@pytest.mark.parametrize(
    "masks",
    ["{kind}/images/{n}_mask.png", "{kind}/images/{n}_mask_1.png", "{kind}/masks/{n}.png", "masks/{kind}/{n}.png"],
)
def test_masks_among_the_pictures_are_no_pictures(masks, tmp_path):
    every = [{"kind": kind, "n": n} for kind in "ab" for n in range(5)]
    clean = from_folder(make(tmp_path, *("{kind}/images/{n}.png".format(**each) for each in every)))
    make(tmp_path, *(masks.format(**each) for each in every))
    assert labels_of(from_folder(tmp_path)) == labels_of(clean)


def test_faces_with_masks_are_a_class(tmp_path):
    make(tmp_path, *(f"{kind}/{n}.png" for kind in ("mask", "no_mask") for n in range(5)), "mask/someone_mask.png")
    assert len(labels_of(from_folder(tmp_path))) == 11
    assert len(labels_of(from_folder(make(tmp_path, "sample_images/a.png")))) == 12


def test_one_unlabelled_row_at_the_end_is_no_class(tmp_path):
    make(tmp_path, *(f"{row}.png" for row in range(11)))
    (tmp_path / "t.csv").write_text("file,label\n" + "".join(f"{row},{row % 2}\n" for row in range(10)) + "10,NA\n")
    with pytest.warns(UserWarning, match="1 of 11 pictures are left out"):
        assert from_folder(tmp_path).classes == ("0", "1")
