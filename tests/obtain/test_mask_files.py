import base64
import io
import json
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers
from PIL import Image, PngImagePlugin
from pycocotools.mask import encode

import xilkit as xk
from xilkit._readers.annotations import read_drawings
from xilkit._readers.masks import resize_mask
from xilkit._readers.photos import read_photo
from xilkit.obtain import oracle
from xilkit.obtain.mask_files import read_masks, write_masks
from xilkit.task import Split, Task

SIZES = {  # (H, W), upright; the task's is (30, 40)
    "cats/a.jpg": (30, 40),
    "cats/a.png": (7, 11),
    "cats/Größe 1.JPG": (300, 600),
    "cats/7.jpg": (30, 40),
    "dogs/7.jpg": (97, 131),
    "dogs/turned.jpg": (120, 60),
    "right/arrow.png": (30, 40),
    "cats/val.jpg": (30, 40),
    "dogs/test.jpg": (30, 40),
}


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8) * 255).save(path, **options)


def box(top, bottom, left, right, size=(30, 40)):
    mask = np.zeros(size, bool)
    mask[top:bottom, left:right] = True
    return mask


@pytest.fixture
def task():
    """Each picture is white in its upper left quarter."""
    exif = Image.Exif()
    exif[0x0112] = 6
    for name, (height, width) in SIZES.items():
        pixels = box(0, height // 2, 0, width // 2, (height, width))
        if "turned" in name:
            save(f"photos/{name}", np.rot90(pixels), exif=exif)
        else:
            save(f"photos/{name}", pixels)
    x = torch.stack([read_photo(f"photos/{name}", (30, 40)) for name in SIZES])
    whole = Split(x, torch.zeros(len(x), dtype=torch.long), names=tuple(SIZES))
    return Task("pets", ("cats", "dogs"), whole[:7], whole[7:8], whole[8:], folder=Path("photos").resolve())


def masks(feedback):
    both = ((index, kind, getattr(feedback[index], kind)) for index in feedback for kind in ("wrong", "right"))
    return {(index, kind): mask[0].tolist() for index, kind, mask in both if mask is not None}


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.*"))


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), integers(9, 40), integers(9, 40))
def test_shrinking_undoes_enlarging(mask, height, width):
    assert resize_mask(resize_mask(mask, (height, width)), mask.shape).tolist() == mask.tolist()


def test_an_export_has_the_pictures_names_and_sizes_and_comes_back_the_same(task):
    feedback, random = xk.Feedback(task), np.random.default_rng(0)
    for index in range(7):
        feedback.add(index, *random.random((2, 30, 40)) < 0.3, certainty=index / 6)
    feedback.add(0, wrong=np.ones((30, 40)))
    write_masks(feedback, "out")
    names = ["cats/a.jpg", "cats/a.png", "cats/Größe 1", "cats/7", "dogs/7", "dogs/turned", "right/arrow"]
    assert files("out") == sorted(f"{kind}/{name}.png" for kind in ("wrong", "right") for name in names)
    for name, size in zip(names, SIZES.values(), strict=False):
        with Image.open(f"out/wrong/{name}.png") as picture:
            assert picture.size == size[::-1]
    back = read_masks(task, "out")
    assert masks(back) == masks(feedback) and back.describe() == "7 masks"
    assert [back[index].certainty for index in range(7)] == [index / 6 for index in range(7)]


def test_simulated_masks_stay_simulated_and_with_their_images(small, mnist):
    feedback = oracle(small, [0, 12]).add(5, right=np.eye(28))
    write_masks(feedback, "out")
    assert files("out") == ["right/0.png", "right/12.png", "right/5.png", "wrong/0.png", "wrong/12.png"]
    back = read_masks(small, "out")
    assert masks(back) == masks(feedback) and back.describe() == "1 mask, 2 simulated masks"
    assert list(masks(read_masks(small, "out/right"))) == [(0, "right"), (12, "right"), (5, "right")]
    with pytest.raises(ValueError, match=r"0\.png is about other images"):
        read_masks(mnist, "out")


def test_exporting_again_leaves_no_stale_mask_and_spares_other_files(task):
    write_masks(xk.Feedback(task).add(3, wrong=box(0, 5, 0, 5)), "out")
    Path("out/notes.txt").write_text("mine")
    write_masks(xk.Feedback(task).add(4, right=box(0, 5, 0, 5)), "out")
    assert files("out") == ["notes.txt", "right/dogs/7.png"]
    assert len(read_masks(task, write_masks(xk.Feedback(task), "out"))) == 0
    save("out/wrong/turned.png", box(0, 5, 0, 5))
    with pytest.raises(FileExistsError, match=r"turned\.png was not written by write_masks"):
        write_masks(xk.Feedback(task), "out")
    with pytest.raises(ValueError, match="taken for pictures"):
        write_masks(xk.Feedback(task), "photos/masks")


