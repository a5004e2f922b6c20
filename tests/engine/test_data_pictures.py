import gzip
import shutil
import struct

import numpy as np
import pytest
from PIL import Image

from engine.data import cache, images
from engine.data.dataset import prepare
from engine.data.images import read_pixels
from engine.data.samples import locate
from engine.errors import InputError
from engine.recipe import load_recipe, with_data, with_values
from engine.recipe.model import PatchStem

STEM = PatchStem(image_size=8)
GREY = np.arange(64, dtype=np.uint8).reshape(8, 8) * 4


def on(path, **options):
    stem = {"model.stem.image_size": 28, "model.stem.channels": 1, "data.validation_fraction": 0.1}
    return prepare(with_values(with_data(load_recipe("vit-tiny"), path), stem), **options)


def fill(folder, classes, count, start=0):
    for shade, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for n in range(start, start + count):
            Image.new("L", (9, 7), 100 * shade + n).save(folder / name / f"{n}.PNG")


@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGB", "RGBA", "CMYK", "I;16", "F"])
def test_every_mode_gives_the_same_pixels(tmp_path, mode):
    deep = {"I;16": GREY.astype(np.uint16) * 257, "F": GREY.astype(np.float32) / 255}
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(GREY).convert(mode)
    image.save(tmp_path / "a.tiff")
    np.testing.assert_array_equal(read_pixels(tmp_path / "a.tiff", STEM), [GREY] * 3)


def test_pictures_are_upright_and_on_white(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown a quarter turn clockwise
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "a.JPEG", exif=exif, quality=100)
    np.testing.assert_allclose(read_pixels(tmp_path / "a.JPEG", STEM)[0].astype(int), GREY, atol=2)
    Image.new("RGBA", (3, 3), (0, 0, 0, 0)).save(tmp_path / "b.png")
    assert (read_pixels(tmp_path / "b.png", STEM) == 255).all()


def test_faulty_exif_costs_no_picture(tmp_path):
    turn, text_for_a_number = (274, 3, 1, b"\6"), (282, 2, 3, b"72")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (turn, text_for_a_number))
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "a.png", exif=exif)
    Image.fromarray(GREY).save(tmp_path / "b.png", exif=b"Exif\0\0 not so")
    for name in ("a.png", "b.png"):
        np.testing.assert_array_equal(read_pixels(tmp_path / name, STEM)[0], GREY)


def test_the_brightest_pixel_does_not_change_the_scale(tmp_path):
    Image.fromarray(GREY.astype(np.uint16)).save(tmp_path / "dark.pgm")
    assert read_pixels(tmp_path / "dark.pgm", STEM).max() == 1
    values = GREY / np.float32(255)
    values[0, :2] = np.inf, 1.02
    Image.fromarray(values).save(tmp_path / "bright.tiff")
    np.testing.assert_array_equal(read_pixels(tmp_path / "bright.tiff", STEM)[0, 1:], GREY[1:])


@pytest.mark.parametrize("small", [0, 2**24])
def test_a_changed_or_moved_picture_is_noticed(tmp_path, monkeypatch, small):
    monkeypatch.setattr(cache, "SMALL", small)
    fill(tmp_path, ["a", "b"], 4)
    assert on(tmp_path).pixels.max() == 103
    Image.new("L", (30, 30), 200).save(tmp_path / "b" / "0.PNG")
    assert on(tmp_path).pixels.max() == 200
    (tmp_path / "b" / "0.PNG").rename(tmp_path / "a" / "9.PNG")
    assert on(tmp_path).report.classes == {"a": 5, "b": 3}


def test_idx_files_are_found_where_torchvision_keeps_them(tmp_path):
    shutil.copytree(locate("sample:fashion-mnist").parent, tmp_path / "FashionMNIST" / "raw")
    assert on(tmp_path).pixels.tobytes() == on("sample:fashion-mnist").pixels.tobytes()


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    monkeypatch.setattr(images, "MOST_PIXELS", 63)
    with pytest.raises(InputError, match="limit"):
        read_pixels(tmp_path / "a.png", STEM)


def test_a_broken_file_is_named_and_the_rest_are_read(tmp_path):
    fill(tmp_path, ["car", "train"], 10)
    (tmp_path / "car" / ".DS_Store").write_bytes(b"\0")
    (tmp_path / "car" / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    dataset = on(tmp_path)
    assert dataset.report.classes == {"car": 10, "train": 10}
    (note,) = dataset.report.notes
    assert "car/broken.jpg" in note
    batch = dataset.arrays(0)
    np.testing.assert_array_equal(batch["inputs"][:, 0, 0, 0] // 100, batch["targets"])
    assert [dataset.record(n).target for n in range(dataset.report.validation)] == ["car", "train"]


def test_train_and_val_folders_are_the_split(tmp_path):
    fill(tmp_path / "unpacked" / "train", ["a", "b"], 4)
    fill(tmp_path / "unpacked" / "val", ["b"], 3, start=50)
    dataset = on(tmp_path)
    assert (dataset.report.train, dataset.report.validation, dataset.report.records) == (8, 3, 11)
    assert next(dataset.validation()).targets.tolist() == [1, 1, 1]


def test_idx_pictures_are_the_files_bytes_with_the_labels_beside_them(tmp_path):
    path = locate("sample:fashion-mnist-test")
    dataset = on(path, validation_only=True)
    assert dataset.pixels.tobytes() == gzip.decompress(path.read_bytes())[16:]
    labels = gzip.decompress(images.idx_labels_file(path).read_bytes())[8:]
    assert dataset.labels.tolist() == list(labels)
    sample = on("sample:fashion-mnist")
    assert (sample.report.train, sample.report.validation) == (2250, 250)
    assert sample.recipe.data.classes[9] == "Ankle boot"

    with pytest.raises(InputError, match="t10k-labels-idx1-ubyte"):
        on(shutil.copy(path, tmp_path))
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01\0\0\0\x02\0\x01")
    with pytest.raises(InputError, match=r"500 pictures .* 2 labels"):
        on(tmp_path / path.name)


def test_the_wrong_kind_of_data_is_refused():
    with pytest.raises(InputError, match="reads pictures"):
        on("sample:banking77")
    with pytest.raises(InputError, match="reads text"):
        prepare(with_data(load_recipe("gpt-tiny"), "sample:eurosat"))
