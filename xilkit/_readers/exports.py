"""The masks in what a labelling tool has exported: one file, or a folder of pictures, JSON or XML files."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from xilkit._readers.annotations import Drawing, read_drawings
from xilkit._readers.masks import is_copy, looks_drawn, read_noted_mask, resize_mask
from xilkit._readers.names import stem_of
from xilkit._readers.photos import files_in, pictures_in
from xilkit._readers.picture_names import PictureNames
from xilkit._readers.xml_annotations import read_xml_drawings
from xilkit._util.stored import Unreadable
from xilkit._util.words import folded

KINDS = ("wrong", "right")
USUAL_LABELS = {"wrong": "wrong", "ignore": "wrong", "ignore this": "wrong", "right": "right", "look here": "right"}
WAY_OUT = "Export the masks as COCO, Pascal VOC or PNG pictures."
COPIES, HELD_OUT = "Passed over copies of the pictures", "Passed over masks of validation or test pictures"

Labels = str | Iterable[str] | None
Found = tuple[int, str, np.ndarray, dict[str, Any]]  # a training image's index, the kind, bool (H, W), and our note


class Export:
    """One file or folder. It keeps track of what it passes over, in order to warn once of each sort."""

    def __init__(self, path: Path, pictures: PictureNames) -> None:
        self.path, self.pictures = path, pictures
        self._damaged: list[str] = []
        self._remarks: dict[str, list[object]] = defaultdict(list)  # each with the places where it applies

    def masks(self, kind: str | None, wrong: Labels, right: Labels, ink: str | None) -> list[Found]:
        """The arguments are those of `read_masks`."""
        path, by_label = self.path, wrong is not None or right is not None
        if files := self._drawings(".json", read_drawings) or self._xml_drawings(by_label):
            meanings = _meanings(path, [each for file in files for each in file], kind, wrong, right)
            found = self._read_each(files, lambda file: [mask for each in file for mask in self._paint(each, meanings)])
        elif path.is_file() and path.suffix.lower() in (".json", ".xml", ".txt", ".csv"):
            self._refuse(f"{path} is neither a LabelMe, COCO, Pascal VOC or CVAT file nor a picture. {WAY_OUT}")
        elif by_label or (self._damaged and not self._has_mask_pictures()):
            self._refuse(f"wrong= and right= choose labels in JSON or XML files, and {path} has none. Use kind=.")
        else:
            found = self._mask_pictures(kind, ink)
        if not found and (self._damaged or COPIES in self._remarks):
            self._refuse(f"{path} has copies of the pictures, and no masks. {WAY_OUT}")
        for cause in self._damaged:
            warnings.warn(f"Passed over a file, and read the others. {cause}", stacklevel=3)
        for remark, places in self._remarks.items():
            warnings.warn(f"{remark}: {len(places):,}, such as {places[0]}.", stacklevel=3)
        return found

    def _refuse(self, message: str) -> NoReturn:
        """If a file was damaged, that is the likelier reason why there are no masks."""
        raise Unreadable(self._damaged[0] if self._damaged else message)

    def _read_each(
        self, files: Iterable[Any], read: Callable[[Any], list[Any]], damage: type[ValueError] = Unreadable
    ) -> list[Any]:
        """All that `read` finds in the files that are not damaged."""
        found = []
        for file in files:
            try:
                found += read(file)
            except damage as error:
                self._damaged.append(str(error))
        return found

    def _drawings(self, suffix: str, read: Callable[[Path], list[Drawing]]) -> list[list[Drawing]]:
        """Those of each file that has this suffix and a known format."""
        files = [self.path] if self.path.is_file() else [self.path / name for name in files_in(self.path)]
        files = [file for file in files if file.suffix.lower() == suffix and file.is_file()]
        return [drawings for drawings in self._read_each(files, lambda file: [read(file)], ValueError) if drawings]

    def _xml_drawings(self, by_label: bool) -> list[list[Drawing]]:
        """VOC's boxes are coarser than the mask pictures that may come with them, so those go first."""
        files = self._drawings(".xml", read_xml_drawings)
        if not files or by_label or not self._has_mask_pictures():
            return files
        remark = "Read the mask pictures. Passed over XML files, which wrong= or right= would choose instead"
        self._remarks[remark] = [drawings[0].file for drawings in files]
        return []

    def _has_mask_pictures(self) -> bool:
        own = self.pictures.task.folder
        if self.path.is_file() or (own is not None and self.path.resolve().is_relative_to(own.resolve())):
            return False
        return any(looks_drawn(self.path / name) for name in pictures_in(self.path))

    def _paint(self, drawing: Drawing, meanings: dict[str, str]) -> list[Found]:
        shapes = defaultdict(list)
        for shape in drawing.shapes:
            if kind := meanings.get(_label(shape.label)):
                shapes[kind].append(shape)
        where = f"{drawing.file} (for {drawing.picture})"
        if not shapes or (index := self._index(self._picture_name(drawing), where)) is None:
            return []
        size = drawing.size or self.pictures.size(index)
        self.pictures.check_size(index, size, where)
        found: list[Found] = []
        for kind in sorted(shapes, key=KINDS.index):
            mask, scraps = drawing.paint(shapes[kind], size)
            if scraps:
                self._remarks["Passed over outlines with too few points"] += [where] * scraps
            if mask.any() or not scraps:
                found.append((index, kind, resize_mask(mask, self.pictures.shape), {}))
        return found

    def _picture_name(self, drawing: Drawing) -> str:
        """The name that a file states, unless the file and its picture have been renamed or moved since."""
        if not drawing.alone:
            return drawing.picture
        file = drawing.file.resolve()
        stated = file.parent / drawing.picture.replace("\\", "/")  # paths start from the file
        own = file.with_suffix(stated.suffix or ".jpg")
        by_stated, by_own = (self.pictures.matches(str(each), is_elsewhere=True) for each in (stated, own))
        if len(by_own) != 1 or by_own == by_stated:
            return str(stated)
        if by_own[0] not in by_stated:
            # The tools open the file that has a picture's name, so a picture that lies beside it counts for most.
            if by_stated and not file.with_suffix(Path(by_own[0]).suffix).is_file():
                return str(stated)
            self._remarks["Went by the names of files, which state other pictures"].append(f"{file} ({stated.name})")
        return str(own)

    def _mask_pictures(self, kind: str | None, ink: str | None) -> list[Found]:
        path = self.path
        folder, names = (path.parent, [path.name]) if path.is_file() else (path, pictures_in(path))
        if not names and not all((folder / each).is_dir() for each in KINDS):
            self._refuse(f"{path} holds no mask pictures, and no LabelMe, COCO, Pascal VOC or CVAT files.")
        if kind is None and folded(folder.name) in set(KINDS) - self.pictures.folders:
            kind = folded(folder.name)
        stems = set(map(stem_of, names))

        def read(name: str) -> list[Found]:
            file, stem, meant = folder / name, stem_of(name), kind or "wrong"
            in_voc_photos = "JPEGImages" in name.split("/") and "jpegimages" not in self.pictures.folders
            if in_voc_photos or (".rf." in stem and f"{stem}_mask" in stems):  # the second is Roboflow's way
                self._remarks[COPIES].append(file)
                return []
            top, _, rest = stem.partition("/")
            if rest and folded(top) in KINDS and not self.pictures.has(stem):  # "right" may also be the name of a class
                stem, meant = rest, folded(top)
            index = self._index(self.pictures.without_ending(stem), file)
            return [] if index is None else self._mask_picture(index, meant, file, ink)

        return self._read_each(names, read)

    def _mask_picture(self, index: int, kind: str, file: Path, ink: str | None) -> list[Found]:
        if original := self.pictures.file(index):
            if file.samefile(original):
                raise ValueError(f"{file} is one of the task's pictures, not a mask. Give a folder of masks alone.")
            if is_copy(file, original):
                self._remarks[COPIES].append(file)
                return []
        mask, note = read_noted_mask(file, ink)
        self.pictures.check_same_images(note, file)
        self.pictures.check_size(index, mask.shape, file)
        exact = "exact" in note and note["exact"].shape == self.pictures.shape
        return [(index, kind, note["exact"] if exact else resize_mask(mask, self.pictures.shape), note)]

    def _index(self, name: str, where: object) -> int | None:
        index = self.pictures.find(name, where)
        if index < len(self.pictures.task.train):
            return index
        self._remarks[HELD_OUT].append(where)
        return None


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
        for label in [labels] if isinstance(labels, str) else labels or []:
            if _label(label) not in found:
                raise ValueError(f"Nothing in {path} has the label {label!r}. Labels found: {listed}.")
            if meanings.setdefault(_label(label), meant) != meant:
                raise ValueError(f"The label {label!r} is in both wrong= and right=.")
    return meanings


def _label(text: str) -> str:
    return " ".join(re.split(r"[\s_-]+", folded(str(text)).strip()))