def test_an_edited_export_is_read_as_edited_and_not_replaced(task):
    feedback = xk.Feedback(task).add(3, wrong=box(0, 5, 0, 5))
    file = write_masks(feedback, "out") / "wrong/cats/7.png"
    with Image.open(file) as picture:
        texts = PngImagePlugin.PngInfo()
        texts.add_text("xilkit", picture.info["xilkit"])
    save(file, box(0, 9, 0, 5), pnginfo=texts)
    assert masks(read_masks(task, "out")) == {(3, "wrong"): box(0, 9, 0, 5).tolist()}
    with pytest.raises(FileExistsError, match="edited since"):
        write_masks(feedback, "out")


@pytest.mark.parametrize(
    ("name", "size", "index"),
    [
        (unicodedata.normalize("NFD", "GRÖSSE 1_Segmentation.PNG"), (300, 600), 2),
        ("Größe 1-mask.bmp", (100, 201), 2),
        ("batch 1/dogs/7.png", (30, 40), 4),
        ("right/arrow.png", (30, 40), 6),
        ("turned.png", (120, 60), 5),
    ],
)
def test_a_plain_folder_is_matched_by_name_and_agrees_with_the_tensor(task, name, size, index):
    save(f"masks/{name}", box(0, size[0] // 2, 0, size[1] // 2, size))
    save("masks/__MACOSX/junk.png", box(0, 1, 0, 1))
    white = (task.train.x[index, 0] > 0.5).tolist()
    assert masks(read_masks(task, "masks")) == {(index, "wrong"): white}
    assert masks(read_masks(task, "masks", kind="right")) == {(index, "right"): white}


def test_a_thin_stroke_is_kept_and_other_splits_get_one_warning(task):
    save("masks/Größe 1.png", box(101, 102, 0, 600, (300, 600)))
    for name in ("val", "test"):
        save(f"masks/{name}.png", box(0, 5, 0, 5))
    with pytest.warns(UserWarning, match="masks of validation or test pictures: 2") as caught:
        assert masks(read_masks(task, "masks")) == {(2, "wrong"): box(10, 11, 0, 40).tolist()}
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("8.png", (30, 40), "matches no picture"),
        ("cats/turned.png", (30, 40), "matches no picture"),
        ("7.png", (30, 40), "matches 2 pictures, such as cats/7.jpg and dogs/7.jpg"),
        ("a.png", (30, 40), "matches 2 pictures"),
        ("turned.png", (60, 120), "swapped.*EXIF"),
        ("turned.png", (50, 50), "is 50×50.*is 60×120"),
    ],
)
def test_a_mask_that_does_not_fit_is_named(task, name, size, cause):
    save(f"masks/{name}", box(0, 5, 0, 5, size))
    with pytest.raises(ValueError, match=f"{Path(name).name}.*{cause}"):
        read_masks(task, "masks")


def test_a_path_without_masks_is_refused(task):
    Path("empty").mkdir()
    Path("other.json").write_text("[]")
    Path("cut.json").write_text('{"shapes": [')
    for path, message in (
        ("nowhere", "no file or folder"),
        ("empty", "no mask pictures"),
        ("photos", "one of the task's pictures"),
        ("other.json", "neither a LabelMe"),
        ("cut.json", r"cut\.json is not a whole JSON"),
    ):
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            read_masks(task, path)


def embedded(pixels):
    content = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(content, "PNG")
    return base64.b64encode(content.getvalue()).decode()


def shape(form="rectangle", points=((2, 3), (5, 8)), label="sticker", **more):
    return {"label": label, "shape_type": form, "points": points} | more


def labelme(*shapes, file="drawn.json", **changes):
    content = {"shapes": shapes, "imagePath": "..\\photos\\cats\\7.jpg", "imageData": None}
    Path(file).write_text(json.dumps(content | {"imageHeight": 30, "imageWidth": 40} | changes))
    return file


@pytest.mark.parametrize(
    ("drawn", "expected"),
    [
        (shape("rectangle", [[5, 3], [2, 8]]), box(3, 9, 2, 6)),
        (shape("rectangle", [[2, 3], [5, 3], [2, 8], [5, 8]]), box(3, 9, 2, 6)),
        (shape(None, [[2, 3], [5, 3], [5, 8], [2, 8]]), box(3, 9, 2, 6)),
        (shape("polygon", [[0, 0], [0, 29], [29, 29]]), np.tri(30, 40, dtype=bool)),
        (shape("mask", [[4, 2], [6, 3]], mask=embedded(np.eye(2, 3))), box(2, 3, 4, 5) | box(3, 4, 5, 6)),
    ],
)
def test_labelme_areas_cover_the_right_pixels(task, drawn, expected):
    assert masks(read_masks(task, labelme(drawn))) == {(3, "wrong"): expected.tolist()}


