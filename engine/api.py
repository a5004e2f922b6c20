"""The Python interface: `engine.load` and the model that it gives."""

import warnings
from collections import deque
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.device import choose_device
from engine.inference.generate import generate
from engine.inference.inputs import Input, encode_input
from engine.inference.precision import place
from engine.inference.predict import predict
from engine.inference.prompts import Messages
from engine.inference.reader import Reader
from engine.inference.settings import sampling_for
from engine.inspection.attention import attention_maps
from engine.interop.opening import open_model
from engine.jobs import Progress, quietly
from engine.loaded import LoadedModel


class Model(LoadedModel):
    """Input is text, or the path of a picture."""

    @cached_property
    def _idle_readers(self) -> deque[Reader]:
        """The last prompt's cache. A call takes it, so that two threads never share one."""
        return deque(maxlen=1)

    @torch.no_grad()
    def logits(self, input: Input, target: str | None = None) -> Tensor:
        """[tokens, vocabulary], or [classes]. A translator's row i predicts target token i."""
        encoded = encode_input(self, input, target)
        for note in encoded.notes:
            warnings.warn(note, stacklevel=3)
        return self.network(**encoded.arguments)[0].float().cpu()

    def attention(self, input: Input, target: str | None = None) -> list[np.ndarray]:
        """One [heads, queries, keys] array for each attention layer, in the order they run."""
        return attention_maps(self, input, target)

    def generate(self, prompt: str | Messages, **sampling: Any) -> str:
        """The new text. `sampling` takes max_tokens, temperature (0 is greedy), top_k, top_p,
        min_p, repetition_penalty, stop and seed."""
        if isinstance(sampling.get("stop"), str):
            sampling["stop"] = [sampling["stop"]]
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = Reader()
        result = generate(self, prompt, sampling_for(self.recipe, **sampling), reader=reader)
        self._idle_readers.append(reader)
        for note in result.notes:
            warnings.warn(note, stacklevel=2)
        return result.text

    def predict(self, input: Input, top: int = 10) -> dict[str, float]:
        """The likeliest classes, or tokens for the first mask, with their probabilities."""
        prediction = predict(self, input, top)
        for note in prediction.notes:
            warnings.warn(note, stacklevel=2)
        found: dict[str, float] = {}
        for guess in prediction.guesses[0]:  # two tokens may differ only in a space
            found.setdefault(guess.label, guess.probability)
        return found


def load(
    model: str | Path,
    device: str | torch.device | None = None,
    precision: str | None = None,
    progress: Progress = quietly,
) -> Model:
    """Open a run (its best checkpoint), a checkpoint, a Hugging Face folder or a hub name.

    `precision` is fp32, which is exact, bf16, fp16 or int8. Unset, both it and `device` are chosen.
    """
    chosen = choose_device(None if device is None else str(device))
    opened = open_model(str(model), progress)
    products = place(opened.network, chosen, precision)
    return Model(opened.recipe, opened.network, opened.tokenizer, products)
