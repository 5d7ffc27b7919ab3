"""What labelling tools export, with the photographs, hashes and slips that come along."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import xilkit as xk
from xilkit._readers import xml_annotations

HASH = "0a1b2c3d" * 4
ROWS, COLUMNS = np.mgrid[:48, :64] + 0.5  # the centres of the pixels
BOX = (abs(COLUMNS - 32) < 20) & (abs(ROWS - 24) < 4)
# The same box, turned clockwise by 30 degrees: its right end goes down.
COS, SIN = math.cos(math.pi / 6), math.sin(math.pi / 6)
ALONG, ACROSS = (COLUMNS - 32) * COS + (ROWS - 24) * SIN, (ROWS - 24) * COS - (COLUMNS - 32) * SIN
TURNED = (abs(ALONG) < 20) & (abs(ACROSS) < 4)
CORNERS = [[32 + x * COS - y * SIN, 24 + x * SIN + y * COS] for x, y in [(-20, -4), (20, -4), (20, 4), (-20, 4)]]
BNDBOX = "<bndbox><xmin>13</xmin><ymin>21</ymin><xmax>52</xmax><ymax>28</ymax></bndbox>"  # from 1, with both ends
CVAT_BOX = '<box label="tag" xtl="12.00" ytl="20.00" xbr="52.00" ybr="28.00"'
RECTANGLE = {"shape_type": "rectangle", "points": [[12, 20], [51, 27]]}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content.astype(np.uint8)).save(name)
    else:
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return name


@pytest.fixture
def task():
    for n, name in enumerate(["a/leaf.jpg", "a/7.jpg", "b/7.jpg", "b/Bark (2).jpg"]):
        write(f"set/{name}", np.dstack([COLUMNS * 3, ROWS * 5, np.full((48, 64), 60 * n)]))
    return xk.datasets.from_folder("set", validation=0, test=0)


def read(task, path, **options):
    feedback = xk.obtain.read_masks(task, path, **options)
    return {task.train.names[index]: feedback[index].wrong[0].numpy() for index in feedback}


def boxed(task, path, **options):
    """The pictures that got a mask, each of which must be BOX."""
    masks = read(task, path, **options)
    assert all((mask == BOX).all() for mask in masks.values())
    return sorted(masks)


def coco(*names, **annotation):
    images = [{"id": n, "file_name": name, "width": 64, "height": 48} for n, name in enumerate(names or ["leaf.jpg"])]
    shapes = [{"image_id": image["id"], "category_id": 1, "bbox": [12, 20, 40, 8]} | annotation for image in images]
    return {"images": images, "categories": [{"id": 1, "name": "tag"}], "annotations": shapes}


def labelme(*shapes, picture="leaf.jpg"):
    return {"imagePath": picture, "shapes": [{"label": "tag"} | shape for shape in shapes]}


def voc(shape=BNDBOX, picture="leaf.jpg", folder="images", sides=(64, 48)):
    about = f"<folder>{folder}</folder><filename>{picture}</filename>"
    size = f"<size><width>{sides[0]}</width><height>{sides[1]}</height></size>"
    return f"<annotation>{about}{size}<object><name>tag</name>{shape}</object></annotation>"


def cvat(shapes):
    return f'<annotations><meta/><image id="0" name="a/leaf.jpg" width="64" height="48">{shapes}</image></annotations>'


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def saved(content):
    return write("drawn.xml" if isinstance(content, str) else "drawn.json", content)


@pytest.mark.parametrize(
    "content",
    [
        voc(),
        voc(sides=(0, 0)),
        voc(tags(bndbox=tags(xmin=12.0, ymin=20.0, xmax=52.0, ymax=28.0))),
        voc(BNDBOX + tags(part=tags(name="hand", bndbox=tags(xmin=0, ymin=0, xmax=5, ymax=5)))),
        voc(tags(polygon="".join(tags(pt=tags(x=x, y=y)) for x, y in [(12, 20), (52, 20), (52, 28), (12, 28)]))),
        cvat(f'{CVAT_BOX}/><tag label="blurred"/>'),
        cvat('<polygon label="tag" points="12.0,20.0;52.0,20.0;52.0,28.0;12.0,28.0"/>'),
        cvat('<mask label="tag" rle="42, 40' + ", 1, 40" * 7 + '" left="11" top="19" width="41" height="9"/>'),
        coco(attributes={"rotation": 0.0}),
    ],
)
def test_a_box_is_the_same_in_every_format(task, content):
    assert boxed(task, saved(content)) == ["a/leaf.jpg"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (coco(segmentation=[], attributes={"occluded": False, "rotation": 30.0}), TURNED),
        (cvat(f'{CVAT_BOX} rotation="30.00"/>'), TURNED),
        (voc(BNDBOX + tags(attributes=tags(attribute=tags(name="rotation", value=30.0)))), TURNED),
        (voc(tags(robndbox=tags(cx=32, cy=24, w=40, h=8, angle=math.pi / 6))), TURNED),
        (
            voc(
                BNDBOX + tags(polygon="".join(tags(**{f"x{n}": x, f"y{n}": y}) for n, (x, y) in enumerate(CORNERS, 1)))
            ),
            TURNED,
        ),
        *(
            (labelme({"shape_type": form, "points": CORNERS}), TURNED)
            for form in ("oriented_rectangle", "rotation", "rectangle")
        ),
        (
            cvat('<ellipse label="tag" cx="32" cy="24" rx="20" ry="8" rotation="30"/>'),
            np.hypot(ALONG / 20, ACROSS / 8) < 1,
        ),
    ],
)
def test_a_turned_shape_is_read_turned(task, content, expected):
    mask = read(task, saved(content))["a/leaf.jpg"]
    assert (mask & expected).sum() / (mask | expected).sum() > 0.8  # unturned, or turned the other way: under 0.6


@pytest.mark.parametrize(
    "content",
    [
        coco(segmentation=[[1, 1, 2, 1], [12, 20, 52, 20, 52, 28, 12, 28], [0.5, 0.5]]),
        labelme({"points": [[1, 1], [2, 1]]}, RECTANGLE, {"points": []}),
        cvat(f'<polygon label="tag" points="1,1;2,1"/>{CVAT_BOX}/><polyline label="tag" points="1,1"/>'),
    ],
)
def test_scraps_are_passed_over_with_one_warning(task, content):
    with pytest.warns(UserWarning, match=r"too few points: 2, such as drawn\.\w+ \(for \S*leaf") as said:
        assert boxed(task, saved(content)) == ["a/leaf.jpg"]
    assert len(said) == 1


def test_a_lone_scrap_marks_no_picture(task):
    with pytest.warns(UserWarning, match="too few points"):
        assert read(task, saved(coco(segmentation=[[1, 1, 2, 1]]))) == {}


def test_a_voc_export_gives_its_boxes_or_its_mask_pictures(task):
    write("voc/Annotations/leaf.xml", voc())
    shutil.copy("set/a/leaf.jpg", write("voc/JPEGImages/leaf.jpg", BOX))
    write("voc/JPEGImages/not in the task.jpg", ROWS)
    assert boxed(task, "voc") == ["a/leaf.jpg"]
    write("voc/SegmentationClass/leaf.png", TURNED * 3)
    with pytest.warns(UserWarning, match="Passed over XML files|copies of the pictures: 2") as said:
        assert (read(task, "voc")["a/leaf.jpg"] == TURNED).all()
    assert len(said) == 2 and boxed(task, "voc", wrong="tag") == boxed(task, "voc/Annotations") == ["a/leaf.jpg"]


def test_voc_files_tell_namesakes_apart_by_their_place_or_their_folder(task):
    assert boxed(task, write("elsewhere/7.xml", voc(picture="7.jpg", folder="b"))) == ["b/7.jpg"]
    write("set/a/7.xml", voc(picture="7.jpg", folder="Desktop"))
    assert boxed(task, "set") == ["a/7.jpg"]


@pytest.mark.parametrize(
    ("name", "size"), [("leaf.jpg", (64, 48)), ("leaf.png", (128, 96)), (f"leaf_jpg.rf.{HASH}.jpg", (40, 40))]
)
def test_copies_of_the_photographs_are_never_masks(task, name, size):
    write("export/labels/leaf.txt", "0 0.5 0.5 0.6 0.2")
    with Image.open("set/a/leaf.jpg") as photo:
        write(f"export/images/{name}", np.asarray(photo.resize(size)))
    with pytest.raises(ValueError, match=r"has copies of the pictures.*and no masks. Export"):
        read(task, "export")
    write(f"export/images/{Path(name).stem}_mask.png", BOX)
    with pytest.warns(UserWarning, match="Passed over copies of the pictures: 1"):
        assert boxed(task, "export") == ["a/leaf.jpg"]


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        (f"leaf_jpg.rf.{HASH}.jpg", "a/leaf.jpg"),
        (f"train/Bark-2-_jpg.rf.{HASH}.jpg", "b/Bark (2).jpg"),
        ("images/1/b22f6e86-Bark_2.jpg", "b/Bark (2).jpg"),
        ("images\\12345678__Bark%20(2).jpg", "b/Bark (2).jpg"),
        ("123e4567-e89b-12d3-a456-426614174000-leaf.jpg", "a/leaf.jpg"),
        (f"b/7_{HASH}.jpg", "b/7.jpg"),
    ],
)
def test_a_name_with_a_hash_finds_the_one_picture_that_fits(task, name, picture):
    assert boxed(task, saved(coco(name))) == [picture]
    write("masks/" + name.replace("\\", "/").removesuffix(".jpg") + ".png", BOX)
    assert boxed(task, "masks") == [picture]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([f"7_jpg.rf.{HASH}.jpg"], "matches 2 pictures"),
        (["leaf_20240101.jpg"], "matches no picture"),
        ([f"leaf_jpg.rf.{HASH}.jpg", f"leaf_jpg.rf.{HASH[::-1]}.jpg"], "without augmentation"),
    ],
)
def test_a_doubtful_name_with_a_hash_is_refused(task, names, message):
    with pytest.raises(ValueError, match=message):
        read(task, saved(coco(*names)))


@pytest.mark.parametrize("old", ["IMG_0001.jpg", "7.jpg"])
def test_a_file_that_was_renamed_with_its_picture_follows_it(task, old):
    for file in (write("set/a/leaf.json", labelme(RECTANGLE, picture=old)), write("set/a/leaf.xml", voc(picture=old))):
        with pytest.warns(UserWarning, match=f"Went by the names of files.*{old}"):
            assert boxed(task, file) == ["a/leaf.jpg"]


def test_a_file_away_from_the_pictures_goes_by_the_name_that_it_states(task):
    assert boxed(task, write("notes/leaf.json", labelme(RECTANGLE, picture="../set/b/7.jpg"))) == ["b/7.jpg"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("bad.json", '{"shapes": [', "not a whole JSON"),
        ("bad.json", coco("b/7.jpg", bbox=[0, 0, math.inf, 1]), "100,000"),
        pytest.param("bad.json", "[" + "[]," * 3_000_000 + "[]]", "3,000,000 lists", id="many lists"),
        pytest.param("bad.xml", cvat(f'<polygon label="tag" points="{"1,1;" * 50_001}"/>'), "50,000", id="many points"),
        ("bad.xml", voc()[:-9], "cannot be read as XML"),
        ("bad.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "DOCTYPE"),
        ("bad.xml", "<annotation>" + "<a/>" * 100 + "</annotation>", "limit of 100 elements"),
        ("bad.xml", voc(sides=("inf", 48)), "size is inf×48"),
        ("bad.xml", voc(sides=(10**9, 10**9)), "limit of 64,000,000"),
        ("bad.xml", voc(BNDBOX.replace("52", "1e999")), "object 1.*100,000"),
        ("bad.xml", voc(""), "object 1.*'xmin' is missing"),
        ("bad.xml", cvat(f'{CVAT_BOX} rotation="nan"/>'), "shape 1.*not NaN"),
        ("bad.xml", cvat('<mask label="tag" rle="1, 1e30" left="0" top="0" width="4" height="4"/>'), "add up to 4×4"),
        ("bad.xml", cvat('<cuboid label="tag"/>'), "'cuboid' cannot be read"),
        ("bad.xml", "<annotations><track/></annotations>", "CVAT for images"),
    ],
)
def test_a_damaged_file_is_named_and_those_beside_it_are_read(task, name, content, cause, monkeypatch):
    monkeypatch.setattr(xml_annotations, "MAX_ELEMENTS", 100)
    write(f"export/{name}", content)
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        read(task, "export")
    write("export/" + name.replace("bad", "good"), voc() if name.endswith("xml") else coco())
    with pytest.warns(UserWarning, match=f"read the others.*{name}.*{cause}"):
        assert boxed(task, "export") == ["a/leaf.jpg"]


def test_a_huge_or_broken_mask_picture_is_named_and_those_beside_it_are_read(task):
    write("masks/leaf.png", BOX)
    write("masks/a/7.png", "no picture")
    Image.new("1", (9000, 9000)).save("masks/Bark (2).png")
    with pytest.warns(UserWarning, match=r"7\.png cannot be read as a picture|\(2\)\.png has more than") as said:
        assert boxed(task, "masks") == ["a/leaf.jpg"]
    assert len(said) == 2
