"""Where everything in the diagram of a model stands. It is drawn upward, as in the 2017 paper."""

from collections.abc import Collection
from dataclasses import dataclass, field

from PySide6.QtCore import QPointF, QRectF

from engine.recipe import Recipe, layers
from engine.recipe.costs import Costs, completed, outputs
from engine.recipe.model import ClassHead, PatchStem
from engine.recipe.places import NAMES, Place, Side, sides, stack_of
from studio.pages.build import wording
from studio.widgets.editors import WORDS
from studio.widgets.numbers import compact, counted

Pick = Place | str  # a layer or group, or the key of the stem, the positions or the head

# Indices of the theme's series, after the hues of the paper's figure.
INKS = {
    "attention": 1, "cross-attention": 5, "feed-forward": 4, "experts": 0, "lstm": 2,
    "convolution": 7, "stem": 3, "norm": 6, "head": 0, "softmax": 2,
}  # fmt: skip
BOX, TALL, PILL, LOW = 204, 40, 74, 18  # the widths and heights of boxes, and of pills
LANE = -34 - BOX / 2  # where the mixers stand, from the stream
LEFT, RIGHT = LANE - BOX / 2 - 14, 48  # the edges of a group's frame
APART = 408  # from the encoder's stream to the decoder's
SUM = 8  # the radius of a plus sign


@dataclass
class Box:
    rect: QRectF
    title: str
    detail: str = ""
    ink: int | None = None  # None draws a dashed outline, for what has no weights of its own
    pick: Pick | None = None
    count: str = ""
    layer: layers.Layer | None = None
    main: bool = True  # False for a norm, which stands for its layer but is not ringed with it


@dataclass
class Wire:
    points: list[tuple[float, float]]
    kind: str = "branch"  # or stream, memory, dashed
    arrow: bool = True


@dataclass
class Note:
    x: float
    y: float
    text: str
    role: str = "shape"  # or end, name, memory, aside


@dataclass
class Frame:
    rect: QRectF
    pick: Place
    label: str  # none on an empty group, which invites a layer and is not marked as a mistake
    detail: str
    switch: str = ""  # the word that folds or unfolds it

    @property
    def tag(self) -> QRectF:
        return QRectF(self.rect.right() + 8, self.rect.center().y() - 26, 76, 34)

    @property
    def switch_rect(self) -> QRectF:
        return QRectF(self.tag.left(), self.tag.bottom(), 52, 18)


@dataclass
class Figure:
    boxes: list[Box] = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    sums: list[QPointF] = field(default_factory=list)
    gaps: list[tuple[Place, QPointF]] = field(default_factory=list)  # where a layer may be dropped
    order: dict[Pick, QRectF] = field(default_factory=dict)  # all that can be picked, as it runs
    bounds: QRectF = field(default_factory=QRectF)
    length: int = 1

    def pick_at(self, point: QPointF) -> Pick | None:
        boxes = (box.pick for box in self.boxes if box.rect.contains(point))
        frames = (f.pick for f in self.frames if f.rect.contains(point) or f.tag.contains(point))
        return next(boxes, None) or next(frames, None)

    def gap_near(self, point: QPointF, groups_only: bool) -> tuple[Place, QPointF]:
        gaps = [gap for gap in self.gaps if gap[0].layer is None or not groups_only] or self.gaps
        return min(gaps, key=lambda gap: (gap[1] - point).manhattanLength())


def lay_out(recipe: Recipe, costs: Costs, unfolded: Collection[Place] = ()) -> Figure:
    return _Draughtsman(recipe, costs, unfolded).figure


