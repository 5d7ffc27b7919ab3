"""Exchange a task's masks with other tools: as folders of pictures, or from LabelMe and COCO files."""

import base64
import json
import posixpath
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from xilkit._readers.annotations import Drawing, read_drawings
from xilkit._readers.masks import MAX_PIXELS, read_mask as read_mask, read_note, resize_mask
from xilkit._readers.photos import JUNK, pictures_in
from xilkit._readers.picture_names import PictureNames, folded, stem_of
from xilkit._util.checks import one_of
from xilkit._util.files import PathLike, replacing
from xilkit.obtain.feedback import KINDS, Feedback
from xilkit.obtain.masks import as_mask
from xilkit.task import Task

USUAL_LABELS = {"wrong": "wrong", "ignore": "wrong", "ignore this": "wrong", "right": "right", "look here": "right"}

Labels = str | Iterable[str] | None
# A training image's index (None for any other image), the kind, a mask of the task's (H, W), and our note.
Found = tuple[int | None, str, np.ndarray | None, dict[str, Any]]


def write_mask(mask: Any, path: PathLike, note: str | None = None) -> None:
    """Save a mask as a PNG file, white on black. `read_note` gives the note back."""
    texts = PngImagePlugin.PngInfo()
    texts.add_text("ink", "light")
    if note is not None:
        texts.add_text("xilkit", note, zip=True)
    with replacing(path) as file:
        Image.fromarray(as_mask(mask)[0].numpy().astype(np.uint8) * 255).save(file, "PNG", pnginfo=texts)


def write_masks(feedback: Feedback, folder: PathLike) -> Path:
    """Save folder/wrong/<name>.png and folder/right/<name>.png, in place of an earlier export. Labels are not saved.

    Each has its picture's name and upright size, or else the image's index and the task's size.
    """
    folder, task, pictures = Path(folder).expanduser(), feedback.task, PictureNames(feedback.task)
    if task.folder is not None and folder.resolve().is_relative_to(task.folder.resolve()):
        raise ValueError(f"{folder} is in the task's folder, where masks would be taken for pictures. Choose another.")
    earlier = [folder / name for name in pictures_in(folder)] if folder.exists() else []
    for file in [*_json_files(folder), *earlier]:
        if read_note(file) is None or "exact" not in _read_picture(file)[1]:
            raise FileExistsError(
                f"{file} was not written by write_masks, or has been edited since, and would be replaced or mixed "
                "with these masks. Move it away, or choose another folder."
            )
    written = []
    for index, correction in feedback.items():
        for kind in KINDS:
            if getattr(correction, kind) is None:
                continue
            mask, size = getattr(correction, kind)[0].cpu().numpy(), pictures.size(index)
            note = {"simulated": correction.simulated, "certainty": correction.certainty, "shape": mask.shape}
            note["bits"] = base64.b64encode(np.packbits(mask).tobytes()).decode()  # a smaller picture loses some
            if task.train.names is None:  # an index means nothing for other images
                note |= {"task": task.name, "fingerprint": task.fingerprint}
            file = folder / kind / f"{pictures.mask_name(index)}.png"
            write_mask(resize_mask(mask, size) if size[0] * size[1] <= MAX_PIXELS else mask, file, json.dumps(note))
            written.append(file)
    alike = {folded(str(file)): file for file in written}
    for file in set(earlier) - set(written):
        twin = alike.get(folded(str(file)))
        if twin is None or not twin.samefile(file):  # some disks ignore letter case
            file.unlink()
    for kind in KINDS:
        (folder / kind).mkdir(parents=True, exist_ok=True)
    return folder


def read_masks(
    task: Task,
    path: PathLike,
    *,
    kind: str | None = None,
    wrong: Labels = None,
    right: Labels = None,
    ink: str | None = None,
) -> Feedback:
    """Feedback from mask pictures, LabelMe files or a COCO file. `path` is one file, or a folder of them.

    kind:         "wrong" (the default) or "right", for masks whose folder or label does not say
    wrong, right: the LabelMe labels or COCO categories that mean each; all others are left out
    ink:          "dark" or "light": which pixels are marked, in pictures that are mostly white
    """
    path, pictures = Path(path).expanduser(), PictureNames(task)
    if kind is not None:
        one_of("kind", kind, KINDS)
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    contents = [read_drawings(file) for file in _json_files(path)]
    if any(content is not None for content in contents):
        drawings = [drawing for content in contents for drawing in content or []]
        found = _from_drawings(pictures, drawings, _meanings(path, drawings, kind, wrong, right))
    elif path.is_file() and contents:
        raise ValueError(f'{path} is neither a LabelMe file (with "shapes") nor a COCO file (with "annotations").')
    elif wrong is not None or right is not None:
        raise ValueError(
            f"wrong= and right= choose labels in JSON files, and {path} has none. For pictures, use kind=."
        )
    else:
        found = _from_pictures(pictures, path, kind, ink)

    feedback, passed_over = Feedback(task), 0
    for index, meant, mask, note in found:
        if index is None:
            passed_over += 1
            continue
        before = feedback.get(index)
        earlier = getattr(before, meant, None)
        if earlier is not None:
            mask = earlier[0].numpy() | mask
        said: dict[str, Any] = {meant: mask, "certainty": note.get("certainty")}
        feedback.add(index, **said)
        simulated = bool(note.get("simulated") or (before and before.simulated))
        feedback.update({index: replace(feedback[index], simulated=simulated)})
    if passed_over:
        message = f"Passed over {passed_over:,} of the masks in {path}: they are of validation or test pictures."
        warnings.warn(message, stacklevel=2)
    return feedback


