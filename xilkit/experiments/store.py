"""A folder of results: a JSON file for each finished run, and a checkpoint for each unfinished one."""

import json
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from xilkit._util.files import PathLike, replacing
from xilkit.experiments.settings import Settings

FORMAT, VERSION = "xilkit-result", 1
MAX_BYTES = 10_000_000  # a result has a few thousand
Result = dict[str, Any]


class Store:
    """`folder` may also be a .jsonl file, which is result files joined into one, for reading only."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def path(self, settings: Settings, suffix: str = ".json") -> Path:
        return self.folder / f"{settings.key}{suffix}"

    def read(self, settings: Settings) -> Result | None:
        """The stored result, if there is a whole one that was made under these very settings."""
        if self.folder.is_file():
            return self._joined.get(json.dumps(settings.record, sort_keys=True))
        path = self.path(settings)
        return _parse(_start_of(path), str(path), settings) if path.exists() else None

    def __iter__(self) -> Iterator[Result]:
        if self.folder.is_file():
            with open(self.folder, "rb") as file:
                lines = enumerate(iter(lambda: file.readline(MAX_BYTES + 1), b""), start=1)
                found = [_parse(line, f"{self.folder}, line {number}") for number, line in lines if line.strip()]
        else:
            paths = (path for path in sorted(self.folder.glob("*.json")) if not path.name.startswith("."))
            found = [_parse(_start_of(path), str(path)) for path in paths]
        return filter(None, found)

    @cached_property
    def _joined(self) -> dict[str, Result]:
        return {json.dumps(result["settings"], sort_keys=True): result for result in self}

    def write(self, settings: Settings, result: Result) -> None:
        whole = {"format": FORMAT, "version": VERSION, "settings": settings.record} | result
        with replacing(self.path(settings)) as file:
            file.write(json.dumps(whole | {"checksum": _checksum(whole)}).encode() + b"\n")

    def write_arrays(self, settings: Settings, suffix: str, arrays: dict[str, np.ndarray]) -> None:
        with replacing(self.path(settings, suffix)) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]

    def read_arrays(self, settings: Settings, suffix: str) -> dict[str, np.ndarray] | None:
        path = self.path(settings, suffix)
        try:
            with open(path, "rb") as file, np.load(file, allow_pickle=False) as arrays:
                return dict(arrays)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            warnings.warn(f"{path} is damaged, so its run starts again.", stacklevel=2)
            return None


def _checksum(result: Result) -> int:
    return zlib.crc32(json.dumps({k: v for k, v in result.items() if k != "checksum"}, sort_keys=True).encode())


def _start_of(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(MAX_BYTES + 1)


def _parse(content: bytes, name: str, settings: Settings | None = None) -> Result | None:
    try:
        if len(content) > MAX_BYTES:
            raise ValueError("it is larger than the limit of 10 MB")
        result = json.loads(content)
        if result["format"] != FORMAT:
            raise ValueError("it is not a result")
        if result["version"] <= VERSION:
            if result["checksum"] != _checksum(result):
                raise ValueError("its checksum is wrong")
            if settings and result["settings"] != settings.record:
                raise ValueError("it was made under other settings")
            return result
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        warnings.warn(f"{name} is damaged ({error}), so it is not used. A sweep makes it again.", stacklevel=2)
        return None
    raise ValueError(f"{name} is from a newer xilkit. Upgrade, or choose another results folder.")
