"""Reading pictures: image files of any usual kind, and IDX, which MNIST comes in."""

from __future__ import annotations

import math
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from engine.data.files import open_bytes
from engine.errors import InputError
from engine.recipe.model import PatchStem

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor

PICTURES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".webp", ".avif"),
    *(".tif", ".tiff", ".ppm", ".pgm"),
)
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "AVIF", "TIFF", "PPM")
MOST_PIXELS = 2**27


def load_image(path: Path | str, stem: PatchStem) -> Tensor:
    """The picture as the model reads it: uint8 [channels, side, side]."""
    import torch

    return torch.from_numpy(read_pixels(Path(path).expanduser(), stem))


def read_pixels(path: Path, stem: PatchStem) -> np.ndarray:
    from PIL import Image, ImageOps

    too_large = InputError(f"{path} is over the limit of {MOST_PIXELS:,} pixels. Scale it down.")
    warnings.filterwarnings("ignore", module="PIL")  # of damaged metadata, and of great size
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height <= MOST_PIXELS:
                image.load()
                with suppress(Exception):  # cameras write faulty EXIF, which fails in many ways
                    ImageOps.exif_transpose(image, in_place=True)
                return fitted(image, stem)
    except FileNotFoundError:
        raise InputError(f"There is no picture at {path}.") from None
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError, struct.error):
        raise InputError(f"{path} is not a picture, or is damaged.") from None
    raise too_large


def fitted(image: Image, stem: PatchStem) -> np.ndarray:
    """In 8 bits, on white where it is transparent, and stretched to the stem's square."""
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # `convert` would clip these, not scale them
        image = Image.fromarray(_in_8_bits(image))
    elif image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image.convert("RGB" if stem.channels == 3 else "L")
    image = image.resize((stem.image_size,) * 2, Image.Resampling[stem.resample.upper()])
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).copy()


def _in_8_bits(image: Image) -> np.ndarray:
    """16 bits have a known white. In 32, it is the usual one that the brightest pixel is near."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
    known = image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I")
    whites = (65535,) if known else (1, 255, 65535)
    white = next((white for white in whites if values.max() < 1.5 * white), values.max())
    return (values * (255 / white)).round().clip(max=255).astype(np.uint8)


def is_idx(path: Path) -> bool:
    return path.is_file() and bool(re.search(r"idx\d?[-.]ubyte|\.idx(\.gz)?$", path.name.lower()))


def idx_labels_file(images: Path) -> Path:
    """`train-labels-idx1-ubyte.gz` for `train-images-idx3-ubyte.gz`, compressed or not."""
    if "labels" in images.name and "images" not in images.name:
        raise InputError(f"{images.name} holds labels. Give the images file that is beside it.")
    name = re.sub("idx[34]", "idx1", images.name.replace("images", "labels")).removesuffix(".gz")
    for file in (images.with_name(name), images.with_name(f"{name}.gz")):
        if file.is_file() and file != images:
            return file
    raise InputError(f"{images.name} needs its labels beside it, in {name} or {name}.gz.")


def read_idx(path: Path, dimensions: tuple[int, ...]) -> Iterator[np.ndarray]:
    """An IDX file of bytes, some rows at a time."""
    with open_bytes(path) as file:
        magic = file.read(4)
        sizes = file.read(4 * magic[3]) if magic[:3] == b"\0\0\x08" and len(magic) == 4 else b""
        if len(sizes) not in (4 * count for count in dimensions):
            what = "labels" if 1 in dimensions else "images"
            raise InputError(f"{path} is not an IDX file of {what}, stored as unsigned bytes.")
        count, *shape = np.frombuffer(sizes, ">u4").tolist()
        size, shape = math.prod(shape), shape[:2] if shape[2:] == [1] else shape
        if not count or not 0 < size <= MOST_PIXELS or shape[2:] not in ([], [3]):
            raise InputError(f"{path} holds no usable pictures: its shape is {[count, *shape]}.")
        at_once = max(1, 2**20 // size)
        for start in range(0, count, at_once):
            wanted = min(at_once, count - start) * size
            if len(block := file.read(wanted)) < wanted:
                raise InputError(f"{path} ends early. Copy or download it again.")
            yield np.frombuffer(block, np.uint8).reshape(-1, *shape)
