"""Numbers as colours: a perceptually uniform ramp for weights, and two hues for signed vectors."""

from functools import cache, reduce

import numpy as np
from PySide6.QtGui import QColor, QImage, qGray

from studio import theme

# Lightness, chroma and hue in Oklab, from no weight to the most. Each starts near its background.
LIGHT = [
    (0.978, 0.005, 250),
    (0.84, 0.075, 250),
    (0.66, 0.16, 270),
    (0.46, 0.2, 285),
    (0.25, 0.11, 305),
]
DARK = [
    (0.235, 0.015, 275),
    (0.41, 0.15, 285),
    (0.6, 0.18, 340),
    (0.78, 0.135, 415),
    (0.97, 0.07, 460),
]
# Oklab's published matrices, to cone responses and from those to linear sRGB.
TO_CONES = [[1, 0.3963378, 0.2158038], [1, -0.1055613, -0.0638542], [1, -0.0894842, -1.2914855]]
TO_RGB = [
    [4.0767417, -3.3077116, 0.2309699],
    [-1.268438, 2.6097574, -0.3413194],
    [-0.0041961, -0.7034186, 1.7076147],
]


@cache
def ramp(dark: bool) -> np.ndarray:
    """256 colours [256, 3] at equal perceived distances, whose lightness only ever goes one way."""
    stops = np.array(DARK if dark else LIGHT)
    along = np.linspace(0, len(stops) - 1, 1024)
    lightness, chroma, hue = (np.interp(along, range(len(stops)), part) for part in stops.T)
    lab = np.stack([lightness, chroma * np.cos(np.radians(hue)), chroma * np.sin(np.radians(hue))])
    travelled = np.append(0, np.linalg.norm(np.diff(lab), axis=0).cumsum())
    even = [np.interp(np.linspace(0, travelled[-1], 256), travelled, part) for part in lab]
    linear = (np.array(TO_RGB) @ (np.array(TO_CONES) @ even) ** 3).T.clip(0, 1)
    encoded = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return (255 * encoded).round().astype(np.uint8)


def levels(weights: np.ndarray, top: float) -> np.ndarray:
    """Places on the ramp. They go by the square root, so that thinly spread weight still shows."""
    shares = np.fmin(np.fmax(weights / np.float32(top or 1), 0), 1)  # NaN becomes 0
    return (np.sqrt(shares) * 255).astype(np.uint8)


def largest(weights: np.ndarray) -> float:
    return float(np.fmax.reduce(weights, axis=None, initial=0))


def shade(share: float) -> QColor:
    """The ramp's colour at a share of its length."""
    return QColor(*ramp(theme.is_dark())[int(255 * np.fmin(np.fmax(share, 0), 1))].tolist())


def ink_on(ground: QColor) -> QColor:
    """Black or white, whichever can be read on it."""
    return QColor(0, 0, 0, 224) if qGray(ground.rgb()) > 132 else QColor(255, 255, 255, 240)


def heat(weights: np.ndarray, top: float | None = None) -> QImage:
    """A pixel for each weight."""
    places = levels(weights, largest(weights) if top is None else top)
    return image(ramp(theme.is_dark()).take(places, axis=0))


def overlay(picture: np.ndarray, weights: np.ndarray) -> QImage:
    """A picture [side, side, channels] in grey, under the colours of its grid of patches."""
    patch = np.arange(len(picture)) * len(weights) // len(picture)
    colours = ramp(True)[(255 * np.nan_to_num(weights / (largest(weights) or 1))).astype(np.uint8)]
    grey = picture.mean(axis=2, keepdims=True)
    return image(0.56 * colours[patch][:, patch] + 0.44 * grey)


def signed(values: np.ndarray, top: float) -> QImage:
    """The accent above zero and orange below, as strong as each value's share of `top`."""
    hues = np.array([theme.series(index).getRgb()[:3] for index in (0, 1)])  # type: ignore[index]
    ground = ramp(theme.is_dark())[0]
    shares = np.nan_to_num(np.abs(values) / (top or 1)).clip(0, 1)[..., None]
    return image(ground + shares * (hues[(values < 0).astype(int)] - ground))


def image(pixels: np.ndarray) -> QImage:
    """From [rows, columns, 1 or 3] in 0 to 255."""
    rows, columns = pixels.shape[:2]
    data = np.ascontiguousarray(np.broadcast_to(pixels, (rows, columns, 3)), np.uint8)
    result = QImage(data.data, columns, rows, 3 * columns, QImage.Format.Format_RGB888)
    return result.convertToFormat(QImage.Format.Format_RGB32)


def pooled(table: np.ndarray, rows: float, columns: float) -> np.ndarray:
    """At most a cell a pixel. Each keeps the largest value that it covers, so lines survive."""
    for pixels in (max(int(rows), 1), max(int(columns), 1)):
        if (count := len(table)) > pixels:
            edges = np.arange(pixels + 1) * count // pixels
            offsets = range(-(-count // pixels))
            table = reduce(
                np.fmax, (table[np.minimum(edges[:-1] + n, edges[1:] - 1)] for n in offsets)
            )
        table = table.T
    return table
