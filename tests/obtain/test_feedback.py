from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

import xilkit as xk
from xilkit.obtain import oracle, read_mask, write_mask

MASK = np.zeros((28, 28), bool)
MASK[24:, :4] = MASK[5:14, 9:20] = True


def coloured(ink, paper):
    return Image.fromarray(np.where(MASK[..., None], ink, paper).astype(np.uint8))


def palette(colours):
    picture = Image.fromarray(MASK.astype(np.uint8))
    picture.putpalette(colours)
    return picture


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(MASK).astype(np.uint8) * 255).save(path, exif=exif)


WAYS = {
    "0-1.png": Image.fromarray(MASK.astype(np.uint8)).save,
    "0-255.png": Image.fromarray(MASK.astype(np.uint8) * 255).save,
    "1-bit.png": Image.fromarray(MASK).save,
    "16-bit.png": Image.fromarray(MASK.astype(np.uint16) * 65535).save,
    "16-bit 0-1.png": Image.fromarray(MASK.astype(np.uint16)).save,
    "float.tiff": Image.fromarray(MASK.astype(np.float32)).save,
    "palette.png": palette([0, 0, 0, 128, 0, 0]).save,
    "viridis.png": coloured([253, 231, 36, 255], [68, 1, 84, 255]).save,
    "red on transparent.png": coloured([255, 0, 0, 255], [255, 255, 255, 0]).save,
    "faint black on transparent.png": coloured([0, 0, 0, 90], [0, 0, 0, 0]).save,
    "blue on black.bmp": coloured([0, 0, 255], [0, 0, 0]).save,
    "red on white.png": coloured([255, 0, 0], [255, 255, 255]).save,
    "dark blue on white.png": coloured([0, 0, 110], [255, 255, 255]).save,
    "grey.JPG": Image.fromarray(MASK.astype(np.uint8) * 255).save,
    "red.jpg": coloured([255, 0, 0], [0, 0, 0]).save,
    "red on white.jpg": coloured([255, 0, 0], [255, 255, 255]).save,
    "cmyk.jpg": coloured([255] * 3, [0] * 3).convert("CMYK").save,
    "größe.gif": Image.fromarray(MASK.astype(np.uint8) * 255).save,
    "almost opaque.png": coloured([255, 255, 255, 254], [0, 0, 0, 255]).save,
    "exif.jpg": rotated,
}


@pytest.mark.parametrize("name", WAYS)
def test_a_mask_is_the_same_however_it_was_saved(name):
    WAYS[name](name)
    assert read_mask(name).tolist() == [MASK.tolist()]


def test_black_on_white_is_ambiguous_until_the_ink_is_named():
    Image.fromarray(~MASK).save("paint.png")
    with pytest.raises(ValueError, match=r'paint\.png is mostly white.*ink="dark"'):
        read_mask("paint.png")
    Image.new("RGB", (28, 28), "white").save("blank.png")
    with pytest.raises(ValueError, match="mostly white"):
        read_mask("blank.png")
    assert read_mask("paint.png", ink="dark")[0].tolist() == MASK.tolist()
    assert read_mask("paint.png", ink="light")[0].tolist() == (~MASK).tolist()


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)))
def test_any_mask_survives_a_file(mask):
    write_mask(mask, "mask.png")
    assert read_mask("mask.png")[0].tolist() == mask.tolist()


