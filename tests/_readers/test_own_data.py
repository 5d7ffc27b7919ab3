import pickle
import random
import struct
import zlib

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset

from xilkit._readers import photos, torch_data
from xilkit._readers.arrays import from_arrays
from xilkit._readers.photos import load_photos, pictures_in, read_photo, upright_size, usual_size
from xilkit._readers.torch_data import from_dataset
from xilkit._util import lazy_images as lazy
from xilkit._util.lazy_images import LazyImages

GREY = np.full((32, 48), 255, np.uint8)
GREY[:16, :16] = 0
PICTURE = Image.fromarray(GREY)


def make(folder, *names, size=(12, 8)):
    for shade, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (shade, 0, 0)).save(folder / name, "PNG")
    return folder


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("a.png", PICTURE),
        ("a.png", PICTURE.convert("1")),
        ("a.gif", PICTURE.convert("P")),
        ("a.jpg", PICTURE.convert("CMYK")),
        ("a.png", Image.fromarray(np.dstack([0 * GREY] * 3 + [255 - GREY]))),
        ("a.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("a.tif", Image.fromarray(GREY.astype(np.float32) / 255)),
    ],
)
def test_every_mode_gives_the_same_tensor(name, picture, tmp_path):
    picture.save(tmp_path / name)
    assert read_photo(tmp_path / name, (32, 48)).equal(torch.tensor(GREY).expand(3, -1, -1) / 255)


def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path):
    Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)).save(tmp_path / "a.png")
    assert (read_photo(tmp_path / "a.png", (2, 2)) == 100 / 255).all()


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_fewer_bits_in_a_sixteen_bit_file_keep_their_contrast_on_one_scale(bits, suffix, lazy, tmp_path):
    ramp = np.linspace(0, 1, 256).reshape(16, 16)
    files = [tmp_path / f"bright.{suffix}", tmp_path / f"dark.{suffix}"]
    for file, share in zip(files, (1, 0.1), strict=True):
        Image.fromarray((ramp * share * (2**bits - 1)).round().astype(np.uint16)).save(file)
    bright, dark = load_photos(files, (16, 16), lazy)[:][:, 0].numpy()
    assert np.allclose(bright, ramp, atol=0.004) and np.allclose(dark, ramp / 10, atol=0.004)


def test_a_picture_with_more_bits_than_its_set_is_not_clipped(tmp_path):
    Image.fromarray(np.array([[13107, 65535]], np.uint16)).save(tmp_path / "a.png")
    assert read_photo(tmp_path / "a.png", (1, 2), white=4095)[0, 0].tolist() == pytest.approx([0.2, 1])