@pytest.mark.parametrize(
    ("drawn", "inside", "outside"),
    [
        (shape("circle", [[20, 10], [23, 14]]), [(20, 10), (25, 10), (20, 5)], [(26, 10), (25, 15)]),
        (shape("point", [[20, 10]]), [(20, 10), (15, 10)], [(14, 10), (20, 16)]),
        (shape("line", [[5, 10], [30, 10]]), [(5, 10), (30, 14)], [(31, 10), (20, 17)]),
        (shape("linestrip", [[0, 2], [35, 2], [35, 29]]), [(10, 2), (35, 20)], [(18, 16)]),
    ],
)
def test_labelme_circles_and_strokes_cover_the_right_pixels(task, drawn, inside, outside):
    mask = read_masks(task, labelme(drawn))[3].wrong[0]
    assert all(mask[y, x] for x, y in inside) and not any(mask[y, x] for x, y in outside)


def test_labelme_files_beside_their_pictures_are_read_upright(task):
    sizeless = {"imageHeight": None, "imageWidth": None}
    labelme(shape(points=[[0, 0], [29, 59]]), file="photos/dogs/turned.json", imagePath="turned.jpg", **sizeless)
    half = embedded(np.zeros((15, 20)))
    labelme(shape(points=[[0, 0], [9, 2]]), file="photos/cats/7.JSON", imagePath="7.jpg", imageData=half, **sizeless)
    white = (task.train.x[5, 0] > 0.5).tolist()
    assert masks(read_masks(task, "photos")) == {(5, "wrong"): white, (3, "wrong"): box(0, 6, 0, 20).tolist()}


def test_labels_choose_the_ink(task):
    def drawn(*labels):
        return labelme(*(shape(points=[[n, 0], [n, 0]], label=label) for n, label in enumerate(labels)))

    first, second = box(0, 1, 0, 1).tolist(), box(0, 1, 1, 2).tolist()
    both = {(3, "wrong"): first, (3, "right"): second}
    assert masks(read_masks(task, drawn("Ignore this", "look_here"))) == both
    assert masks(read_masks(task, drawn("ignore", "lesion"), kind="right")) == both
    assert masks(read_masks(task, drawn("ruler", "lesion", "hair"), wrong=["Ruler"], right="lesion")) == both
    assert masks(read_masks(task, drawn("lesion"), kind="right")) == {(3, "right"): first}
    for options, message in (
        ({}, "has the labels 'ignore', 'lesion'. Say which"),
        ({"wrong": ["ruler"]}, "label 'ruler'. Labels found: 'ignore', 'lesion'"),
        ({"wrong": "lesion", "right": "lesion"}, "in both"),
    ):
        with pytest.raises(ValueError, match=message):
            read_masks(task, drawn("ignore", "lesion"), **options)


@pytest.mark.parametrize(
    ("drawn", "changes", "message"),
    [
        (shape(points=[[0, 0], [np.nan, 1]]), {}, "shape 1.*not NaN"),
        (shape(points=[[50, 0], [60, 9]]), {}, "outside the picture"),
        (shape("circle", [[1, 1]]), {}, "'circle' with 1 points"),
        (shape("cuboid"), {}, "'cuboid' with 2 points cannot be read"),
        (shape("mask", mask="AAAA"), {}, "wrong kind of value"),
        ({"label": "a"}, {}, "'points' is missing"),
        (shape(), {"imageHeight": 300_000, "imageWidth": 400_000}, "limit of 64,000,000"),
        (shape(), {"imagePath": "turned.jpg", "imageHeight": 60, "imageWidth": 120}, "swapped.*EXIF"),
    ],
)
def test_a_damaged_labelme_file_is_named(task, drawn, changes, message):
    with pytest.raises(ValueError, match=rf"drawn\.json.*{message}"):
        read_masks(task, labelme(drawn, **changes))


def coco(*annotations):
    images = [{"id": 9, "file_name": "images/cats/7.jpg", "height": 30, "width": 40}, {"id": 1, "file_name": "x.jpg"}]
    categories = [{"id": 0, "name": "unused"}, {"id": 2, "name": "sticker"}]
    annotations = [{"image_id": 9, "category_id": 2} | annotation for annotation in annotations]
    Path("coco.json").write_text(json.dumps({"images": images, "categories": categories, "annotations": annotations}))
    return "coco.json"


