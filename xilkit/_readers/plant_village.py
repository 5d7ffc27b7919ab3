"""The apple leaves of PlantVillage, in the layout of the publisher's repository, and a download of only those."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from xilkit._readers.download import data_folders
from xilkit._readers.photos import pictures_in
from xilkit._readers.tables import read_table
from xilkit._util.files import PathLike, cache_folder

NAME, COMMIT = "PlantVillage-Dataset", "40789680ba2e6382608dba47b397688fcbd0d04a"
REPOSITORY = f"https://github.com/spMohanty/{NAME}"
# Each class's folder, and the table that says which leaf each of its photographs shows.
TABLES = {"Apple___Apple_scab": "Apple_Scab.csv", "Apple___Cedar_apple_rust": "Apple_Cedar Apple Rust.csv"}
TABLE_FOLDER = "leaf_grouping/leaf_maps"
FOLDERS = [TABLE_FOLDER, *(f"raw/{kind}/{disease}" for kind in ("color", "segmented") for disease in TABLES)]
BY_HAND = f"""To do it by hand, run
  git clone --filter=blob:none --sparse {REPOSITORY}
  git -C {NAME} sparse-checkout set {" ".join(FOLDERS)}
  git -C {NAME} checkout {COMMIT}
and pass that folder: xk.datasets.apple_leaves("{NAME}")."""


class Photograph(NamedTuple):
    name: str  # inside the repository's folder
    cut_out: Path
    label: int
    leaf: str


def photographs(root: Path) -> list[Photograph]:
    found = []
    for label, (disease, table) in enumerate(TABLES.items()):
        rows = read_table(root / TABLE_FOLDER / table, {"file": ["File Name"], "leaf": ["Leaf #"]})
        leaves = {_shot(row["file"]): row["leaf"].removesuffix(".0") for row in rows}  # Excel drops the ".0"
        cut_outs = {_shot(name): name for name in pictures_in(root / "raw/segmented" / disease)}
        for name in pictures_in(root / "raw/color" / disease):
            shot = _shot(name)
            if shot not in cut_outs:
                raise ValueError(f"{root / 'raw/segmented' / disease} lacks the cut-out of {name}. {BY_HAND}")
            if shot not in leaves:
                raise ValueError(f"{root / TABLE_FOLDER / table} does not say which leaf {name} shows. {BY_HAND}")
            cut_out = root / "raw/segmented" / disease / cut_outs[shot]
            found.append(Photograph(f"raw/color/{disease}/{name}", cut_out, label, f"{disease} {leaves[shot]}"))
    return found


def _shot(file: str) -> str:
    """The camera's name for it, which a photograph, its cut-out and its row in the table share."""
    return Path(file).stem.rpartition("___")[2].removesuffix("_final_masked").casefold()


def find(folder: PathLike | None) -> Path:
    """The repository's folder: this one or one inside it; by default in XILKIT_DATA, or else downloaded."""
    if folder is not None:
        given = Path(folder).expanduser().absolute()
        for place in (given, *sorted(given.glob(f"{NAME}*"))):  # GitHub's zip adds the branch to the name
            if _is_whole(place):
                return place
        lacking = next((name for name in FOLDERS if not (given / name).is_dir()), "some of its files")
        raise FileNotFoundError(f"{given} lacks {lacking}. Leave out `folder` to download the leaves. {BY_HAND}")
    for place in data_folders():
        if _is_whole(place / NAME):
            return (place / NAME).absolute()
    download(cache_folder() / NAME)
    return (cache_folder() / NAME).absolute()


def _is_whole(root: Path) -> bool:
    is_cut_short = (root / "unfinished-download.json").exists()  # a cache may hold such a folder
    return all((root / name).is_dir() for name in FOLDERS) and not is_cut_short


def download(root: Path) -> None:
    """A sparse clone of about 20 MB. The repository has gigabytes, and GitHub limits requests for single files."""
    clone = root.with_name(f"{root.name}.part")
    commands = [
        ["init"],
        ["remote", "add", "origin", REPOSITORY],
        ["sparse-checkout", "set", *FOLDERS],
        ["fetch", "--depth=1", "--filter=blob:none", "origin", COMMIT],
        ["checkout", COMMIT],
    ]
    print(f"Fetching the apple leaves into {root}", flush=True)
    no_prompt = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    try:
        shutil.rmtree(clone, ignore_errors=True)
        clone.mkdir(parents=True, exist_ok=True)
        for command in commands:
            subprocess.run(["git", *command], cwd=clone, env=no_prompt, check=True, capture_output=True, text=True)
        shutil.rmtree(root, ignore_errors=True)
        clone.rename(root)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", None) or error
        raise ConnectionError(f"Could not fetch the apple leaves, which takes git: {cause}\n{BY_HAND}") from None
