"""`torch.compile`, one layer at a time, so that layers which are alike are compiled once."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from engine.device import Action
from engine.folders import cache_folder
from engine.recipe import Recipe
from engine.training.fast.checking import same_effect

FIRST_STEP = 8  # by then the curve has begun, and every layer has a gradient to check
MOST_VERSIONS = 10_000  # PyTorch's own limit, 8, counts those of every model in the process

# Compiling saves passes over activations, so a run needs this many to repay it. The CPU's figure
# is from tests/benchmarks/compiling.py, and the card's is an estimate.
ACTIVATIONS = {"cpu": 10**10, "cuda": 10**12}


def repays(recipe: Recipe, device: torch.device, layers: int, tokens: int) -> bool:
    """For steps of `tokens`. It follows from the recipe, so a resumed run decides the same."""
    if recipe.train.compile != "auto":
        return recipe.train.compile == "always"
    if device.type == "cpu" and recipe.model.family != "decoder":
        return False  # there, a compiled ViT or translator is slower than a plain one
    activations = recipe.train.steps * tokens * recipe.model.width * layers
    return device.type in ACTIVATIONS and activations >= ACTIVATIONS[device.type]


class Compiler:
    """Once started, `modules` run compiled wherever gradients are taken."""

    def __init__(self, modules: Iterable[nn.Module], notify: Callable[[str], None]) -> None:
        self.notify = notify
        self.wanted = self.on = False
        for module in modules:
            module.forward = partial(self._forward, module)
        self._compiled: dict[type, Callable[..., Tensor]] = {}

    def due(self, step: int) -> bool:
        return self.wanted and not self.on and step >= FIRST_STEP

    def start(self, state: list[Tensor], step: Action, reseed: Action) -> None:
        """Compile, and go on compiled only if that changes `state` as the plain step does."""
        self.notify("Compiling the layers. The first time takes about a minute.")
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder() / "compiled"))
        # Made once: PyTorch keeps a little of every patch, which a long run would pile up.
        self._limits: AbstractContextManager[object] = torch._dynamo.config.patch(
            recompile_limit=MOST_VERSIONS, accumulated_recompile_limit=MOST_VERSIONS
        )

        def compiled() -> None:
            self.on = True
            step()

        try:
            if not same_effect(state, step, compiled, reseed):
                self._give_up("the compiled step differed from the plain one.")
        except RuntimeError as error:
            if not self.excuses(error):
                self.on = False
                raise

    def excuses(self, error: RuntimeError) -> bool:
        """Whether it was the compiler that failed, as it can at any new shape. If so, it stops."""
        failed = self.on and isinstance(error, torch._dynamo.exc.TorchDynamoException)
        if failed:
            self._give_up(str(error).strip().partition("\n")[0])
        return failed

    def _give_up(self, reason: str) -> None:
        self.wanted = self.on = False
        self.notify(f"Training uncompiled, which is slower: {reason}")

    def _forward(self, module: nn.Module, *inputs: Any) -> Tensor:
        kind = type(module)
        if not self.on or not torch.is_grad_enabled():
            return kind.forward(module, *inputs)
        if kind not in self._compiled:  # PyTorch's own random numbers, so that dropout is the same
            self._compiled[kind] = torch.compile(kind.forward, options={"fallback_random": True})
        with self._limits:
            return self._compiled[kind](module, *inputs)
