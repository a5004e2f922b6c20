"""Opening any MODEL: a run, a checkpoint, a snapshot, a Hugging Face folder or a hub name."""

import logging
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from torch import Tensor

from engine.data.tokenizer import Tokenizer
from engine.errors import InputError
from engine.interop import lora
from engine.interop.inheritance import Inheritance
from engine.interop.naming import shapes_of
from engine.interop.published import Published
from engine.jobs import Progress, quietly
from engine.loaded import LoadedModel
from engine.model import Transformer, restored
from engine.recipe import Recipe, load_recipe
from engine.runs import locate, read_tensors


class Trained:
    """A model that was trained here. It offers what `Published` does."""

    headless = False

    def __init__(self, folder: Path, weights: Path) -> None:
        self.folder, self.weights = folder, weights
        self.recipe = load_recipe(folder / "recipe.toml")

    def tensors(self, progress: Progress = quietly) -> Iterator[tuple[str, Tensor]]:
        progress(f"Loading {self.folder.name}", None)
        tensors = read_tensors(self.weights)
        if lora.DIGEST in tensors:
            tensors = self._merged(tensors, progress)
        if {name: tensor.shape for name, tensor in tensors.items()} != shapes_of(self.recipe.model):
            raise self._misfit()
        while tensors:
            yield tensors.popitem()

    def pooler(self) -> dict[str, Tensor]:
        return {}

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        return None if self.recipe.model.family == "vit" else Tokenizer.load(self.folder)

    def _merged(self, adapters: dict[str, Tensor], progress: Progress) -> dict[str, Tensor]:
        try:
            network, _ = start_from(self.recipe, progress)
        except InputError as error:
            raise InputError(
                f"{self.folder.name} is a LoRA run, which needs the model it started from. {error} "
                f"If that has moved, correct model.pretrained in {self.folder / 'recipe.toml'}."
            ) from None
        if network.load_state_dict(adapters, strict=False).unexpected_keys:
            raise self._misfit()
        return lora.merged(network)

    def _misfit(self) -> InputError:
        return InputError(f"{self.weights} does not fit its recipe.toml. Undo any edit to that.")


def find(source: str | Path, progress: Progress = quietly) -> Trained | Published:
    """A model whose weights are yet to be loaded. A hub model is downloaded if it has not been."""
    place = locate(source) if str(source) else None
    return Trained(*place) if place else Published(source, progress)


def read_recipe(source: str | Path, progress: Progress = quietly) -> Recipe:
    return find(source, progress).recipe


def open_model(source: str | Path, progress: Progress = quietly) -> LoadedModel:
    """In fp32 on the CPU and ready for inference, with any LoRA adapters merged in."""
    found = find(source, progress)
    tokenizer = found.tokenizer
    if found.headless:
        logging.getLogger(__name__).warning(found.recipe.description)
    tensors = {name: tensor.float() for name, tensor in found.tensors(progress)}
    return LoadedModel(found.recipe, restored(found.recipe.model, tensors), tokenizer)


def inheritance(recipe: Recipe, source: Trained | Published) -> Inheritance:
    """A headless model's classes name no trained weights, so no new head is taken for them."""
    old = source.recipe
    if source.headless:
        old = old.replace(data=old.data.replace(classes=()))
    return Inheritance(recipe, old, source.pooler())


def start_from(recipe: Recipe, progress: Progress = quietly) -> tuple[Transformer, list[str]]:
    """The network that a completed recipe starts training with, and its tensors that are new."""
    assert recipe.model.pretrained
    source = find(recipe.model.pretrained, progress)
    plan = inheritance(recipe, source)
    if not plan.kept:
        raise InputError(
            f"No weight of {recipe.model.pretrained} fits this model. Keep its width, "
            f"{source.recipe.model.width}, or unset model.pretrained to train from scratch."
        )
    network = plan.build(chain(source.tensors(progress), source.pooler().items()))
    if recipe.train.lora_rank:
        head = [n for n in plan.kept if n.startswith("head.") and recipe.objective == "classify"]
        lora.attach(network, recipe.train.lora_rank, recipe.train.seed, {*plan.new, *head})
    return network, plan.new
