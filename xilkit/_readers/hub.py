"""Pretrained weights, from the Hugging Face hub or from your own disk. They are never unpickled."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from xilkit._util.files import PathLike


@contextmanager
def fetching(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each client has errors of its own
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ConnectionError(
            f"Could not download {what} ({cause[:200]}). Check the name and the network; "
            "or give the path of a copy; or pass None, to start from random numbers."
        ) from error


def file(source: PathLike, name: str) -> Path:
    """`source` is a file, a folder that holds `name`, or a model on the hub. Only a first use needs the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    path = Path(source).expanduser()
    is_model_name = isinstance(source, str) and source.count("/") == 1 and not source.endswith(".safetensors")
    if path.exists() or not is_model_name:
        found = path / name if path.is_dir() else path
        if not found.is_file():
            raise FileNotFoundError(f"There is no file {found}.")
        return found
    with fetching(f"{name} of {source}"):
        cached = try_to_load_from_cache(str(source), name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(str(source), name))


def tensors(source: PathLike) -> dict[str, Tensor]:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    path = file(source, "model.safetensors")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ValueError(
            f"{path} is not a whole .safetensors file ({error}). Download it again, or write one with "
            "safetensors.torch.save_file(model.state_dict(), path)."
        ) from None
