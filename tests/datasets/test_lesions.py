"""ISIC's layouts on made-up pictures, and the sticker finder on real ones."""

import hashlib
from pathlib import Path

import pytest
import torch
from PIL import Image, ImageDraw

import xilkit as xk
from xilkit.datasets.stickers import find_stickers

COUNT = 30
IDS = [f"ISIC_9{number:06}" for number in range(COUNT)]
MALIGNANT = [number % 3 == 0 for number in range(COUNT)]
STICKER = [number % 3 == 1 for number in range(COUNT)]


def pictures(folder, ending=""):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, sticker in zip(IDS, STICKER, strict=True):
        picture = Image.new("RGB", (200, 150), (205, 160, 140))
        ImageDraw.Draw(picture).ellipse((70, 55, 110, 95), fill=(90, 50, 30))
        ImageDraw.Draw(picture).point((80 + IDS.index(name) % 6 * 3, 65 + IDS.index(name) // 6 * 3), "black")
        if sticker:
            ImageDraw.Draw(picture).ellipse((150, 30, 250, 130), fill=(20, 130, 210))
        picture.save(f"{folder}/{name}{ending}.jpg")


def table(path, head, benign, malignant):
    rows = [f"{name},{malignant if bad else benign}" for name, bad in zip(IDS, MALIGNANT, strict=True)]
    Path(path).write_text("\n".join([head, *rows, ""]), encoding="utf-8")


def known(task):
    splits = task.train, task.val, task.test
    rows = [row for s in splits for row in zip(s.names, s.y.tolist(), s.suggests.tolist(), s.shortcut, strict=True)]
    return sorted((Path(name).stem[:12], y == 1, patch == 0, bool(mask.any())) for name, y, patch, mask in rows)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("inside", "ending", "file", "head", "benign", "malignant"),
    [
        ("", "", "metadata.csv", "isic_id,benign_malignant", "benign", "malignant"),
        ("", "", "metadata.csv", "isic_id,attribution,diagnosis_1", '"A, B",Benign', "C,Malignant"),
        ("", "", "metadata.csv", "isic_id,benign_malignant,diagnosis_1", "benign,", ",Malignant"),
        ("", "", "metadata.csv", "isic_id,label,diagnosis_1,has_patch", "NA,Benign.,NA", "#N/A,ｍａｌｉｇｎａｎｔ,nan"),
        ("images", "", "labels.csv", "image,label", "benign", "melanoma"),
        ("", "", "labels.csv", "image,label,MEL,BCC", "benign,0,1", "melanoma,1,0"),
        ("", "", "truth.csv", "image,MEL,NV", '0.0E+00,"1,00"', "1.0E+00,0"),
        (
            "Input/Input",
            "_downsampled",
            "GroundTruth.csv",
            "image,MEL,NV,BCC,UNK",
            "0.0,1.0,0.0,0.0",
            "0.0,0.0,1.0,0.0",
        ),
    ],
)
def test_each_layout_gives_the_same_task(inside, ending, file, head, benign, malignant, lazy):
    pictures(f"set/{inside}", ending)
    table(f"set/{file}", head, benign, malignant)
    Path("set", inside, "ATTRIBUTION.txt").write_text("someone")
    task = xk.datasets.isic("set", lazy=lazy)
    assert known(task) == list(zip(IDS, MALIGNANT, STICKER, STICKER, strict=True))
    assert task.shape == (3, 120, 160) and (len(task.train), len(task.val), len(task.test)) == (21, 3, 6)
    assert sorted(task.test_p.y.tolist()) == sorted(task.test_np.y.tolist()) == [0, 0, 1, 1]
    assert task.test_p.shortcut[:].any() and not task.test_np.shortcut[:].any()
    assert xk.obtain.oracle(task).describe() == "7 machine-made masks" and len(task.with_stickers) == 7


def test_photographs_of_one_lesion_stay_together():
    pictures("set")
    table("set/truth.csv", "image,label", "benign", "malignant")
    Path("set/about.csv").write_text("image,lesion_id\n" + "".join(f"{n},L{i % 15}\n" for i, n in enumerate(IDS)))
    task = xk.datasets.isic("set")
    train, test = ({IDS.index(Path(name).stem) % 15 for name in split.names} for split in (task.train, task.test))
    assert train and test and not train & test


def test_what_is_left_out_or_wrong_is_named():
    pictures("set")
    with pytest.raises(ValueError, match=r"give 0 diagnoses.*Expected metadata.csv"):
        xk.datasets.isic("set")
    table("set/metadata.csv", "isic_id,diagnosis_1", "Benign", "Malignant")
    text = Path("set/metadata.csv").read_text()
    Path("set/metadata.csv").write_text(text.replace("Benign", "Indeterminate", 1))
    with pytest.warns(UserWarning, match=f"1 pictures .* {IDS[1]}, are neither"):
        assert len(known(xk.datasets.isic("set"))) == COUNT - 1
    Path("set/metadata.csv").write_text(text.replace("Benign", "Bening", 1))
    with pytest.raises(ValueError, match=r"metadata.csv, line 3: diagnosis_1 is 'Bening'"):
        xk.datasets.isic("set")


def test_without_the_images_it_says_how_to_get_them(monkeypatch):
    monkeypatch.delenv("XILKIT_DATA", raising=False)
    with pytest.raises(FileNotFoundError, match=r"xk.datasets.download_isic\(\)"):
        xk.datasets.isic()


def test_the_finder_outlines_a_disc_at_the_border_and_not_one_inside():
    rows, columns = torch.meshgrid(torch.arange(144.0), torch.arange(192.0), indexing="ij")
    skin, blue = torch.tensor([0.8, 0.6, 0.55]).view(3, 1, 1), torch.tensor([0.1, 0.5, 0.8]).view(3, 1, 1)
    cut, inner = (torch.hypot(rows - 70, columns - centre) < 40 for centre in (180, 90))
    found = find_stickers(torch.where(cut, blue, skin))[0]
    assert found[cut].float().mean() > 0.98 and found.sum() < 1.2 * cut.sum()
    assert not find_stickers(torch.where(inner, blue, skin)).any() and not find_stickers(torch.zeros(3, 9, 9)).any()


@pytest.mark.slow
def test_the_finder_agrees_with_has_patch_on_images_that_it_was_not_tuned_on(real_data):
    task = xk.datasets.isic(real_data / "isic_sample", size=192)
    found, truth = [], []
    for split in (task.train, task.val, task.test):
        for name, image, patch in zip(split.names, split.x, split.suggests, strict=True):
            if hashlib.sha256(Path(name).stem.encode()).digest()[0] % 2:
                found.append(bool(find_stickers(image).any()))
                truth.append(bool(patch == 0))
    hits = sum(a and b for a, b in zip(found, truth, strict=True))
    assert hits / sum(found) >= 0.9 and hits / sum(truth) >= 0.9
    assert task.train.object.flatten(1).any(1).all()


def test_a_row_without_an_id_is_named():
    pictures("set")
    Path("set/labels.csv").write_text(f"image,label\n{IDS[0]},benign\n,malignant\n")
    with pytest.raises(ValueError, match=r"labels\.csv, line 3: the picture's id is empty"):
        xk.datasets.isic("set")


@pytest.mark.filterwarnings("error")
def test_the_encoding_of_the_metadata_can_be_given():
    pictures("set")
    rows = [f"{name},żółw,{'malignant' if bad else 'benign'}" for name, bad in zip(IDS, MALIGNANT, strict=True)]
    Path("set/metadata.csv").write_text("\n".join(["isic_id,note,diagnosis_1", *rows]), encoding="cp1250")
    assert [row[1] for row in known(xk.datasets.isic("set", encoding="cp1250"))] == MALIGNANT


def test_a_word_for_nothing_ties_no_lesions_together_and_a_patient_does():
    pictures("set")
    table("set/truth.csv", "image,label,lesion_id", "benign,NA", "malignant,")
    assert len(xk.datasets.isic("set").test) == 6
    Path("set/about.csv").write_text("image,patient_id\n" + "".join(f"{n},P{i // 2}\n" for i, n in enumerate(IDS)))
    task = xk.datasets.isic("set")
    train, test = ({IDS.index(Path(name).stem) // 2 for name in split.names} for split in (task.train, task.test))
    assert train and test and not train & test
