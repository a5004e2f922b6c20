"""One training step: forward, backward and update, with no wait for the device."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from engine.data.batch import IGNORED, Batch
from engine.device import (
    Recorder,
    autocast,
    changing_shapes,
    cuda_recorder,
    precision_name,
    training_precision,
)
from engine.errors import InputError
from engine.loaded import LoadedModel
from engine.training.fast.compiler import Compiler
from engine.training.fast.dropout import quicken_dropout
from engine.training.fast.graphs import Inputs, Replayer
from engine.training.fast.norm import fuse_norms
from engine.training.fast.vocabulary import align_vocabulary
from engine.training.objective import Loss, scored_only
from engine.training.optimizer import AdamW, Muon, gradients, hidden_matrices
from engine.training.schedule import course, peak_rates
from engine.training.statistics import LayerStatistics

IRREGULAR = {"experts", "lstm"}  # kinds of layer that neither a graph nor the compiler can hold


class Learner:
    """Trains `model` in place. What a step does depends only on its batch and its number."""

    def __init__(
        self, model: LoadedModel, device: torch.device, notify: Callable[[str], None] = print
    ) -> None:
        self.model, self.device = model, device
        self.train = train = model.recipe.train
        self.accumulation = train.accumulation
        self.precision = training_precision(device, model.recipe)
        self.rank, self.ranks = 0, 1
        self._shapes: set[torch.Size] = set()  # of the batches so far
        network = model.network.to(device, torch.float32)
        weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
        if not weights:
            raise InputError("Every weight is frozen, so there is nothing to train.")
        self.weights: list[Tensor] = list(weights.values())

        loss = Loss(network, train)
        self.loss: Loss | DistributedDataParallel = loss
        if distributed.is_available() and distributed.is_initialized():
            self.rank, self.ranks = distributed.get_rank(), distributed.get_world_size()
            if train.batch_size < self.ranks:
                raise InputError(f"train.batch_size must be at least {self.ranks}, one a device.")
            self.loss = DistributedDataParallel(loss)
        if device.type == "cuda":
            align_vocabulary(network)
        elif device.type == "cpu":
            quicken_dropout(network)
            if self.precision == torch.float32:
                fuse_norms(network, notify)
        layers = network.named_layers().values()
        regular = [layer for layer in layers if layer.spec.kind not in IRREGULAR]
        self.compiler = Compiler([*regular, loss.entropy], notify)
        if train.activation_checkpointing:
            for layer in layers:
                layer.forward = partial(_recomputed, layer.forward)  # type: ignore[method-assign]

        self.rates = peak_rates(model.recipe)
        matrices = hidden_matrices(network) if self.rates.muon else set()
        others = {name: weight for name, weight in weights.items() if name not in matrices}
        self.adamw = AdamW(others, train.weight_decay, self.rates.head)
        self.muon = Muon(
            {name: weight for name, weight in weights.items() if name in matrices},
            train.weight_decay,
            self.rates.momentum,
            torch.bfloat16 if self.precision == torch.bfloat16 else torch.float32,
        )
        self.statistics = LayerStatistics(network, weights)

        # What differs from step to step lives in tensors, which a replayed graph reads afresh.
        self.course = torch.zeros((), device=device)
        self.targets = torch.ones((), device=device)
        self.loss_scale = torch.tensor(2.0**14 if self.precision == torch.float16 else 1.0).to(
            device
        )
        self.figures = torch.zeros(2, device=device)
        written = [*self.weights, *self.state().values(), self.figures]
        self.replayer = Replayer(self._step, written, device, self._recorder(notify), notify)

    @property
    def description(self) -> str:
        ways = ["compiled"] * self.compiler.on + ["CUDA graph"] * bool(self.replayer.record)
        return ", ".join([precision_name(self.precision), *(ways or ["eager"])])

    def rate(self, step: int) -> float:
        """AdamW's rate at a step. Muon's follows it in proportion."""
        return self.rates.adamw * course(self.train, step)

    def step(self, batch: Batch, step: int, rate_scale: float = 1.0) -> Tensor:
        """Learn from a whole batch, of which each rank takes its share. Steps count from 0.

        Returns the loss and the gradient's length, on the device.
        """
        if not self.model.network.training:
            self.model.network.train()
        self.course.fill_(course(self.train, step) * rate_scale)
        self.targets.fill_(max(1, int((batch.targets != IGNORED).sum())))
        passes = max(1, min(self.accumulation, len(batch.inputs) // self.ranks))
        parts = self.ranks * passes
        inputs = []
        for index in range(self.rank * passes, (self.rank + 1) * passes):
            part = batch.map(itemgetter(slice(index, None, parts)))
            granule = -(-part.targets.numel() // 8) if self.replayer.record else 1
            inputs.append(scored_only(part, granule))
        self._shapes.add(batch.inputs.shape)
        with changing_shapes() if len(self._shapes) > 1 else nullcontext():
            self._take(inputs, step)
        return self.figures.clone()

    def state(self) -> dict[str, Tensor]:
        """All that resuming needs besides the weights."""
        return {**self.adamw.state, **self.muon.state, "loss_scale": self.loss_scale}

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        """State that is missing, as after a fork to another optimizer, starts from zero."""
        for name, tensor in self.state().items():
            if name in tensors and (name != "loss_scale" or self.precision == torch.float16):
                tensor.copy_(tensors[name])

    def layer_statistics(self) -> dict[str, Any]:
        return self.statistics.read()

    def _take(self, inputs: Inputs, step: int) -> None:
        """Take the step by the quickest way that works."""
        reseed = partial(self._reseed, step)
        if self.compiler.due(step):
            self.compiler.start(self.replayer.state, self.replayer.eager(inputs), reseed)
            self.replayer.forget()
        try:
            self.replayer(inputs, reseed)
        except RuntimeError as error:
            if not self.compiler.excuses(error):
                raise
            self.replayer(inputs, reseed)

    def _step(self, inputs: Inputs) -> None:
        """The function that a CUDA graph records, and that every other device simply calls."""
        for weight in self.weights:
            weight.grad = None
        # Each target counts the same, whichever pass or rank it is in. DDP averages over ranks.
        weight = self.loss_scale * self.ranks / self.targets
        total = torch.zeros_like(weight)
        for tensors in inputs:
            alone = self.ranks > 1 and tensors is not inputs[-1]
            with self.loss.no_sync() if alone else nullcontext():  # type: ignore[operator]
                with autocast(self.device, self.precision):
                    objective, entropy = self.loss(tensors, weight)
                objective.backward()
            total += entropy
        if self.ranks > 1:
            distributed.all_reduce(total)
        self.figures[0] = total / (self.loss_scale * self.ranks)
        self.figures[1] = self._update()

    @torch.no_grad()
    def _update(self) -> Tensor:
        """Clip and apply the gradients, unless they are not finite. Returns their length."""
        grads = gradients(self.weights)
        norms = torch.stack(torch._foreach_norm(grads)) / self.loss_scale
        self.statistics.note(norms)
        norm = norms.norm()
        finite = norm.isfinite()
        clipped = (self.train.clip / (norm + 1e-6)).clamp(max=1) if self.train.clip else 1
        torch._foreach_mul_(grads, torch.where(finite, clipped / self.loss_scale, 0))
        if self.precision == torch.float16:  # halve the scale on overflow, and creep up otherwise
            self.loss_scale.mul_(torch.where(finite, 2 ** (1 / 1000), 0.5))
        if self.device.type != "mps" or finite:  # Apple's AdamW kernel cannot be told to skip
            skip = 1 - finite.float()
            self.adamw.step(self.course * self.rates.adamw, skip)
            self.muon.step(self.course * (self.rates.muon or 0), skip)
        return norm

    def _reseed(self, step: int) -> None:
        """Dropout and augmentation follow from the step, so a resumed run draws the same."""
        seed = hash((self.train.seed, step, self.rank)) % 2**63
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index or 0].manual_seed(seed)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    def _recorder(self, notify: Callable[[str], None]) -> Recorder | None:
        if self.device.type != "cuda":
            return None
        torch.cuda.set_device(self.device)
        kinds = {layer.spec.kind for layer in self.model.network.named_layers().values()}
        if kinds & IRREGULAR or self.ranks > 1 or self.train.activation_checkpointing:
            notify(
                "Training without CUDA graphs: they cannot hold experts, LSTMs, activation "
                "checkpointing or several devices."
            )
            return None
        return cuda_recorder(self.device)


def _recomputed(forward: Callable[..., Tensor], *inputs: Any) -> Tensor:
    if not torch.is_grad_enabled():
        return forward(*inputs)
    # The tables that layers share are made afresh, so that both passes do the same work.
    x, layout = inputs
    return checkpoint(lambda x: forward(x, replace(layout, shared={})), x, use_reentrant=False)
