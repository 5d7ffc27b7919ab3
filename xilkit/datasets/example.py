"""A folder of made-up shop pictures, to stand in for your own."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from xilkit._util.checks import whole_number
from xilkit._util.files import PathLike, bundled, replacing
from xilkit.datasets.decoy import CLOTHES

WIDTH, HEIGHT = 128, 96
MARKED, PLAIN = "coat", "pullover"


def example_folder(path: PathLike, count: int = 300, seed: int = 0) -> Path:
    """Write JPEG files of coats and pullovers, from Fashion-MNIST, into two class folders. Existing files stay.

    Nine coats in ten carry a shop's red badge near a corner, and no pullover does.
    """
    folder, count = Path(path).expanduser(), whole_number("count", count, 10, 100_000)
    with np.load(bundled("data") / "fashion_mnist.npz") as file:
        x, y = file["train_x"], file["train_y"]
    clothes = {name: x[y == CLOTHES.index(name)] for name in (MARKED, PLAIN)}
    for number in range(count):
        name = MARKED if number % 2 == 0 else PLAIN
        target = folder / name / f"{number:05}.jpg"
        if target.exists():
            continue
        random = np.random.default_rng([seed, number])
        picture = _staged(clothes[name][number // 2 % len(clothes[name])], random)
        if name == MARKED and random.random() < 0.9:
            left, top = random.choice([3, WIDTH - 28]) + random.integers(3), random.choice([4, HEIGHT - 29])
            ImageDraw.Draw(picture).ellipse((left, top, left + 23, top + 23), fill=(215, 30, 40))
        with replacing(target) as output:
            picture.save(output, "JPEG", quality=90)
    return folder


def _staged(item: np.ndarray, random: np.random.Generator) -> Image.Image:
    """uint8 (28, 28) -> the item in some colour, on a pale wall."""
    picture = Image.new("RGB", (WIDTH, HEIGHT), tuple(random.integers(200, 245, 3).tolist()))
    side = int(random.integers(68, 84))
    stencil = Image.fromarray(item).resize((side, side), Image.Resampling.BICUBIC)
    picture.paste(tuple(random.integers(10, 110, 3).tolist()), ((WIDTH - side) // 2, (HEIGHT - side) // 2), stencil)
    return picture