def _json_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if path.suffix.lower() == ".json" else []
    files = sorted(path.rglob("*.[jJ][sS][oO][nN]"))
    return [file for file in files if not any(part.startswith(JUNK) for part in file.relative_to(path).parts)]


def _from_pictures(pictures: PictureNames, path: Path, kind: str | None, ink: str | None) -> Iterator[Found]:
    folder, names = (path.parent, [path.name]) if path.is_file() else (path, pictures_in(path))
    if not names and not all((folder / each).is_dir() for each in KINDS):
        raise ValueError(f"{path} holds no mask pictures, LabelMe files or COCO files.")
    if kind is None and folded(folder.name) in KINDS and folded(folder.name) not in pictures.folders:
        kind = folded(folder.name)
    for name in names:
        file, stem, meant = folder / name, stem_of(name), kind or "wrong"
        top, _, rest = stem.partition("/")
        if rest and folded(top) in KINDS and not pictures.has(stem):  # "right" may also be the name of a class
            stem, meant = rest, folded(top)
        index = pictures.find(stem, file)
        if index is None:
            yield None, meant, None, {}
            continue
        if pictures.task.folder is not None and file.samefile(pictures.task.folder / pictures.names[index]):
            raise ValueError(f"{file} is one of the task's pictures, not a mask. Give a folder of masks alone.")
        mask, note = _read_picture(file, ink)
        pictures.check_same_images(note, file)
        pictures.check_size(index, mask.shape, file)
        exact = "exact" in note and note["exact"].shape == pictures.shape
        yield index, meant, note["exact"] if exact else resize_mask(mask, pictures.shape), note


def _read_picture(file: Path, ink: str | None = None) -> tuple[np.ndarray, dict[str, Any]]:
    """bool (H, W), and our note. If nobody has edited the picture, note["exact"] is the mask it was made from."""
    try:
        note = dict(json.loads(read_note(file) or "{}"))
        bits = np.unpackbits(np.frombuffer(base64.b64decode(note["bits"]), np.uint8))
        height, width = note["shape"]
        exact = bits[: height * width].reshape(height, width) > 0
    except (ValueError, KeyError, TypeError):
        return read_mask(file, ink)[0].numpy(), {}
    mask = read_mask(file)[0].numpy()
    if np.array_equal(resize_mask(exact, mask.shape), mask):
        note["exact"] = exact
    return mask, note


def _from_drawings(pictures: PictureNames, drawings: list[Drawing], meanings: dict[str, str]) -> Iterator[Found]:
    for drawing in drawings:
        for kind in KINDS:
            shapes = [shape for shape in drawing.shapes if meanings.get(_label(shape.label)) == kind]
            if not shapes:
                continue
            name = drawing.picture.replace("\\", "/")
            if not drawing.coco:  # LabelMe's paths start from the JSON file
                name = posixpath.join(drawing.file.resolve().parent.as_posix(), name)
            where = f"{drawing.file} (for {drawing.picture})"
            index = pictures.find(posixpath.normpath(name), where, suffixed=True)
            if index is None:
                yield None, kind, None, {}
                continue
            size = drawing.size or pictures.size(index)
            pictures.check_size(index, size, where)
            yield index, kind, resize_mask(drawing.paint(shapes, size), pictures.shape), {}


def _meanings(path: Path, drawings: list[Drawing], kind: str | None, wrong: Labels, right: Labels) -> dict[str, str]:
    """Label -> "wrong" or "right"."""
    found = {_label(shape.label): shape.label for drawing in drawings for shape in drawing.shapes}
    listed = ", ".join(repr(label[:40]) for label in sorted(found.values())[:100]) or "none"
    if wrong is None and right is None:
        others = found.keys() - USUAL_LABELS.keys()
        if len(others) > 1 or (others and len(found) > 1 and kind is None):
            raise ValueError(f"{path} has the labels {listed}. Say which mean what, with wrong=[...] and right=[...].")
        return USUAL_LABELS | dict.fromkeys(others, kind or "wrong")
    meanings: dict[str, str] = {}
    for meant, labels in (("wrong", wrong), ("right", right)):
        if isinstance(labels, str):
            labels = [labels]
        for label in labels or []:
            if _label(label) not in found:
                raise ValueError(f"Nothing in {path} has the label {label!r}. Labels found: {listed}.")
            if meanings.setdefault(_label(label), meant) != meant:
                raise ValueError(f"The label {label!r} is in both wrong= and right=.")
    return meanings


def _label(text: str) -> str:
    return " ".join(re.split(r"[\s_-]+", folded(str(text)).strip()))
