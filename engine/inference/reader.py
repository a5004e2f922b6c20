"""A decoder's cached reading of one text, kept from prompt to prompt."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from engine.device import cuda_recorder
from engine.inference.precision import copied_products
from engine.inference.prompts import shared_length, tokenizer_of
from engine.inference.step import Step
from engine.loaded import LoadedModel
from engine.model import Cache, Transformer

KEPT_SHARE = 0.75  # of a full context, when the text goes on past it
SMALLEST_CACHE = 1024
CHUNK = 512  # tokens read in one pass


class Reader:
    """Give the same one to each `stream`, and only what changed in the prompt is read again."""

    def __init__(self) -> None:
        self.ids: list[int] = []  # what the cache holds
        self.unread: list[int] = []  # what is left of the prompt
        self.reused = 0  # how many of the last prompt's tokens did not have to be read
        self.notes: list[str] = []
        self._cache = Cache(0)
        self._step: Step | None = None
        self._state: object = None

    def start(
        self, model: LoadedModel, ids: Sequence[int], more: int, source: Sequence[int] = ()
    ) -> None:
        """Make ready to read `ids`, and `more` tokens after them. An encoder reads `source`."""
        spec, network = model.recipe.model, model.network
        needed = min(spec.context, len(ids) + more)
        state = (_state_of(network), tuple(source))
        if state != self._state or needed > self._cache.capacity:
            self._state, self._step, self.ids, self.notes = None, None, [], []
            self._cache = Cache(min(spec.context, max(SMALLEST_CACHE, 2 * needed)))
            self._network, self._tokenizer, self._memory = network, tokenizer_of(model), None
            self._hidden = next(network.parameters()).new_empty(self._cache.capacity, spec.width)
            if source:
                self._memory = network.encode(torch.tensor([source], device=model.device))
            if Step.suits(network) and (products := model.products or copied_products(network)):
                record = cuda_recorder(model.device) if model.device.type == "cuda" else None
                self._step = Step(network, products, self._cache, self._hidden, record)
            self._state, self._checked = state, False
        ids = list(ids[-spec.context :])
        self.reused = self._cache.rewind(shared_length([self.ids, ids]))
        del self.ids[self.reused :]
        self.unread = ids[self.reused :]

    def read_on(self) -> None:
        """Read a chunk of the prompt, so that a long one can be stopped part-way."""
        self._feed(self.unread[:CHUNK])
        del self.unread[:CHUNK]
        if self._step and not self.unread and not self._checked:
            self._checked = True
            self._cache.rewind(len(self.ids) - 1)
            self._feed([self.ids.pop()], self._step.check)

    def append(self, token: int) -> None:
        """Read one more token. A full context drops its oldest part and is read afresh.

        Cached keys were computed from the tokens that are dropped, so they cannot just be shifted.
        Dropping a quarter at once pays for one pass over the rest with many cheap steps.
        """
        ids, context = [token], self._network.spec.context
        if len(self.ids) == context:
            start = self.ids[:1] if self.ids[0] == self._tokenizer.start else []
            kept = int(context * KEPT_SHARE) - len(start)
            ids = [*start, *self.ids[context - kept :], token]
            self.ids = []
            self._cache.rewind(0)
        self._feed(ids, None if ids[1:] else self._step)

    def logits(self, first: int, last: int) -> Tensor:
        """The scores for the token after each of those positions: [positions, tokenizer's size]."""
        logits = self._network.logits(self._hidden[first:last])
        return logits[:, : self._tokenizer.size].float()

    def _feed(self, ids: list[int], step: Callable[[int, int], None] | None = None) -> None:
        state, self._state = self._state, None  # a pass that fails leaves the cache half written
        if step is None or not self._stepped(step, ids[0]):
            tokens = torch.tensor([ids], device=self._hidden.device)
            hidden = self._network.decode(tokens, None, self._cache, self._memory)
            self._hidden[len(self.ids) : len(self.ids) + len(ids)] = hidden[0]
        self.ids += ids
        self._state = state

    def _stepped(self, step: Callable[[int, int], None], token: int) -> bool:
        """Whether the fast step took the token. One that fails is not used again."""
        try:
            step(token, len(self.ids))
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            self.notes.append(f"Writing without the fast step, which is slower: {reason}")
            self._step = None
            return False
        self._cache.advance(1, None)
        return True


def _state_of(network: Transformer) -> object:
    """Differs once a weight is written or replaced, or a hook (a switched-off head) is changed."""
    weights = [(w.data_ptr(), 0 if w.is_inference() else w._version) for w in network.parameters()]
    hooks = [(*part._forward_pre_hooks, *part._forward_hooks) for part in network.modules()]
    return network, weights, hooks
