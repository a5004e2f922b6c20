"""Scoring a model on held-out data."""

import base64
import io
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from engine.data.batch import IGNORED, Batch
from engine.data.dataset import Dataset
from engine.data.order import spread
from engine.device import changing_shapes
from engine.inference.translate import translate
from engine.jobs import Progress, quietly
from engine.loaded import LoadedModel
from engine.training.objective import head_inputs, rows_at_once, scored_only

MISTAKES = 24
LARGEST_MATRIX = 200  # classes; more get no confusion matrix
BEAMS = 4


@dataclass
class Evaluation:
    """`details` has a classifier's `confusion` [true][predicted] and its worst `mistakes`."""

    figures: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)


@torch.no_grad()
@changing_shapes()
def evaluate(
    model: LoadedModel,
    dataset: Dataset,
    limit: int | None = None,
    generate: bool = True,
    progress: Progress = quietly,
) -> Evaluation:
    """Score all held-out examples, or `limit` of them. Each target counts the same.

    With `generate`, a translator is also scored on what it writes: by beam search on all of the
    data, and greedily on a part.
    """
    model.network.eval()
    objective, total = model.recipe.objective, min(limit or math.inf, dataset.report.validation)
    columns: list[tuple[Tensor, ...]] = []
    records, done = [], 0
    for batch in dataset.validation(limit):
        progress("Validating", done / total)
        columns += _scores(model, batch)
        records.append(batch.records)
        done += len(batch.inputs)
    targets, guesses, losses, confidences = (torch.cat(c).cpu() for c in zip(*columns, strict=True))

    loss = losses.double().mean()
    result = Evaluation(
        {"loss": loss.item(), "accuracy": (guesses == targets).double().mean().item()}
    )
    if objective == "classify":
        order = torch.cat([rows for rows in records if rows is not None])
        result.figures["macro_f1"] = macro_f1(targets.tolist(), guesses.tolist())
        result.details = _mistakes(dataset, order, targets, guesses, losses, confidences)
        return result
    result.figures["perplexity"] = loss.exp().item()
    if objective == "next-token":
        size = max(1, int(dataset.token_bytes[targets].sum()))
        result.figures["bits_per_byte"] = loss.item() * len(targets) / size / math.log(2)
    if objective == "translate" and generate and loss.isfinite():
        result.figures |= _translation_scores(model, dataset, limit, progress)
    return result


def macro_f1(targets: list[int], guesses: list[int]) -> float:
    """The mean, over the classes that occur or are guessed, of 2 · right / (occurs + guessed)."""
    right = Counter(t for t, guess in zip(targets, guesses, strict=True) if t == guess)
    mentions = Counter(targets + guesses)
    return sum(2 * right[label] / count for label, count in mentions.items()) / len(mentions)


def _scores(model: LoadedModel, batch: Batch) -> Iterator[tuple[Tensor, ...]]:
    """For each target: itself, the model's guess, its loss, and the guess's probability."""
    network = model.network
    tensors = {name: tensor.to(model.device) for name, tensor in scored_only(batch).items()}
    size = rows_at_once(network, model.device)
    hidden = head_inputs(network, tensors)
    for rows, targets in zip(hidden.split(size), tensors["targets"].split(size), strict=True):
        scores = network.logits(rows).float().log_softmax(dim=-1)
        best, guesses = scores.max(dim=-1)
        losses = F.nll_loss(scores, targets, reduction="none")
        yield tuple(part[targets != IGNORED] for part in (targets, guesses, losses, best.exp()))


def _mistakes(
    dataset: Dataset,
    records: Tensor,
    targets: Tensor,
    guesses: Tensor,
    losses: Tensor,
    confidences: Tensor,
) -> dict[str, Any]:
    classes, mistakes = dataset.recipe.data.classes, []
    wrong = (guesses != targets).nonzero()[:, 0]
    for index in wrong[losses[wrong].argsort(descending=True)[:MISTAKES]].tolist():
        record = dataset.record(int(records[index]))
        mistakes.append(
            {
                "record": int(records[index]),
                "input": " | ".join(filter(None, (record.input, record.pair)))[:500],
                "expected": record.target,
                "output": classes[guesses[index]],
                "probability": round(confidences[index].item(), 4),
            }
            | ({} if record.pixels is None else {"picture": _as_png(record.pixels)})
        )
    details: dict[str, Any] = {"mistakes": mistakes}
    if (count := len(classes)) <= LARGEST_MATRIX:
        pairs = (targets * count + guesses).bincount(minlength=count**2)
        details["confusion"] = pairs.view(count, count).tolist()
    return details


def _as_png(pixels: np.ndarray) -> str:
    """A thumbnail in base64, so that a run shows its mistakes without its data."""
    from PIL import Image

    picture = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
    picture.thumbnail((64, 64))
    picture.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def _translation_scores(
    model: LoadedModel, dataset: Dataset, limit: int | None, progress: Progress
) -> dict[str, float]:
    """sacreBLEU and chrF. Each source counts once, with all its translations as references."""
    from sacrebleu.metrics import BLEU, CHRF

    records = map(dataset.record, spread(dataset.report.validation, limit).tolist())
    wanted = {record.input: record.references or (record.target,) for record in records}
    written = translate(model, list(wanted), 1 if limit else BEAMS, progress=progress)
    lowercase = model.recipe.data.tokenizer.lowercase and not model.recipe.model.pretrained
    references: Any = list(zip_longest(*wanted.values()))
    return {
        "bleu": BLEU(lowercase, force=True).corpus_score(written, references).score,
        "chrf": CHRF(lowercase=lowercase).corpus_score(written, references).score,
    }
