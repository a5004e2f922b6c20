"""A reading's attention as heatmaps in a PNG or SVG file, drawn without Qt."""

import io
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.path import Path as Outline
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, offset_copy

from engine.errors import InputError
from engine.inspection.attention import shrunk
from engine.inspection.parts import Site, on_patches, visible
from engine.inspection.reading import Reading

COLOURS = "magma"
MOST_LABELS, MOST_PANELS = 64, 1024
FONT_SIZE, LABEL_GAP = 8, 3.5  # points
WIDE_FONTS = (
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "Yu Gothic",
    "Arial Unicode MS",
    "Droid Sans Fallback",
)


def save_figure(
    reading: Reading,
    file: Path,
    layer: int | None = None,
    head: int | None = None,
    skip_first: bool = False,
) -> list[str]:
    """Heatmaps of every head, or of one layer's or one head's. Gives notes on what it lacks.

    `layer` counts attention layers in the order they run, as `attention_0` does.
    """
    panels = _chosen(reading.sites, layer, head)
    longest = max(map(len, reading.tokens.values()))
    widest = max(site.heads for site, _ in panels)
    whole = layer is None and head is None
    columns = widest if whole else min(len(panels), 4)
    labelled = reading.picture is None and len(panels) <= 48
    side = max(3.0, 0.15 * min(longest, MOST_LABELS)) if labelled else 1.6
    side = max(side, 6.0) if len(panels) == 1 else side
    gap = 1.1 if labelled else 0.35
    rows = len({site for site, _ in panels}) if whole else -(-len(panels) // columns)
    width, height = columns * (side + gap) + 1.3, rows * (side + gap) + 0.6
    installed = {font.name for font in font_manager.fontManager.ttflist}
    style = {
        "font.family": ["DejaVu Sans", *(font for font in WIDE_FONTS if font in installed)],
        "font.size": FONT_SIZE,
        "svg.fonttype": "none",
        "text.parse_math": False,  # a token may be $x$
    }
    is_png = file.suffix.lower() == ".png"
    with rc_context(style), warnings.catch_warnings(record=True) as caught:  # type: ignore[arg-type]
        warnings.simplefilter("always")
        figure = Figure((width, height), dpi=min(150, 5000 / max(width, height)))

        labeller = _Labeller(outlined=is_png) if labelled else None

        def place(left: float, top: float, across: float, down: float) -> Axes:
            box = (left / width, 1 - (top + down) / height, across / width, down / height)
            return figure.add_axes(box)

        for index, (site, number) in enumerate(panels):
            row, column = (reading.sites.index(site), number) if whole else divmod(index, columns)
            axes = place(gap + column * (side + gap), 0.4 + row * (side + gap), side, side)
            _draw(axes, reading, site, number, labeller, skip_first, int(side * figure.dpi))
        bar = place(width - 1.05, 0.4, 0.14, min(side * 2, height - 0.6 - gap))
        scale = figure.colorbar(ScalarMappable(Normalize(0, 1), COLOURS), cax=bar)
        scale.set_label("Weight, as a share of the panel's largest")
        drawn = io.BytesIO()
        options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if is_png else {}
        figure.savefig(drawn, format=file.suffix[1:].lower(), **options)
    file.write_bytes(drawn.getvalue())
    if is_png and any("Glyph" in str(one.message) for one in caught):
        return ["No font here has some of these characters. An SVG file keeps them as text."]
    return []


def _chosen(sites: list[Site], layer: int | None, head: int | None) -> list[tuple[Site, int]]:
    if not sites:
        raise InputError("This model has no attention layers to draw.")
    if layer is not None and not 0 <= layer < len(sites):
        raise InputError(f"There is no attention layer {layer}. Give 0 to {len(sites) - 1}.")
    sites = sites if layer is None else [sites[layer]]
    panels = [(site, n) for site in sites for n in range(site.heads) if head in (None, n)]
    if not panels:
        raise InputError(f"There is no head {head}. Give 0 to {max(s.heads for s in sites) - 1}.")
    if len(panels) > MOST_PANELS:
        raise InputError(f"{len(panels):,} heads are too many for one figure. Give --layer.")
    return panels


class _Labeller:
    """Writes tokens along a heatmap. Ticks would take far longer than all the rest of a figure.

    Where text need not stay text, it is `outlined`: each token is laid out once, for all panels.
    """

    def __init__(self, outlined: bool) -> None:
        self._outlined, self._outline = outlined, cache(_outline)

    def write(self, axes: Axes, tokens: list[str], first: int, below: bool) -> None:
        places = range(first, len(tokens), -(-len(tokens) // MOST_LABELS))
        labels = [visible(tokens[place])[:12] for place in places]
        points = [(place, 0) if below else (0, place) for place in places]
        edge = axes.get_xaxis_transform() if below else axes.get_yaxis_transform()
        figure, (x, y) = axes.get_figure(), (0, -LABEL_GAP) if below else (-LABEL_GAP, 0)
        assert isinstance(figure, Figure)
        edge = offset_copy(edge, figure, x, y, units="points")
        angle = 90 if below and max(map(len, tokens)) > 1 else 0
        centred = below and not angle
        if self._outlined:
            outlines = [self._outline(label, centred) for label in labels]
            shapes = PathCollection(outlines, offsets=points, offset_transform=edge)
            shapes.set(facecolor="black", linewidth=0, clip_on=False, snap=False)
            shapes.set_transform(Affine2D().rotate_deg(angle).scale(figure.dpi / 72))
            axes.add_collection(shapes, autolim=False)
            return
        style: dict[str, Any] = {"rotation": angle, "rotation_mode": "anchor", "transform": edge}
        style |= {"ha": "center", "va": "top"} if centred else {"ha": "right", "va": "center"}
        for point, label in zip(points, labels, strict=True):
            axes.text(*point, label, **style)


def _outline(label: str, centred: bool) -> Outline:
    """In points, ending at the origin or, if `centred`, hanging from it."""
    font = font_manager.FontProperties()
    width, _, _ = text_to_path.get_text_width_height_descent(label, font, ismath=False)
    across, down = (width / 2, 0.75 * FONT_SIZE) if centred else (width, 0.3 * FONT_SIZE)
    points, strokes = text_to_path.get_text_path(font, label)
    outline = Outline(points, strokes) if label else Outline([(0, 0)])
    scale = FONT_SIZE / text_to_path.FONT_SCALE
    return outline.transformed(Affine2D().scale(scale).translate(-across, -down))


def _draw(
    axes: Axes,
    reading: Reading,
    site: Site,
    head: int,
    labeller: _Labeller | None,
    skip: bool,
    pixels: int,
) -> None:
    table = reading.recordings[site.name].table(head)
    axes.xaxis.set_visible(False)
    axes.yaxis.set_visible(False)
    if reading.picture is not None:
        weights = on_patches(reading.spec, table).cpu().numpy()
        axes.imshow(reading.picture.mean(axis=2), "gray", extent=(0, 1, 0, 1), vmin=0, vmax=255)
        axes.imshow(weights, COLOURS, extent=(0, 1, 0, 1), vmin=0, alpha=0.6)
    else:
        first = int(skip and table.shape[1] > 1)
        queries, keys = reading.tokens[site.stack], reading.tokens[site.source]
        weights = shrunk(table[:, first:], pixels).cpu().numpy()
        extent = (first - 0.5, len(keys) - 0.5, len(queries) - 0.5, -0.5)
        image = axes.imshow(weights, COLOURS, vmin=0, extent=extent, aspect="auto")
        image.set(interpolation="none", interpolation_stage="rgba")
        if labeller:
            labeller.write(axes, keys, first, below=True)
            labeller.write(axes, queries, 0, below=False)
    title = f"{site.title(head)}  (max {weights.max():.2f})"
    axes.set_title(title, size=FONT_SIZE, loc="left", y=1, pad=4)
    axes.spines[:].set_color("0.8")
