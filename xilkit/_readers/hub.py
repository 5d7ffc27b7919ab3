"""Pretrained weights: from the Hugging Face hub, from torchvision, or from your own disk. No code in them is run."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from xilkit._readers.download import by_hand, data_folders, download
from xilkit._util.files import PathLike, cache_folder

WEIGHTS = "model.safetensors"
MAX_BYTES = 1_000_000_000  # of a download from torchvision; VGG16 has 553 MB


def files(source: PathLike, *names: str) -> list[Path]:
    """`source` is a file, a folder that holds `names`, or a model on the hub. Only a first use needs the network."""
    path = Path(source).expanduser()
    is_model_name = isinstance(source, str) and source.count("/") == 1 and not source.endswith(".safetensors")
    if is_model_name and not path.exists():
        return [_of_model(str(source), name, names) for name in names]
    found = [path / name if path.is_dir() else path for name in names]
    for file in found:
        if not file.is_file():
            raise FileNotFoundError(f"There is no file {file}.")
    return found


def _of_model(model: str, name: str, whole_set: Sequence[str]) -> Path:
    for folder in data_folders():
        if (folder / model / name).is_file():
            return folder / model / name
    try:
        cached = huggingface_hub.try_to_load_from_cache(model, name)
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(model, name))
    except Exception as error:  # the hub's client has many errors of its own
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        urls = [f"https://huggingface.co/{model}/resolve/main/{each}" for each in whole_set]
        raise ConnectionError(
            f"Could not download {name} of {model} ({cause[:200]}). Check the name and the network, "
            f"or pass None, to start from random numbers. {by_hand(urls, cache_folder() / model)}"
        ) from error


def tensors(source: PathLike) -> dict[str, Tensor]:
    (path,) = files(source, WEIGHTS)
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ValueError(
            f"{path} is not a whole .safetensors file ({error}). Download it again, or write one with "
            "safetensors.torch.save_file(model.state_dict(), path)."
        ) from None


def torchvision_tensors(url: str) -> dict[str, Tensor]:
    """Not by torchvision's own download, which never tries again, and has no certificates on python.org's macOS."""
    name = url.rpartition("/")[2]
    digest = Path(name).stem.rpartition("-")[2]  # the name ends in the start of the file's SHA-256

    def check(content: bytes) -> None:
        if not hashlib.sha256(content).hexdigest().startswith(digest):
            raise ValueError("its checksum is wrong")

    copies = [folder / name for folder in (*data_folders(), Path(torch.hub.get_dir(), "checkpoints"))]
    path = next((copy for copy in copies if copy.is_file()), None)
    if path is None:
        path = cache_folder() / name
        download([url], path, check, MAX_BYTES)
    try:
        check(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} cannot be used: {error}. Delete it or fetch it again.") from None
    return torch.load(path, weights_only=True)
