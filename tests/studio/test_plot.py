import csv
import xml.etree.ElementTree as xml

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QImage, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication

from studio import theme
from studio.widgets.numbers import short
from studio.widgets.plot import Line, Mark, Plot, link


@pytest.fixture
def plots(qtbot):
    def made(*lines, **options):
        plot = Plot("Loss", "Step", **options)
        qtbot.addWidget(plot)
        plot.resize(800, 400)
        plot.show()
        plot.set_lines(lines)
        QApplication.processEvents()
        return plot

    return made


def inked(plot):
    """Which pixels inside the axes have the first line's hue."""
    area = plot.view.mapRectToScene(plot.view.rect()).toRect()
    image = plot.grab(area).toImage().convertToFormat(QImage.Format.Format_RGB32)
    pixels = np.array(image.constBits()).reshape(image.height(), -1, 4).astype(int)
    return pixels[..., 0] - pixels[..., 2] > 40  # blue over red


def scroll(plot, turns, modifier=Qt.KeyboardModifier.NoModifier):
    at, viewport = QPointF(400, 200), plot.canvas.viewport()
    event = QWheelEvent(
        at, viewport.mapToGlobal(at), QPoint(), QPoint(0, 120 * turns),
        Qt.MouseButton.NoButton, modifier, Qt.ScrollPhase.NoScrollPhase, False,
    )  # fmt: skip
    QApplication.sendEvent(viewport, event)


def test_a_long_log_plot_shows_its_one_spike_and_leaves_gaps(plots):
    x, y = np.arange(200_000.0), np.ones(200_000)
    y[20_000:30_000], y[60_000:70_000], y[100_000:110_000] = np.nan, np.inf, 0
    y[150_000] = 1000
    plot = plots(Line("loss", x, y), log_y=True)
    ink = inked(plot)

    def column(step):
        return round(float(plot.view.pixels(np.array(step), np.zeros(1))[0]))

    assert [ink[:, column(step)].any() for step in (25_000, 65_000, 105_000)] == [False] * 3
    assert all(ink[:, column(step)].any() for step in (10_000, 45_000, 85_000, 190_000))
    high = np.flatnonzero(ink[: len(ink) // 5].any(axis=0))
    assert len(high) and np.abs(high - column(150_000)).max() <= 3


def test_zoom_survives_new_data_until_a_double_click(plots, qtbot):
    plot = plots(Line("loss", np.arange(100), np.arange(100)))
    scroll(plot, 4)
    zoomed = list(plot.view.viewRange()[0])
    assert zoomed[1] - zoomed[0] < 60
    plot.set_lines([Line("loss", np.arange(1000), np.arange(1000))])
    assert plot.view.viewRange()[0] == pytest.approx(zoomed)
    assert plot.view.viewRange()[1][1] < 100
    qtbot.mouseDClick(plot.canvas.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(400, 200))
    assert plot.view.viewRange()[0][1] >= 999


def test_a_zoom_along_y_survives_too(plots):
    plot = plots(Line("loss", [0, 1, 2], [0, 1, 1000]))
    scroll(plot, 5, Qt.KeyboardModifier.ShiftModifier)
    zoomed = list(plot.view.viewRange()[1])
    plot.set_lines([Line("loss", [0, 1, 2], [0, 1, 5000])])
    assert plot.view.viewRange()[1] == pytest.approx(zoomed)
    assert zoomed[1] - zoomed[0] < 600


def test_linked_plots_share_the_crosshair_and_the_keyboards_zoom(plots, qtbot):
    first = plots(Line("a", np.arange(101), np.arange(101)))
    second = plots(Line("b", [0, 48, 100], [5, 6, 7]))
    link([first, second])
    middle = first.view.sceneBoundingRect().center().toPoint()
    buttons = Qt.MouseButton.NoButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    move = QMouseEvent(QMouseEvent.Type.MouseMove, middle, middle, *buttons)
    QApplication.sendEvent(first.canvas.viewport(), move)
    assert (first.readings(), second.readings()) == ([(0, 50)], [(0, 1)])
    qtbot.keyClick(first.canvas, Qt.Key.Key_Plus)
    assert second.view.viewRange()[0] == pytest.approx([8.8, 91.2])


def test_exports_hold_every_point_and_names_stay_text(plots, tmp_path):
    x = np.arange(5000.0)
    plot = plots(Line("<h1>x", x, x / 2, raw=x), Line("=1+1", [3], [4], dots=True))
    plot.set_marks([Mark(10, "<s>")])
    scroll(plot, 1)
    for suffix in ("png", "svg", "csv"):
        plot.export.save(tmp_path / f"plot.{suffix}")
    with (tmp_path / "plot.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert len(rows) == 5002
    assert rows[11][:4] == ["<h1>x", "10.0", "10.0", "5.0"]
    assert rows[-1][:3] == ["'=1+1", "3", "4"]
    drawing = xml.parse(tmp_path / "plot.svg").getroot()
    assert {"<h1>x", "=1+1", "Loss"} <= {text.strip() for text in drawing.itertext()}
    assert not [part for part in drawing.iter() if part.tag.endswith("image")]
    picture = QImage(str(tmp_path / "plot.png"))
    assert (picture.width(), picture.height()) == (1600, 800)
    assert theme.series(0).rgb() in np.frombuffer(picture.constBits(), np.uint32)


@pytest.mark.parametrize("y", [[], [2], [np.nan, np.nan], [0, 0], [1e-300, 1e300], [-1, np.inf]])
@pytest.mark.parametrize("log", [False, True])
def test_odd_curves_have_a_finite_view(plots, y, log):
    plot = plots(Line("a", range(len(y)), y, band=(y, y)), log_x=log, log_y=log)
    plot.set_marks([Mark(0, "best", np.nan)])
    plot.set_crosshair(0)
    plot.grab()
    assert np.isfinite(plot.view.viewRange()).all()


def test_numbers_are_short():
    numbers = (0, 3e-4, 1.23456, 1200, 12_500, 2.5e9, np.nan)
    assert [short(n) for n in numbers] == ["0", "3e-4", "1.235", "1,200", "12.5k", "2.5B", "–"]
