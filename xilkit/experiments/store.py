"""A folder of results: a JSON file for each finished run, and a checkpoint for each unfinished one."""

import json
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, model_validator

from xilkit._util.files import PathLike, replacing
from xilkit._util.stored import Newer, StoredFile, Unreadable
from xilkit.experiments.settings import Settings

Result = dict[str, Any]
# By rule 1, blank maps counted in wr's threshold. Before rule 3, the paper's preset did not take wr as its authors do.
WR_RULE = 3


class ResultFile(StoredFile):
    """The checksum vouches for the fields that are not listed, such as the scores."""

    FORMAT, MAX_BYTES = "xilkit-result", 10_000_000  # a result has a few thousand
    IF_DAMAGED = "It is not used, and a sweep makes it again."
    model_config = ConfigDict(extra="allow")

    settings: dict[str, Any]
    status: Literal["finished", "diverged", "raised"]
    explained: bool = False  # a run whose worker was lost does not say

    @model_validator(mode="before")
    @classmethod
    def _is_unchanged(cls, result: Result) -> Result:
        if result.get("checksum") != _checksum(result):
            raise ValueError("its checksum is wrong")
        return result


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
        result = _parse(ResultFile.bytes_of(path), path) if path.exists() else None
        if result and result["settings"] != settings.record:
            warnings.warn(f"{path} was made under other settings. {ResultFile.IF_DAMAGED}", stacklevel=2)
            return None
        return result

    def __iter__(self) -> Iterator[Result]:
        if self.folder.is_file():
            with open(self.folder, "rb") as file:
                lines = enumerate(iter(lambda: file.readline(ResultFile.MAX_BYTES + 1), b""), start=1)
                found = [_parse(line, f"{self.folder}, line {number}") for number, line in lines if line.strip()]
        else:
            paths = (path for path in sorted(self.folder.glob("*.json")) if not path.name.startswith("."))
            found = [_parse(ResultFile.bytes_of(path), path) for path in paths]
        return filter(None, found)

    @cached_property
    def _joined(self) -> dict[str, Result]:
        return {json.dumps(result["settings"], sort_keys=True): result for result in self}

    def write(self, settings: Settings, result: Result) -> None:
        whole = ResultFile.header() | {"settings": settings.record} | result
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


def _parse(content: bytes, name: PathLike) -> Result | None:
    try:
        return _with_todays_wr(dict(ResultFile.parse(content, name)))
    except Newer as error:
        raise ValueError(f"{error} Or choose another results folder.") from None
    except Unreadable as error:
        warnings.warn(str(error), stacklevel=2)
        return None


def _with_todays_wr(result: Result) -> Result:
    """Scores that today's rule would change move to `outdated`. No table shows them, and a sweep makes them again."""
    rule, scores = result.get("wr_rule", 1), dict(result.get("scores", {}))
    outdated: dict[str, float] = {}
    is_paper = result["settings"].get("preset") == "paper"
    for explainer in [name.removeprefix("wr_") for name in scores if name.startswith("wr_")]:
        names = [name for name in (f"wr_{explainer}", f"chance_{explainer}") if name in scores]
        if (rule < WR_RULE and is_paper) or (rule == 1 and scores.get(f"left_out_{explainer}")):
            outdated |= {name: scores.pop(name) for name in names}
        elif scores.get(f"chance_{explainer}") == 0:  # all of its maps were blank, so its 0 stands for no value
            scores = {name: value for name, value in scores.items() if name not in names}
    return result | {"scores": scores} | ({"outdated": outdated} if outdated else {}) if "scores" in result else result
