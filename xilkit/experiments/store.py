"""A folder of results: a JSON file for each finished run, and a checkpoint for each unfinished one."""

import json
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, model_validator

from xilkit._util.files import PathLike, replacing
from xilkit._util.stored import Newer, StoredFile, Unreadable
from xilkit.experiments.settings import Settings, key_of

Result = dict[str, Any]
Results = dict[str, Result]  # by the key of their settings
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

    def read(self) -> Results:
        """All that are whole. A damaged one is named in a warning."""
        results = {}
        for content, name in self._contents():
            try:
                result = dict(ResultFile.parse(content, name))
                results[key_of(result["settings"])] = _with_todays_wr(result)
            except Newer as error:
                raise ValueError(f"{error} Or choose another results folder.") from None
            except Unreadable as error:
                warnings.warn(str(error), stacklevel=2)
        return results

    def _contents(self) -> Iterator[tuple[bytes, PathLike]]:
        if self.folder.is_file():
            with open(self.folder, "rb") as file:
                lines = enumerate(iter(lambda: file.readline(ResultFile.MAX_BYTES + 1), b""), start=1)
                yield from ((line, f"{self.folder}, line {number}") for number, line in lines if line.strip())
        else:
            yield from ((ResultFile.bytes_of(path), path) for path in sorted(self.folder.glob("[!.]*.json")))

    def write(self, settings: Settings, result: Result) -> None:
        whole = ResultFile.header() | {"settings": settings.record} | result
        with replacing(self.folder / f"{settings.key}.json") as file:
            file.write(json.dumps(whole | {"checksum": _checksum(whole)}).encode() + b"\n")

    def checkpoint(self, settings: Settings) -> Path:
        return self.folder / f"{settings.resumable.key}.checkpoint.npz"

    def write_checkpoint(self, settings: Settings, arrays: dict[str, Any]) -> None:
        # A worker on another machine may not have this folder.
        with suppress(OSError), replacing(self.checkpoint(settings)) as file:
            np.savez(file, **arrays)

    def read_checkpoint(self, settings: Settings) -> dict[str, np.ndarray]:
        try:
            with open(self.checkpoint(settings), "rb") as file, np.load(file, allow_pickle=False) as arrays:
                return dict(arrays)
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            warnings.warn(f"{self.checkpoint(settings)} is damaged, so its run starts again.", stacklevel=2)
            return {}


def _checksum(result: Result) -> int:
    return zlib.crc32(json.dumps({k: v for k, v in result.items() if k != "checksum"}, sort_keys=True).encode())


def _with_todays_wr(result: Result) -> Result:
    """Scores that today's rule would change move to `outdated`. No table shows them, and a sweep makes them again."""
    rule, scores = result.get("wr_rule", 1), dict(result.get("scores", {}))
    outdated: dict[str, float] = {}
    is_paper = result["settings"]["preset"] == "paper"
    for explainer in [name.removeprefix("wr_") for name in scores if name.startswith("wr_")]:
        names = [name for name in (f"wr_{explainer}", f"chance_{explainer}") if name in scores]
        if (rule < WR_RULE and is_paper) or (rule == 1 and scores.get(f"left_out_{explainer}")):
            outdated |= {name: scores.pop(name) for name in names}
        elif scores.get(f"chance_{explainer}") == 0:  # all of its maps were blank, so its 0 stands for no value
            scores = {name: value for name, value in scores.items() if name not in names}
    return result | {"scores": scores, "outdated": outdated}
