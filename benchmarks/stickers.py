"""Score the sticker finder against `has_patch`: `python benchmarks/stickers.py FOLDER [SHEET.png]`.

A hash of its id puts each image into one of two halves. The finder's settings were chosen on the first.
The contact sheet shows the held-out half's mistakes, and then its finds.
"""

import hashlib
import sys
from pathlib import Path

import torch
from torchvision.utils import save_image

from xilkit._readers import isic_files
from xilkit._readers.photos import read_photo
from xilkit.datasets.lesions import SEARCHED
from xilkit.datasets.stickers import find_stickers

folder, halves = Path(sys.argv[1]), {"tuning": [], "held out": []}
for lesion in isic_files.read(folder):
    half = hashlib.sha256(Path(lesion.name).stem.encode()).digest()[0] % 2
    list(halves.values())[half].append(lesion)

for name, lesions in halves.items():
    hits, false, missed = [], [], []
    for lesion in lesions:
        image = read_photo(folder / lesion.name, SEARCHED)
        mask = find_stickers(image)
        if lesion.has_patch or mask.any():
            kind = missed if not mask.any() else hits if lesion.has_patch else false
            kind.append(torch.where(mask, image, image / 2.5))
    precision, recall = (len(hits) / (len(hits) + len(errors)) for errors in (false, missed))
    counts = f"{len(hits)} found, {len(false)} false, {len(missed)} missed"
    print(f"{name}: {len(lesions)} images, precision {precision:.3f}, recall {recall:.3f} ({counts})")
if sys.argv[2:]:
    save_image(missed + false + hits, sys.argv[2], nrow=10)
