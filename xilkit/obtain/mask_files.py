"""Exchange a task's masks with other tools: as folders of pictures, or from the files of labelling tools."""

import base64
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from xilkit._readers.exports import Export, Labels
from xilkit._readers.masks import MAX_PIXELS, read_mask as read_mask, read_noted_mask, resize_mask
from xilkit._readers.photos import files_in, pictures_in
from xilkit._readers.picture_names import PictureNames
from xilkit._util.checks import one_of
from xilkit._util.files import PathLike, replacing
from xilkit._util.words import folded
from xilkit.obtain.feedback import KINDS, Feedback
from xilkit.obtain.masks import as_mask
from xilkit.task import Task


def write_mask(mask: Any, path: PathLike, note: str | None = None) -> None:
    """Save a mask as a PNG file, white on black. `write_masks` adds a `note`, in JSON."""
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
    drawn = [folder / name for name in files_in(folder) if name.lower().endswith(".json")] if folder.exists() else []
    for file in [*drawn, *earlier]:
        if file.suffix != ".png" or "exact" not in read_noted_mask(file, "light")[1]:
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
    """Feedback from mask pictures, or from LabelMe, COCO, Pascal VOC or CVAT files.

    `path` is one file, or a folder of them. A damaged file among others is passed over with a warning.

    kind:         "wrong" (the default) or "right", for masks whose folder or label does not say
    wrong, right: the labels of shapes that mean each; all others are left out
    ink:          "dark" or "light": which pixels are marked, in pictures that are mostly white
    """
    path, feedback = Path(path).expanduser(), Feedback(task)
    if kind is not None:
        one_of("kind", kind, KINDS)
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    for index, meant, mask, note in Export(path, PictureNames(task)).masks(kind, wrong, right, ink):
        before = feedback.get(index)
        earlier = getattr(before, meant, None)
        if earlier is not None:
            mask = earlier[0].numpy() | mask
        said: dict[str, Any] = {meant: mask, "certainty": note.get("certainty")}
        feedback.add(index, **said)
        simulated = bool(note.get("simulated") or (before and before.simulated))
        feedback.update({index: replace(feedback[index], simulated=simulated)})
    return feedback