def test_twelve_bits_are_brightened_and_keep_the_fingerprint_that_they_had_when_dark(tmp_path):
    scans, labels = np.linspace(0, 4095, 8 * 64).reshape(8, 8, 8).astype(np.uint16)[::-1], [0, 1] * 2
    task, dark = (from_arrays(x[:4], labels, x[4:], labels) for x in (scans, scans / 65535))
    assert np.allclose(torch.cat([task.train.x, task.test.x])[:, 0], scans / 4095)
    assert task.fingerprint == dark.fingerprint
    for images in (scans, map(Image.fromarray, scans)):
        task = from_dataset(list(zip(images, labels * 2, strict=True)), validation=0, test_share=0)
        assert task.train.x.max() == 1

    def chunk(kind, content):
        return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0))  # one pixel, 16 bits for each colour
    pixel = chunk(b"IDAT", zlib.compress(b"\0" + struct.pack(">HHH", 4095, 2000, 0)))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixel + chunk(b"IEND", b""))
    for compression in (None, "zlib"):
        pixel = np.array([[[4095, 2000, 0]]], np.uint16)
        tifffile.imwrite(tmp_path / f"{compression}.tif", pixel, photometric="rgb", compression=compression)
    for name in ("a.png", "None.tif", "zlib.tif"):
        assert load_photos([tmp_path / name], (1, 1)).flatten().tolist() == pytest.approx([1, 0.49, 0], abs=0.01)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_set_upright(orientation, suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = PICTURE.convert("RGB").resize((192, 128), Image.Resampling.NEAREST)
    stored.save(path := tmp_path / f"a.{suffix}", exif=exif)
    stored.info["exif"] = exif.tobytes()
    upright = ImageOps.exif_transpose(stored.copy())
    assert upright_size(path) == ((192, 128) if orientation > 4 else (128, 192))
    size = (upright.height // 16, upright.width // 16)
    assert (read_photo(path, size)[0] > 0.5).tolist() == (np.asarray(upright)[8::16, 8::16, 0] > 127).tolist()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_picture_with_damaged_exif_data_is_read_as_it_is_stored(suffix, tmp_path):
    PICTURE.save(tmp_path / f"a.{suffix}", exif=b"Exif\0\0not what a camera writes")
    assert (read_photo(tmp_path / f"a.{suffix}", (32, 48))[0] > 0.5).tolist() == (GREY > 0).tolist()


def test_a_broken_or_huge_picture_is_named(tmp_path):
    Image.effect_noise((64, 64), 50).save(path := tmp_path / "a.jpg")
    whole = path.read_bytes()
    for content, cause in [(whole[:-600], "truncated"), (b"", "empty"), (b"<html>", "cannot identify")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"a\.jpg.*{cause}.*Copy it again"):
            read_photo(path, (8, 8))
    path.write_bytes(b"P5 13000 13000 255 ")
    with pytest.raises(ValueError, match=r"a\.jpg.*160,000,000 pixels"):
        read_photo(path, (8, 8))
    path.write_bytes(b"P5 12000 9000 255 ")
    assert upright_size(path) == (9000, 12000)


def test_junk_is_skipped_and_links_do_not_loop(tmp_path, monkeypatch):
    junk = [".DS_Store", "a/Thumbs.db", "__MACOSX/a/1.png", "a/._1.png", "a/.ipynb_checkpoints/1.png"]
    folder = make(tmp_path / "set", "a/1.JPG", "a/é 2.png", *junk)
    (folder / "b").symlink_to(make(tmp_path / "elsewhere", "3.png"))
    (folder / "b/back").symlink_to(folder)
    (folder / "a/up").symlink_to(tmp_path)
    assert pictures_in(folder) == ["a/1.JPG", "a/é 2.png", "b/3.png"]
    with pytest.warns(UserWarning, match=r"4\.CR2.*JPEG"):
        pictures_in(make(folder, "4.CR2"))
    monkeypatch.setattr(photos, "MAX_FILES", 3)
    with pytest.raises(ValueError, match="limit of 3 files"):
        pictures_in(folder)


def test_the_size_follows_the_usual_picture(tmp_path):
    make(make(tmp_path, "1.png", "2.png", size=(400, 300)), "3.png", size=(10, 40))
    paths = sorted(tmp_path.glob("*.png"))
    assert [usual_size(paths, size) for size in (None, 64, (5, 7))] == [(120, 160), (48, 64), (5, 7)]
    assert usual_size(paths[2:], None) == (40, 10)
    with pytest.raises(ValueError, match="2,048"):
        usual_size(paths, 5000)


def test_a_large_set_is_read_lazily(tmp_path):
    paths = sorted(make(tmp_path, "1.png", "2.png").glob("*.png"))
    assert pickle.loads(pickle.dumps(load_photos(paths, (4, 4), lazy=True)))[:].equal(load_photos(paths, (4, 4)))
    assert isinstance(load_photos(paths * 50, (2048, 2048)), LazyImages)
    assert isinstance(load_photos(paths * 10_000, (4, 4)), LazyImages)
    with pytest.raises(ValueError, match="limit is 4 GB"):
        load_photos(paths * 50, (2048, 2048), lazy=False)


class Pets:
    """Image i has the shade i, and is a cat if i is even."""

    classes = ("cat", "dog")

    def __init__(self, count=20, form=lambda image: image, target_transform=None):
        self.targets, self.form, self.target_transform = [row % 2 for row in range(count)], form, target_transform
        self.reads = 0

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, row):
        self.reads += 1
        label = (self.target_transform or int)(row % 2)
        return self.form(np.full((8, 6, 3), row % 256, np.uint8)), label


def shades(split):
    return (split.x[:][:, 0, 0, 0] * 255).round().long()


@pytest.mark.parametrize(
    ("form", "channels"),
    [
        (Image.fromarray, 3),
        (lambda image: Image.fromarray(image).convert("L"), 1),
        (lambda image: image[..., 0] / 255, 1),
        (lambda image: torch.tensor(image).permute(2, 0, 1) / 255, 3),
        (lambda image: image.repeat(2, 0) if image.max() == 3 else image, 3),
    ],
)
def test_every_form_of_item_gives_the_same_task(form, channels):
    pets = Pets(form=form)
    dicts = ({"image": pets[row][0], "label": pets.classes[row % 2]} for row in range(20))
    for task in (from_dataset(pets), from_dataset(pets, lazy=True), from_dataset(dicts)):
        assert (task.classes, task.shape, len(task.val), len(task.test)) == (("cat", "dog"), (channels, 8, 6), 2, 4)
        assert shades(task.train).equal(shades(from_dataset(Pets()).train))
        assert task.train.y.equal(shades(task.train) % 2)


def test_stored_labels_are_used_only_where_they_are_true():
    pets = Pets(5000)
    task = from_dataset(ConcatDataset([Subset(pets, range(1, 4000)), pets]), lazy=True)
    assert task.fingerprint and pets.reads < 200 and task.val.y.equal(shades(task.val) % 2)
    flipped = from_dataset(Pets(5000, target_transform=lambda y: 1 - y), lazy=True)
    assert flipped.classes == ("0", "1") and flipped.val.y.equal(1 - shades(flipped.val) % 2)
    pets.targets.reverse()
    stale = from_dataset(pets, lazy=True)
    assert stale.val.y.equal(shades(stale.val) % 2)


@pytest.mark.parametrize(("count", "lazy"), [(5001, None), (300, True)])
def test_a_set_that_is_in_memory_or_small_takes_each_label_from_its_item(count, lazy):
    pets = Pets(count)
    pets.targets[1] = 0  # in a row that no sample looks at
    task = from_dataset(pets, validation=0, test_share=0, lazy=lazy)
    assert task.train.y.equal(shades(task.train) % 2) and pets.reads < 5200


def test_a_test_set_is_matched_by_class_name():
    test = Subset(Pets(40), range(36, 40))
    test.dataset.classes = ("dog", "cat")
    assert from_dataset(Pets(), test).test.y.tolist() == [1, 0, 1, 0]
    test.dataset.classes = ("dog", "fox")
    with pytest.raises(ValueError, match=r"lacks: \['fox'\]"):
        from_dataset(Pets(), test)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Pets(form=lambda image: image / 10 - 1), "leave any normalisation"),
        (Pets(form=lambda image: image * random.random()), "random transforms"),
        (Pets(form=lambda image: image * np.random.rand()), "random transforms"),
        (Pets(form=lambda image: image * torch.rand(1).item()), "random transforms"),
        (DataLoader(Pets()), r"\.dataset"),
        (TensorDataset(torch.zeros(4, 8, 8)), "pairs"),
        (iter(lambda: (np.zeros((8, 8)), 0), None), "limit"),
    ],
)
def test_an_unusable_dataset_is_refused_and_the_global_state_is_left_alone(data, message, monkeypatch):
    def state():
        return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()])

    monkeypatch.setattr(torch_data, "MAX_STREAMED", 50)
    before = state()
    with pytest.raises(ValueError, match=message):
        from_dataset(data)
    assert state() == before


def test_a_large_memmap_stays_on_disk(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8))
    x, y = np.load(tmp_path / "x.npy", mmap_mode="r"), np.arange(40) % 2
    whole = from_arrays(x, y, x[:4], y[:4], validation=0.25)
    monkeypatch.setattr(lazy, "IN_MEMORY", 10_000)
    task = from_arrays(x, y, x[:4], y[:4], validation=0.25)
    assert isinstance(task.train.x, LazyImages) and task.identity
    assert task.train.x[:].equal(whole.train.x) and task.val.x[:].equal(whole.val.x)
