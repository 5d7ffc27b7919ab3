import io

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFilter, PngImagePlugin

from xilkit.obtain import read_mask
from xilkit.obtain.masks import as_mask

VOC = [sum((n >> (3 * bit + colour) & 1) << (7 - bit) for bit in range(3)) for n in range(256) for colour in range(3)]


def squares(classes, dtype=np.uint8):
    array = np.zeros((160, 160), dtype)
    for place, number in enumerate(classes):
        row, column = divmod(place, 20)
        array[8 * row + 1 : 8 * row + 7, 8 * column + 1 : 8 * column + 7] = number
    return array


def read(picture, name="m.png", **options):
    picture.save(name)
    return read_mask(name, **options)[0].numpy()


@pytest.mark.parametrize(
    "classes", [(1, 2), (1, 2, 3, 4), (1, 2, 3, 4, 5, 6, 255), (8, 12, 15, 255), (40, 80, 120, 160, 200), range(1, 151)]
)
def test_every_class_is_marked_in_pictures_and_arrays(classes):
    array = squares(classes)
    palette = Image.fromarray(array)
    palette.putpalette(VOC)
    for picture in (Image.fromarray(array), palette, palette.convert("RGB"), Image.fromarray(array.astype(np.uint16))):
        assert (read(picture) == (array > 0)).all()
    assert (read(Image.fromarray(array.astype(np.float32)), "m.tiff") == (array > 0)).all()
    for dtype in (np.uint8, np.int64, np.float32):
        assert (as_mask(array.astype(dtype))[0].numpy() == (array > 0)).all()


def test_thin_classes_colour_maps_and_inks_on_paper_all_count():
    lines = np.diag(np.arange(9)).astype(np.uint8)
    assert (read(Image.fromarray(lines)) == (lines > 0)).all()
    array = squares((1, 2, 3, 4))
    assert (read(Image.fromarray(colormaps["viridis"](array / 4, bytes=True))) == (array > 0)).all()
    assert (read(Image.fromarray(255 - 60 * array), ink="dark") == (array > 0)).all()


def test_classes_may_cover_most_of_a_picture_or_all_of_it():
    array = np.repeat(np.array([[3, 4, 3, 4], [3, 1, 0, 4], [4, 4, 2, 3]], np.uint8), 4, axis=1)
    assert (read(Image.fromarray(array)) == (array > 0)).all()
    with pytest.warns(UserWarning, match=r"m\.png has class numbers and no background"):
        assert read(Image.fromarray(array + 1)).all()


def compressed(picture, quality):
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=quality)
    return Image.fromarray(np.asarray(Image.open(content)))


@pytest.mark.parametrize("outline", ["ellipse", "rectangle"])
@pytest.mark.parametrize(
    "soften",
    [
        lambda picture: picture.reduce(4),
        lambda picture: picture.resize((333, 333), Image.Resampling.LANCZOS),
        lambda picture: picture.resize((2000, 2000), Image.Resampling.BILINEAR),
        *(lambda picture, radius=radius: picture.filter(ImageFilter.GaussianBlur(radius)) for radius in (1, 10, 100)),
        *(lambda picture, quality=quality: compressed(picture, quality) for quality in (10, 30, 50, 75, 95)),
    ],
)
def test_a_soft_edge_is_still_cut_halfway(outline, soften):
    hard = Image.new("L", (800, 800))
    getattr(ImageDraw.Draw(hard), outline)((251, 302, 549, 525), fill=255)
    soft = np.asarray(soften(hard))
    expected = soft > soft.max() / 2
    assert (read(Image.fromarray(soft)) == expected).all()
    assert (as_mask(soft / 255)[0].numpy() == expected).all()


def test_a_mask_with_nan_or_a_huge_note_is_named():
    with pytest.raises(ValueError, match=r"m\.tiff holds NaN"):
        read(Image.fromarray(np.array([[0, 1, np.nan]], np.float32)), "m.tiff")
    texts = PngImagePlugin.PngInfo()
    texts.add_text("xilkit", "0" * 10_000_000, zip=True)
    Image.new("L", (4, 4)).save("m.png", pnginfo=texts)
    with pytest.raises(ValueError, match=r"m\.png cannot be read as a picture"):
        read_mask("m.png")
