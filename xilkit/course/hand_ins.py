"""A hand-in: one JSON file of masks, settings and answers. It holds no code and no weights."""

import base64
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xilkit._util.checks import number, whole_number
from xilkit._util.files import PathLike, replacing
from xilkit._util.randomness import derive_seed
from xilkit.obtain.feedback import KINDS, Correction

FORMAT, VERSION = "xilkit-hand-in", 1
MAX_BYTES, MAX_NOTES = 1_000_000, 20_000  # a real one has about 5,000 bytes
SHAPE = (1, 28, 28)


@dataclass(frozen=True)
class HandIn:
    student: str
    course: str
    images: str  # the task's fingerprint
    corrections: dict[int, Correction]
    strategy: str
    strength: float | None
    kind: str
    notes: str
    exercises: dict[str, str]
    saved: float = field(default_factory=time.time)


def write(work: HandIn, folder: PathLike) -> Path:
    if len(work.notes) > MAX_NOTES:
        raise ValueError(f"The notes have {len(work.notes):,} characters, and the limit is {MAX_NOTES:,}.")
    corrections = [
        vars(correction) | {"index": index} | {kind: _packed(getattr(correction, kind)) for kind in KINDS}
        for index, correction in sorted(work.corrections.items())
    ]
    content = json.dumps({"format": FORMAT, "version": VERSION} | vars(work) | {"corrections": corrections}, indent=1)
    if len(content) > MAX_BYTES:
        raise ValueError("The hand-in would be larger than the limit of 1 MB. Remove some corrected labels.")
    name = "".join(letter if letter.isalnum() or letter in "-@" else "_" for letter in work.student)[:50]
    if name != work.student:  # two ids must not share a file
        name += f"-{derive_seed(ascii(work.student)) % 16**6:06x}"
    with replacing(path := Path(folder).expanduser() / f"{name}.hand-in.json") as file:
        file.write(content.encode())
    return path


def read(content: bytes) -> HandIn:
    """A ValueError says what is wrong with it."""
    if len(content) > MAX_BYTES:
        raise ValueError("it is larger than the limit of 1 MB")
    try:
        document = json.loads(content)
        is_ours = isinstance(document, dict) and document.get("format") == FORMAT
        if is_ours and document["version"] <= VERSION:
            return _parsed(document)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"it is damaged, or not a hand-in ({type(error).__name__}: {str(error)[:100]})") from None
    raise ValueError("it is from a newer xilkit; upgrade to grade it" if is_ours else "it is not a hand-in")


def _parsed(document: dict[str, Any]) -> HandIn:
    texts = {key: document[key] for key in ("student", "course", "images", "strategy", "kind", "notes")}
    exercises = dict(document["exercises"])
    for text in (*texts.values(), *exercises.values()):
        text.encode(errors="replace")  # fails on what is not text
    corrections = {
        whole_number("An image's index", entry["index"]): Correction(
            _unpacked(entry["wrong"]),
            _unpacked(entry["right"]),
            None if entry["label"] is None else whole_number("label", entry["label"], 0, 9),
            number("certainty", entry["certainty"], most=1),
            bool(entry["simulated"]),
        )
        for entry in document["corrections"]
    }
    strength = None if document["strength"] is None else number("strength", document["strength"])
    texts = {key: text.encode(errors="replace").decode() for key, text in texts.items()}
    return HandIn(
        corrections=corrections,
        strength=strength,
        exercises=exercises,
        saved=number("saved", document["saved"]),
        **texts,
    )


def _packed(mask: Tensor | None) -> str | None:
    return None if mask is None else base64.b64encode(np.packbits(mask.numpy()).tobytes()).decode()


def _unpacked(text: str | None) -> Tensor | None:
    if text is None:
        return None
    return torch.from_numpy(
        np.unpackbits(np.frombuffer(base64.b64decode(text, validate=True), np.uint8)).reshape(SHAPE) > 0
    )
