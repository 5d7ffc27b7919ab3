"""The publisher is a local git repository here, with a few made-up leaves in its layout."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import xilkit as xk
from xilkit._readers import plant_village


def write_leaves(root):
    rows, columns = np.indices((64, 64))
    leaf = (np.hypot(rows - 32, columns - 32) < 20)[..., None]
    for label, (disease, table) in enumerate(plant_village.TABLES.items()):
        lines = ['"File Name","Leaf #"', '"Not in raw.JPG","99.0"']
        for number in range(10):
            name = f"FREC {disease[-4:]} {number}"
            lines.append(f'"{name}.JPG","{number // 2}.0"')
            for kind, paper, ending in (
                ("color", (90 + 60 * label, 90, 150), ".JPG"),
                ("segmented", 0, "_final_masked.jpg"),
            ):
                path = root / "raw" / kind / disease / f"{kind[0]}-{number}___{name}{ending}"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.where(leaf, (40, 100 + 9 * number, 40), paper).astype(np.uint8)).save(path, "JPEG")
        (root / plant_village.TABLE_FOLDER).mkdir(parents=True, exist_ok=True)
        (root / plant_village.TABLE_FOLDER / table).write_text("\n".join(lines))
    (root / plant_village.TABLE_FOLDER / "Peach.csv").write_text("not wanted")
    return root


@pytest.fixture
def publisher(monkeypatch):
    def git(*words):
        author = ["-c", "user.name=a", "-c", "user.email=a@b"]
        return subprocess.check_output(["git", *author, *words], cwd="site", text=True)

    (write_leaves(Path("site")) / "raw/color/Peach___healthy").mkdir()
    Path("site/raw/color/Peach___healthy/1.JPG").write_text("not wanted")
    for command in ("init", "config uploadpack.allowFilter true", "add .", "commit -m leaves"):
        git(*command.split())
    monkeypatch.delenv("XILKIT_DATA", raising=False)
    monkeypatch.setattr(plant_village, "REPOSITORY", Path("site").absolute().as_uri())
    monkeypatch.setattr(plant_village, "COMMIT", git("rev-parse", "HEAD").strip())


def test_the_download_takes_only_these_folders_once_and_equals_the_folder(publisher):
    task = xk.datasets.apple_leaves(size=16)
    assert not (task.folder / "raw/color/Peach___healthy").exists()
    assert xk.datasets.apple_leaves("site", size=16).train.x.equal(task.train.x)
    assert task.train.object[:, 0, 8, 8].all() and task.train.shortcut[:, 0, 0, 0].all()
    shutil.rmtree("site")
    assert xk.datasets.apple_leaves(size=16).fingerprint == task.fingerprint


def test_a_download_that_fails_leaves_nothing_that_passes_for_the_leaves(publisher):
    Path("site").rename("away")
    with pytest.raises(ConnectionError, match=r"(?s)Could not fetch.*sparse-checkout"):
        xk.datasets.apple_leaves()
    assert not Path("cache/PlantVillage-Dataset").exists()
    Path("away").rename("site")
    assert len(xk.datasets.apple_leaves().train) == 12


def test_a_folder_may_be_githubs_zip_and_its_faults_are_named():
    root = write_leaves(Path("downloads/PlantVillage-Dataset-master"))
    usual = xk.datasets.apple_leaves("downloads", size=8)
    table = root / plant_village.TABLE_FOLDER / "Apple_Scab.csv"
    table.write_text(table.read_text().replace('.0"', '"').replace(",", ";"), encoding="utf-8-sig")  # through Excel
    assert xk.datasets.apple_leaves(root, size=8).train.names == usual.train.names
    table.write_text("\n".join(table.read_text().splitlines()[:-1]))
    with pytest.raises(ValueError, match=r"does not say which leaf .*9\.JPG shows"):
        xk.datasets.apple_leaves(root)
    next((root / "raw/segmented/Apple___Apple_scab").glob("*0_final*")).unlink()
    with pytest.raises(ValueError, match="lacks the cut-out of"):
        xk.datasets.apple_leaves(root)
    shutil.rmtree(root / "raw/segmented")
    with pytest.raises(FileNotFoundError, match="lacks raw/segmented"):
        xk.datasets.apple_leaves(root)


def test_no_real_leaf_is_in_two_splits_and_the_paper_gives_the_class_away(leaves):
    shows = {each.name: each.leaf for each in plant_village.photographs(leaves.folder)}
    parts = [{shows[name] for name in split.names} for split in (leaves.train, leaves.val, leaves.test)]
    assert len(shows) == 905 and sum(map(len, parts)) == len(set().union(*parts)) == 177
    train = leaves.train
    assert train.object.equal(~train.shortcut) and leaves.shape == (3, 48, 48) and len(set(train.y[:12].tolist())) == 2
    blue = ((train.x[:, 2] - train.x[:, 0]) * train.shortcut[:, 0]).sum((1, 2)) / train.shortcut.sum((1, 2, 3))
    assert (blue[train.y == 0, None] > blue[train.y == 1]).float().mean() > 0.97
