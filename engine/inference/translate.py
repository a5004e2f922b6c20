"""Beam search over many sources at once. Greedy decoding is the search with one beam."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from engine.errors import InputError
from engine.inference.batches import IDLE_SHARE, by_length, padded
from engine.inference.prompts import fitted, tokenizer_of
from engine.inference.results import Beam
from engine.inference.sampling import NOT_FINITE
from engine.jobs import Progress, quietly
from engine.loaded import LoadedModel
from engine.model import Cache

SPARE = 32  # tokens that a translation may have beyond twice its source's
SPARE_IN_BULK = 10  # an untrained model never ends, so each of these is paid for every source
CPU_LOGITS, CARD_LOGITS = 2**19, 2**26  # computed at once: a CPU's should stay in its cache
FEWEST_ROWS = 64  # that are worth reading the head's table for
BLOCK = 64  # scores that are searched as one


def translate(
    model: LoadedModel,
    sources: Sequence[str],
    beams: int = 1,
    length_penalty: float = 1.0,
    max_tokens: int | None = None,
    progress: Progress = quietly,
) -> list[str]:
    """The best translation of each source."""
    found = search(model, sources, beams, length_penalty, max_tokens, progress, SPARE_IN_BULK)
    return [ranked[0].text for ranked in found]


@torch.inference_mode()
def search(
    model: LoadedModel,
    sources: Sequence[str],
    beams: int = 1,
    length_penalty: float = 1.0,
    max_tokens: int | None = None,
    progress: Progress = quietly,
    spare: int = SPARE,
) -> list[list[Beam]]:
    """Each source's beams, best first, of at most `max_tokens`, or twice its own and `spare`."""
    spec, tokenizer = model.recipe.model, tokenizer_of(model)
    if spec.family != "encoder-decoder":
        raise InputError("Beam search needs an encoder-decoder. Leave the beams at 1.")
    rows = [tokenizer.encode(source) for source in sources]
    for index, ids in enumerate(rows):
        if not 0 < len(ids) <= spec.context:
            rows[index] = fitted(model, sources[index]).ids
    limits = [min(spec.context, max_tokens or 2 * len(ids) + spare) for ids in rows]
    beams = min(beams, tokenizer.size // 2)

    sizes = [len(ids) + limit for ids, limit in zip(rows, limits, strict=True)]
    found: dict[int, list[Beam]] = {}
    for batch in by_length(model, sizes, beams):
        beam_search = _Search(
            model, [rows[i] for i in batch], [limits[i] for i in batch], beams, length_penalty
        )
        while len(beam_search.sources):
            progress("Translating", len(found) / len(rows))
            beam_search.step()
        found.update(zip(batch, beam_search.finished, strict=True))
    return [found[index] for index in range(len(rows))]


class _Search:
    """One batch. The beams of a source are neighbouring rows, and at first it has only one."""

    def __init__(
        self,
        model: LoadedModel,
        rows: list[list[int]],
        limits: list[int],
        beams: int,
        penalty: float,
    ) -> None:
        self.network, self.tokenizer, device = model.network, tokenizer_of(model), model.device
        self.beams, self.penalty = beams, penalty
        self.finished: list[list[Beam]] = [[] for _ in rows]
        tokens, self.mask = padded(rows, device)
        self.memory, self.cache = self.network.encode(tokens, self.mask), Cache(max(limits))
        self.stops = torch.tensor(sorted(self.tokenizer.stops), device=device)
        self.limits = torch.tensor(limits, device=device)
        self.sources = torch.arange(len(rows), device=device)  # those still in the batch
        self.written = torch.full((len(rows), 1), self.tokenizer.decoder_start or 0, device=device)
        self.totals = torch.zeros(len(rows), 1, device=device)  # log-probabilities [sources, beams]
        self.kept = torch.full((len(rows), beams), -torch.inf, device=device)  # finished scores

    def step(self) -> None:
        """Add a token to each beam. A source is done once no beam outscores those that ended."""
        beams, length = self.beams, self.written.shape[1]
        totals, parents, tokens = self._candidates()
        ended = torch.isin(tokens, self.stops) | (self.limits[self.sources] == length)[:, None]

        closing = ended & totals.isfinite()
        closing[:, beams:] = False
        texts = torch.cat([self.written[parents[closing], 1:], tokens[closing][:, None]], dim=1)
        owners = self.sources[:, None].expand_as(closing)[closing]
        self._close(owners.tolist(), texts.tolist(), totals[closing].tolist())
        closed = torch.where(closing, totals / length**self.penalty, -torch.inf)
        self.kept = torch.cat([self.kept, closed], dim=1).topk(beams, dim=1).values

        self.totals, order = totals.masked_fill(ended, -torch.inf).topk(beams, dim=1)
        hopeful = self.totals[:, 0] / length**self.penalty > self.kept[:, -1]
        self.totals[~hopeful] = -torch.inf
        self._go_on(parents.gather(1, order), tokens.gather(1, order), hopeful)

    def _candidates(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each source's best next steps: their totals, the rows that they extend, their tokens.

        There are twice as many as beams, so that enough go on even if every beam ends here.
        """
        hidden = self.network.decode(self.written[:, -1:], None, self.cache, self.memory, self.mask)
        (count, beams), size = self.totals.shape, self.tokenizer.size
        rows = max(FEWEST_ROWS, (CPU_LOGITS if hidden.is_cpu else CARD_LOGITS) // size)
        together, parts = math.ceil(rows / beams), []
        pieces = hidden[:, 0].split(together * beams), self.totals.split(together)
        for vectors, before in zip(*pieces, strict=True):
            scores = self.network.logits(vectors)[:, :size].float().log_softmax(dim=-1)
            scores += before.reshape(-1, 1)
            parts.append(_largest(scores.view(len(before), -1), 2 * self.beams))
        totals, places = map(torch.cat, zip(*parts, strict=True))
        if totals.isnan().any():
            raise InputError(NOT_FINITE)
        first_rows = torch.arange(count, device=hidden.device)[:, None] * beams
        return totals, first_rows + places // size, places % size

    def _go_on(self, parents: Tensor, tokens: Tensor, hopeful: Tensor) -> None:
        """Each beam takes its parent's row. Sources that are done leave, once enough are."""
        branching = len(self.written) < parents.numel()
        if branching or hopeful.sum() <= (1 - IDLE_SHARE) * len(hopeful):
            self.sources, self.totals = self.sources[hopeful], self.totals[hopeful]
            self.kept, parents, tokens = self.kept[hopeful], parents[hopeful], tokens[hopeful]
            self.cache = self.cache.select(parents.flatten())
            self.mask = self.mask[parents.flatten()]
        elif self.beams > 1:
            _inherit(self.cache, parents.flatten())
        self.written = torch.cat([self.written[parents.flatten()], tokens.view(-1, 1)], dim=1)

    def _close(self, sources: list[int], texts: list[list[int]], totals: list[float]) -> None:
        for source, ids, total in zip(sources, texts, totals, strict=True):
            score = total / len(ids) ** self.penalty
            ranked = self.finished[source]
            ranked.append(Beam(self.tokenizer.decode(ids), tuple(ids), total, score))
            ranked.sort(key=lambda beam: -beam.score)
            del ranked[self.beams :]


def _largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's `topk`, which is slow on long rows. So only the likeliest blocks are searched."""
    length = scores.shape[1]
    if length <= count * BLOCK:
        return scores.topk(count)
    places = torch.arange(length, device=scores.device)
    blocks = scores.unfold(1, BLOCK, BLOCK).amax(dim=2).topk(count).indices
    rest = places[length - length % BLOCK :].expand(len(scores), -1)
    searched = torch.cat([(blocks[..., None] * BLOCK + places[:BLOCK]).flatten(1), rest], dim=1)
    best, order = scores.gather(1, searched).topk(count)
    return best, searched.gather(1, order)


def _inherit(cache: Cache, parents: Tensor) -> None:
    """Give each beam its parent's past, in place. What it holds of its source is the same."""
    (moved,) = torch.where(parents != torch.arange(len(parents), device=parents.device))
    origins = parents[moved]
    for stores in cache.history.values():
        for store in stores:
            past = store[:, :, : cache.length]
            past.index_copy_(0, moved, past.index_select(0, origins))
    for layer, state in cache.carried.items():
        cache.carried[layer] = tuple(part[parents] for part in state)