class _Draughtsman:
    """Walks up each stack with a pen at (x, y) on the residual stream."""

    def __init__(self, recipe: Recipe, costs: Costs, unfolded: Collection[Place]) -> None:
        self.model, self.objective = completed(recipe)[0], recipe.objective
        self.vocabulary_known = getattr(recipe.model.stem, "vocabulary", 0) is not None
        self.classes_known = getattr(recipe.model.head, "classes", 0) is not None
        self.counts = {part.key: compact(part.parameters) for part in costs.parts}
        self.figure, self.unfolded = Figure(length=self.model.length), unfolded
        self.x = self.y = self.start = top = 0.0
        self.readers: list[float] = []  # the heights of the decoder's cross-attention layers
        stacks, memory = sides(self.model), 0.0
        for index, side in enumerate(stacks):
            self.x, self.y = index * APART, 0
            self._stem(second=index > 0)
            self._stack(side)
            if side == stacks[-1]:
                self._head()
            else:
                self._shape(self.y - 12, self.model.length, self.model.width)
                memory = self.y - 26
                self._wire((0, self.y), (0, memory + 8), kind="stream", arrow=False)
            top = min(top, self.y - 40 * (side != stacks[-1]))
        if len(stacks) == 2:
            self._memory(memory)
        self.figure.bounds = QRectF(QPointF(LEFT - 16, top - 14), QPointF(self.x + 150, 26))

    def _stem(self, second: bool) -> None:
        model, stem, x = self.model, self.model.stem, self.x
        if isinstance(stem, PatchStem):
            name, title = "Picture", "Patch embedding"
            self._shape(-12, stem.channels, stem.image_size, stem.image_size)
        else:
            name = "Target so far" if second else wording.INPUTS[self.objective]
            title = "Token embedding"
            self._shape(-12, counted(model.context, "token"))
        self.figure.notes.append(Note(x, 10, name, "end"))
        vocabulary = getattr(stem, "vocabulary", None) if self.vocabulary_known else None
        detail = "shared with the encoder" if second else wording.stem_detail(model, vocabulary)
        count = self.counts["model.stem"] if self.vocabulary_known and not second else ""
        self._on_stream(
            Box(QRectF(), title, detail, INKS["stem"], "model.stem", count), 24, "branch"
        )

        added, level = model.positions.kind in ("learned", "sinusoidal"), self.y - 30
        title, detail = wording.POSITIONS[model.positions.kind]
        rect = _centred(x + LANE, level, BOX, TALL)
        count = "" if second else self.counts.get("model.positions", "")
        self._box(
            Box(rect, title, detail, INKS["stem"] if added else None, "model.positions", count)
        )
        if added:
            self._wire((rect.right(), level), (x - SUM, level))
            self._sum(level)
        if stem.norm != "none":
            self._norm(stem.norm, "model.stem", 19 if added else 58)
        above = min(level, self.y - 10) - 2 * added
        self._shape(above, model.length, model.width)
        self.figure.notes.append(Note(x + 10, above - 15, "residual stream", "aside"))
        self.start = min(level - 38, above - 27)  # the foot of the first frame
        if not added and model.positions.kind != "none":
            self._wire((x + LANE, rect.top()), (x + LANE, self.start), kind="dashed")

    def _stack(self, side: Side) -> None:
        groups, foot = stack_of(self.model, side) or (layers.Group(),), self.start
        for g, group in enumerate(groups):
            whole = Place(side, g)
            open_ = whole in self.unfolded and group.repeat > 1
            for block in range(group.repeat) if open_ else [None]:
                place = whole._replace(block=block)
                if group.layers:
                    self.figure.gaps.append((place, QPointF(self.x + LANE, foot + 6)))
                foot = self._block(place, group, foot) - 12
        if groups[-1].layers:
            self.figure.gaps.append((Place(side, len(groups)), QPointF(self.x + LANE, foot + 6)))
        self.figure.notes.append(Note(self.x + LEFT + 14, foot + 1, side.capitalize(), "name"))
        self._stream_to(foot + 12)
        if self.model.final_norm != "none":
            self._norm(self.model.final_norm, "model", 16)

    def _block(self, place: Place, group: layers.Group, foot: float) -> float:
        """Returns the top of its frame."""
        self.figure.order[place] = QRectF()  # before its layers, in the order of selection
        level = foot - 10
        for index, layer in enumerate(group.layers):
            at = place._replace(layer=index)
            self.figure.gaps.append((at, QPointF(self.x + LANE, level + 5)))
            level = self._layer(at, layer, level) - 10
        end = place._replace(layer=len(group.layers))
        self.figure.gaps.append((end, QPointF(self.x + LANE, level + (5 if group.layers else -26))))
        if not group.layers:
            rect = _centred(self.x + LANE, level - 26, BOX, 52)
            self._box(
                Box(rect, "No layers yet", "drag one here from the list", pick=place, main=False)
            )
            level = rect.top() - 10
        rect = QRectF(QPointF(self.x + LEFT, level), QPointF(self.x + RIGHT, foot))
        first = None if group.source_block is None else group.source_block + (place.block or 0)
        detail = "" if first is None else f"from block {first}"
        if not group.layers:
            frame = Frame(rect, place, "", "")
        elif place.block is None:
            frame = Frame(rect, place, f"× {group.repeat}", detail, "unfold" * (group.repeat > 1))
        else:
            frame = Frame(rect, place, f"{place.block + 1} of {group.repeat}", detail, "fold")
        self.figure.frames.append(frame)
        self.figure.order[place] = rect
        return level

    def _layer(self, place: Place, layer: layers.Layer, foot: float) -> float:
        """The stream forks, passes the norm and the mixer, and is added to. Returns the top."""
        x, lane, fork = self.x, self.x + LANE, foot - LOW / 2
        before = layer.norm != "none" and layer.placement == "before"
        rect = _centred(lane, fork - TALL / 2 - (LOW / 2 + 12 if before else 16), BOX, TALL)
        level, kind = rect.center().y(), "branch" if layer.residual else "stream"
        self._stream_to(fork)
        if before:
            pill = _centred(lane, fork, PILL, LOW)
            self._box(Box(pill, WORDS[layer.norm], ink=INKS["norm"], pick=place, main=False))
            self._wire((x, fork), (pill.right(), fork), kind=kind)
            self._wire((lane, pill.top()), (lane, rect.bottom()))
        else:
            self._wire((x, fork), (lane, fork), (lane, rect.bottom()), kind=kind)
        words = NAMES[layer.kind], wording.layer_detail(layer, self.model)
        self._box(Box(rect, *words, INKS[layer.kind], place, self.counts[place.key], layer))
        if layer.residual:
            self._wire((rect.right(), level), (x - SUM, level))
            self._sum(level)
        else:
            self._wire((rect.right(), level), (x, level), (x, level - 10), kind=kind, arrow=False)
            self.y = level - 10
        if isinstance(layer, layers.CrossAttention) and place.side == "decoder":
            self.readers.append(level)
        if layer.norm != "none" and not before:
            self._norm(layer.norm, place, 19)
        return min(rect.top(), self.y + 4)

    def _head(self) -> None:
        model = self.model
        classes = isinstance(model.head, ClassHead)
        known = self.classes_known if classes else self.vocabulary_known
        scored = outputs(model) if known else "C" if classes else "V"
        count = self.counts["model.head"] if known and self.counts["model.head"] != "0" else ""
        self._shape(self.y - 12, model.length, model.width)
        words = "Class head" if classes else "Token head", wording.head_detail(model)
        self._on_stream(Box(QRectF(), *words, INKS["head"], "model.head", count), 26)
        self._shape(self.y - 12, *[model.length] * (not classes), scored)
        softmax = Box(QRectF(), "Softmax", ink=INKS["softmax"], pick="model.head", main=False)
        self._on_stream(softmax, 24, "branch")
        self._wire((self.x, self.y), (self.x, self.y - 14))
        self.figure.notes.append(Note(self.x, self.y - 25, wording.OUTPUTS[self.objective], "end"))
        self.y -= 32

    def _memory(self, top: float) -> None:
        """The encoder's output runs along a bus, and into each cross-attention layer."""
        bus, door = APART + LEFT - 20, APART + LANE - BOX / 2
        for level in self.readers:
            path = (0, top + 8), (0, top), (bus, top), (bus, level), (door, level)
            self._wire(*path, kind="memory")
        if self.readers:
            self.figure.notes.append(Note(bus / 2, top - 10, "keys and values", "memory"))

    def _on_stream(self, box: Box, gap: float, kind: str = "stream") -> None:
        width, height = (BOX - 16, TALL) if box.detail else (PILL, LOW)
        box.rect = _centred(self.x, self.y - gap - height / 2, width, height)
        self._wire((self.x, self.y), (self.x, box.rect.bottom()), kind=kind)
        self._box(box)
        self.y = box.rect.top()

    def _norm(self, kind: str, pick: Pick, gap: float) -> None:
        box = Box(QRectF(), WORDS[kind], ink=INKS["norm"], pick=pick, main=pick == "model")
        self._on_stream(box, gap)

    def _box(self, box: Box) -> None:
        self.figure.boxes.append(box)
        if box.main and box.pick:
            self.figure.order.setdefault(box.pick, box.rect)

    def _sum(self, level: float) -> None:
        self._stream_to(level + SUM)
        self.figure.sums.append(QPointF(self.x, level))
        self.y = level - SUM

    def _stream_to(self, level: float) -> None:
        self._wire((self.x, self.y), (self.x, level), kind="stream", arrow=False)
        self.y = level

    def _wire(self, *points: tuple[float, float], kind: str = "branch", arrow: bool = True) -> None:
        self.figure.wires.append(Wire(list(points), kind, arrow))

    def _shape(self, level: float, *sizes: int | str) -> None:
        text = " × ".join(size if isinstance(size, str) else f"{size:,}" for size in sizes)
        self.figure.notes.append(Note(self.x + 10, level, text))


def _centred(x: float, y: float, width: float, height: float) -> QRectF:
    return QRectF(x - width / 2, y - height / 2, width, height)
