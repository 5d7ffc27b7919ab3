"""Find, check and read the full MNIST and Fashion-MNIST files."""

import gzip
import hashlib
import io
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from xilkit._readers.download import data_folders, download
from xilkit._util.files import PathLike, cache_folder

LIMIT = 50_000_000  # the largest file has 47 MB unpacked
FILES = {
    "train_x": "train-images-idx3-ubyte",
    "train_y": "train-labels-idx1-ubyte",
    "test_x": "t10k-images-idx3-ubyte",
    "test_y": "t10k-labels-idx1-ubyte",
}
FOLDERS = {"mnist": ["MNIST", "mnist"], "fashion_mnist": ["FashionMNIST", "fashion-mnist", "fashion_mnist"]}
MIRRORS = {
    "mnist": ["https://ossci-datasets.s3.amazonaws.com/mnist/", "https://storage.googleapis.com/cvdf-datasets/mnist/"],
    "fashion_mnist": [  # both are the publisher's; browsers distrust the second, which has no https
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ],
}
# Of the unpacked files: copies that were compressed again are common, and as good.
MD5 = {
    "mnist": {
        "train_x": "6bbc9ace898e44ae57da46a324031adb",
        "train_y": "a25bea736e30d166cdddb491f175f624",
        "test_x": "2646ac647ad5339dbf082846283269ea",
        "test_y": "27ae3e4e09519cfbb04c329615203637",
    },
    "fashion_mnist": {
        "train_x": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "train_y": "9018921c3c673c538a1fc5bad174d6f9",
        "test_x": "8181f5470baa50b63fa0f6fddb340f0a",
        "test_y": "15d484375f8d13e6eb1aabb0c3f46965",
    },
}
DEBIAN = Path("/usr/share/datasets")  # where the package dataset-fashion-mnist puts its files


class OtherSet(ValueError):
    """MNIST and Fashion-MNIST use the same file names."""


def load(source: str, folder: PathLike | None = None) -> dict[str, np.ndarray]:
    """train_x, test_x: uint8 (N, 28, 28); train_y, test_y: uint8 (N,)."""
    return {part: _load_part(source, part, folder) for part in FILES}


def _load_part(source: str, part: str, folder: PathLike | None) -> np.ndarray:
    parse = partial(_parse, source, part)
    roots = [Path(folder).expanduser()] if folder is not None else [*data_folders(), DEBIAN]
    for path in _copies(roots, source, part):
        try:
            with open(path, "rb") as file:
                return parse(file.read(LIMIT))
        except OtherSet:
            continue
        except ValueError as error:
            raise ValueError(f"{path} cannot be used: {error}. Delete it or fetch it again.") from None
    if folder is not None:
        raise FileNotFoundError(
            f"{folder} does not hold {source}'s {FILES[part]}.gz. Leave out `folder` to download it."
        )
    target = cache_folder() / FOLDERS[source][0] / "raw" / f"{FILES[part]}.gz"
    whole_set = [f"{MIRRORS[source][0]}{name}.gz" for name in FILES.values()]
    download([mirror + target.name for mirror in MIRRORS[source]], target, parse, LIMIT, whole_set)
    return parse(target.read_bytes())


def _copies(roots: list[Path], source: str, part: str) -> list[Path]:
    """The layouts of torchvision, Debian and Kaggle, packed or unpacked."""
    folders = [root / name / raw for root in roots for name in [*FOLDERS[source], ""] for raw in ("raw", "")]
    names = [name + ending for name in (FILES[part], FILES[part].replace("-idx", ".idx")) for ending in ("", ".gz")]
    return [folder / name for folder in folders for name in names if (folder / name).is_file()]


def _parse(source: str, part: str, content: bytes) -> np.ndarray:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(LIMIT)
        except (EOFError, OSError, zlib.error):
            raise ValueError("it is cut short or damaged") from None
    checksum = hashlib.md5(content, usedforsecurity=False).hexdigest()
    if checksum != MD5[source][part]:
        if any(checksum == sums[part] for sums in MD5.values()):
            raise OtherSet(f"it does not belong to {source}")
        raise ValueError("its checksum is wrong")
    if part.endswith("_y"):
        return np.frombuffer(content, np.uint8, offset=8)
    return np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28)