@given(arrays(bool, (1, 1, 28, 28)))
def test_shrinking_loses_no_marked_pixel(mask):
    for side in (14, 8, 5):
        small = xk.revise.squared.shrink(torch.tensor(mask).float(), (side, side))[0, 0]
        assert all(small[row * side // 28, column * side // 28] for row, column in np.argwhere(mask[0, 0]))
        assert small.any() == mask.any()


def test_unreadable_masks_are_named():
    write_mask(MASK, "cut.png")
    Path("cut.png").write_bytes(Path("cut.png").read_bytes()[:60])
    Image.new("1", (9000, 9000)).save("huge.png")
    for name, message in (
        ("cut.png", "cannot be read as a picture"),
        ("huge.png", "64,000,000 pixels"),
        ("no.png", "No such file"),
    ):
        with pytest.raises((ValueError, FileNotFoundError), match=message) as error:
            read_mask(name)
        assert name in str(error.value)


@pytest.mark.parametrize(
    "mask",
    [
        MASK,
        MASK * 255,
        MASK * 0.9 + 0.01,
        MASK[..., None],
        torch.tensor(MASK)[None, None],
        MASK.tolist(),
        coloured([255] * 3, [0] * 3),
    ],
)
def test_every_form_of_mask_gives_the_same_feedback(mask, small):
    assert xk.Feedback(small).add(np.int64(3), wrong=mask)[3].wrong.tolist() == [MASK.tolist()]


def test_adding_keeps_the_rest_and_wrong_wins(small):
    mask = MASK.copy()
    feedback = xk.Feedback(small).add(3, right=np.ones((28, 28)), label="7").add(3, wrong=mask, certainty=0.5)
    mask[:] = False
    assert feedback[3].right[0].tolist() == (~MASK).tolist() and feedback[3].wrong.any()
    assert (feedback[3].label, feedback[3].certainty, feedback.describe()) == (7, 0.5, "1 mask, 1 label")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"index": 200, "wrong": MASK}, "from 0 to 199"),
        ({"index": -1, "wrong": MASK}, "from 0 to 199"),
        ({"index": 0, "wrong": MASK[:20]}, r"shape \(28, 28\), like the image"),
        ({"index": 0, "wrong": MASK * np.nan}, "True and False"),
        ({"index": 0, "wrong": MASK, "label": 10}, "from 0 to 9"),
        ({"index": 0, "wrong": MASK, "label": "cat"}, "Choose from: 0, 1"),
        ({"index": 0, "wrong": MASK, "certainty": 80}, "from 0 to 1"),
        ({"index": 0}, "at least one"),
    ],
)
def test_bad_feedback_is_refused_and_changes_nothing(arguments, message, small):
    feedback = oracle(small, [0])
    before = dict(feedback)
    with pytest.raises(ValueError, match=message):
        feedback.add(**arguments)
    assert dict(feedback) == before


def test_the_oracle_and_its_qualities(small):
    assert oracle(small).describe() == "200 simulated masks" and len(oracle(small, [])) == 0
    assert oracle(small, [0]).add(0, right=MASK).describe() == "1 simulated mask"
    assert oracle(small, [0]).add(0, wrong=MASK, right=MASK).describe() == "1 mask"
    true = small.train.shortcut[0]
    masks = {quality: oracle(small, [0], quality=quality)[0].wrong for quality in xk.obtain.teachers.QUALITIES}
    overlaps = {quality: (int(mask.sum()), int((mask & true).sum())) for quality, mask in masks.items()}
    assert overlaps == {
        "correct": (16, 16),
        "wide": (36, 16),
        "incomplete": (8, 8),
        "arbitrary": (15, 0),
        "empty": (0, 0),
    }


def test_the_oracle_gives_missing_labels_and_corrects_wrong_ones(small):
    pool = small.hide_labels(50, wrong=10)
    assert (pool.train.y == -1).sum() == 150 and (pool.train.y != small.train.y).sum() == 160
    assert oracle(pool).labels(pool).equal(small.train.y)
    assert oracle(pool).describe() == "200 simulated masks, 160 labels"


def test_feedback_belongs_to_its_pictures_and_not_to_a_name(mnist):
    feedback = xk.obtain.oracle(mnist, [0])
    others = xk.datasets.decoy_fashion_mnist().without_decoy()
    assert feedback.fits(mnist.without_decoy())
    assert not feedback.fits(xk.datasets.Task(mnist.without_decoy().name, *list(vars(others).values())[1:5]))