def test_only_a_mask_pictures_name_loses_an_ending_such_as_label(task):
    task = replace(task, train=replace(task.train[:4], names=("wine.jpg", "wine_label.jpg", "jar.jpg", "scan.png")))
    task, drawn = replace(task, folder=None), Path(coco({"bbox": [2, 3, 4, 6]})).read_text()

    def for_picture(name):
        Path("coco.json").write_text(drawn.replace("images/cats/7.jpg", name))
        return list(read_masks(task, "coco.json"))

    assert for_picture("images/1a2b3c4d-wine_label.jpg") == [1] and for_picture("scan.DCM") == [3]
    with pytest.raises(ValueError, match="matches no picture"):
        for_picture("jar_label.jpg")
    for name in ("1a2b3c4d-wine_label", "jar_label"):
        save(f"masks/{name}.png", box(0, 5, 0, 5))
    assert sorted(read_masks(task, "masks")) == [1, 2]


def test_a_date_before_a_number_names_no_image_of_a_task_without_names(small):
    save("masks/20230105_12.png", box(0, 5, 0, 5, (28, 28)))
    with pytest.raises(ValueError, match="matches no picture"):
        read_masks(small, "masks")


def runs(counts, size=(30, 40)):
    return {"segmentation": {"size": size, "counts": counts}}


STEPS = box(3, 9, 2, 3) | box(3, 7, 3, 4)


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ([{"bbox": [2, 3, 4, 6], "segmentation": []}], box(3, 9, 2, 6)),
        ([{"bbox": [2, 3, 4, 6]}, {"bbox": [39, 29, 1, 1]}], box(3, 9, 2, 6) | box(29, 30, 39, 40)),
        (
            [{"segmentation": [[2, 3, 6, 3, 6, 9, 2, 9], [9, 0, 12, 0, 12, 2, 9, 2]]}],
            box(3, 9, 2, 6) | box(0, 2, 9, 12),
        ),
        ([{"segmentation": [[0.5, 0, 0, 0.5, 0.5, 1], [2, 3, 6, 3, 6, 9, 2, 9]]}], box(3, 9, 2, 6)),
        ([runs([63, 6, 24, 4, 1103])], STEPS),
        ([runs("o16h0NgQ1")], STEPS),
        ([runs([63, 6, 24, 4, 1103], ("30", 40.0)) | {"image_id": 9.0, "category_id": "2"}], STEPS),
        ([runs([0, 1200])], box(0, 30, 0, 40)),
        ([runs([1200])], box(0, 0, 0, 0)),
    ],
)
def test_coco_annotations_cover_the_right_pixels(task, annotations, expected):
    assert masks(read_masks(task, coco(*annotations))) == {(3, "wrong"): expected.tolist()}


@given(arrays(bool, (30, 40)))
def test_run_lengths_from_pycocotools_give_their_mask(mask):
    counts = encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    drawing = read_drawings(Path(coco(runs(counts))))[0]
    assert drawing.paint(drawing.shapes, mask.shape)[0].tolist() == mask.tolist()


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (runs([5, 10**12]), "add up to 40×30"),
        (runs([0, 1200], (40, 30)), "Its mask is 30×40"),
        (runs("o" * 99), "damaged"),
        (runs("o16h0N"), "add up to 40×30"),
        (runs("o16h0NgQ"), "add up to 40×30"),
        (runs("1" * 2_000_001), "2,000,000 characters"),
        (runs(""), "add up to 40×30"),
        ({"segmentation": [[1, 2, 3]]}, "an x and a y"),
        ({"bbox": [0, 0, np.inf, 1]}, "100,000"),
        ({"bbox": [0.1, 0.1, 0.5, 0.5]}, "fractions"),
        ({"segmentation": [[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]]}, "fractions"),
        ({"bbox": [0, 0, 10**400, 1]}, "wrong kind of value"),
        ({"bbox": [2, 3, 4, 6], "attributes": {"rotation": np.inf}}, "100,000"),
        ({"bbox": [2, 3, 4, 6, 0.5]}, "has an angle"),
        ({"segmentation": [[0, 0, 9, 29] * 500]}, "up and down"),
        ({"segmentation": [[1, 1] * 50_001]}, "50,000 points"),
        ({"image_id": 4}, "not listed"),
    ],
)
def test_a_damaged_coco_file_is_named(task, annotation, message):
    with pytest.raises(ValueError, match=rf"coco\.json.*annotation 1.*{message}"):
        read_masks(task, coco(annotation))
