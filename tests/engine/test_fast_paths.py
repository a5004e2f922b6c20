"""Each quicker way to take a step, against the plain way."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from engine import device as devices
from engine.loaded import LoadedModel
from engine.model import fresh
from engine.recipe import load_recipe, with_values
from engine.recipe.costs import completed
from engine.training import objective
from engine.training.fast.compiler import FIRST_STEP, repays
from engine.training.fast.dropout import QuickDropout
from engine.training.fast.pooling import pooled
from engine.training.fast.vocabulary import align_vocabulary
from engine.training.learner import Learner
from engine.training.noise import random_batch
from tests.learners import CPU, DROPOUT, learner_of, train, uneven_batch
from tests.models import PRESET_OF, random_network, tiny_recipe

CUDA = torch.device("cuda:0")


def failing(action):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    ("record", "notice"),
    [(lambda action: action, None), (failing, "not permitted"), (lambda _: list, "differed")],
)
def test_replay_equals_eager_or_falls_back_to_it(record, notice):
    notices = []
    learner = learner_of(DROPOUT, notify=notices.append)
    learner.replayer.record = record
    torch.testing.assert_close(train(learner, range(9)), train(learner_of(DROPOUT), range(9)))
    assert [notice in text for text in notices] == ([True] if notice else [])
    assert all(bool(shape.replay) == (not notice) for shape in learner.replayer.shapes.values())


@pytest.mark.parametrize("family", PRESET_OF)
def test_no_step_reads_a_value_back_from_its_device(family, monkeypatch):
    """A graph cannot record that. The meta device has no values, so any such read fails there."""
    monkeypatch.setattr("engine.training.learner.autocast", lambda *_: nullcontext())
    monkeypatch.setattr(torch, "_fused_adamw_", lambda *_, **__: None)  # it has no meta kernel
    monkeypatch.setattr(objective, "FEW_LOGITS", 1)
    recipe = tiny_recipe(family, {"model.layers.dropout": 0.1, "model.stochastic_depth": 0.1})
    recipe = recipe.replace(model=completed(recipe)[0])
    learner = Learner(LoadedModel(recipe, fresh(recipe.model, 0), None), torch.device("meta"))
    batch = random_batch(recipe)
    if family != "vit":
        batch = replace(batch, mask=batch.inputs > 0)
    assert learner.step(batch, 0).is_meta
    assert all(weight.grad.is_meta for weight in learner.weights)


def test_cudnn_attention_is_allowed_only_in_steps_of_one_shape():
    learner, allowed = learner_of(), []
    enabled = torch.backends.cuda.cudnn_sdp_enabled
    learner.model.network.decoder.register_forward_hook(lambda *_: allowed.append(enabled()))
    for step, length in enumerate((8, 8, 16, 8)):
        learner.step(uneven_batch(length=length), step)
    assert allowed == [True, True, False, False] and enabled()


@pytest.mark.gpu
def test_a_cuda_graph_follows_the_rate_and_equals_eager():
    values = DROPOUT | {"train.precision": "fp32"}
    graphed, eager = learner_of(values, CUDA), learner_of(values, CUDA)
    eager.replayer.record = None
    torch.testing.assert_close(
        train(graphed, range(12)), train(eager, range(12)), atol=2e-3, rtol=0
    )
    assert "CUDA graph" in graphed.description


def untrue(forward):
    return lambda *inputs: 2 * forward(*inputs)


def without_a_compiler(forward):
    def first_call(*inputs):
        raise torch._dynamo.exc.TorchDynamoException("No working C++ compiler found")

    return first_call


def failing_at_a_new_shape(forward):
    """The first compiled step has rows of 8 tokens, and the next has 16."""
    broken = without_a_compiler(forward)
    return lambda module, x, *more: (broken if x.shape[1] == 16 else forward)(module, x, *more)


@pytest.mark.parametrize(
    ("compiler", "reason"),
    [
        (lambda forward: forward, None),
        (untrue, "differed"),
        (without_a_compiler, "C++"),
        (failing_at_a_new_shape, "C++"),
    ],
)
def test_a_compiler_that_fails_or_differs_is_dropped(compiler, reason, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda forward, **_: compiler(forward))
    notices, steps = [], range(FIRST_STEP + 3)
    learner = learner_of(DROPOUT, notify=notices.append)
    learner.compiler.wanted = True
    torch.testing.assert_close(train(learner, steps), train(learner_of(DROPOUT), steps))
    assert [reason in text for text in notices[1:]] == ([True] if reason else [])
    assert ("compiled" in learner.description) == (not reason)


def test_layers_compile_once_a_kind_in_any_number_of_models(monkeypatch):
    """The real tracer, with a backend that only counts. Its usual limit is eight graphs."""
    graphs, real = [], torch.compile

    def counting(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda f, **_: real(f, backend=counting, fullgraph=True))
    torch.compiler.reset()
    for heads, activation in ((1, "relu"), (2, "gelu"), (4, "silu")):
        values = {"model.layers.heads": heads, "model.layers.activation": activation}
        learner = learner_of(values | {"model.decoder.0.repeat": 4, "model.layers.dropout": 0.1})
        learner.compiler.wanted = True
        learner.step(uneven_batch(length=8), FIRST_STEP)
        assert "compiled" in learner.description
    assert len(graphs) == 1 + 3 * 3  # the loss; the first attention, the others, the feed-forward


@pytest.mark.parametrize("family", PRESET_OF)
@pytest.mark.parametrize(
    "device", [pytest.param(CPU, marks=pytest.mark.slow), pytest.param(CUDA, marks=pytest.mark.gpu)]
)
def test_every_family_compiled_and_graphed_equals_eager(family, device):
    recipe = tiny_recipe(family, {"model.layers.dropout": 0.1, "train.precision": "fp32"})
    recipe = with_values(recipe, {"train.steps": 40, "train.optimizer": "adamw"})
    recipe = recipe.replace(model=completed(recipe)[0])
    quick, plain = (
        Learner(LoadedModel(recipe, fresh(recipe.model, 0), None), device) for _ in range(2)
    )
    quick.compiler.wanted, plain.replayer.record = True, None
    found, expected = (
        torch.stack([learner.step(random_batch(recipe), step) for step in range(FIRST_STEP + 6)])
        for learner in (quick, plain)
    )
    torch.testing.assert_close(found, expected, rtol=0.01, atol=0)
    assert quick.description == "fp32, compiled" + ", CUDA graph" * (device == CUDA)
    assert list(quick.model.network.state_dict()) == list(plain.model.network.state_dict())


def test_only_long_runs_compile_unless_asked():
    short = load_recipe("gpt-tiny")
    changes = ({}, {"train.steps": 10**5}, {"train.compile": "always"})
    assert [repays(with_values(short, c), CPU, 6, 1024) for c in changes] == [False, True, True]
    vit = with_values(load_recipe("vit-tiny"), {"train.steps": 10**7})
    assert [repays(vit, device, 6, 1024) for device in (CPU, CUDA)] == [False, True]


def test_quick_dropout_drops_each_number_alone_at_its_rate():
    torch.manual_seed(0)
    dropout, x = QuickDropout(0.3), torch.ones(50_001, 7)
    y = dropout(x)
    assert y.unique().tolist() == pytest.approx([0, 1 / 0.7], rel=1e-4)
    assert y.mean(dim=0).tolist() == pytest.approx([1] * 7, abs=0.02)
    torch.testing.assert_close(y.T.corrcoef(), torch.eye(7), atol=0.02, rtol=0)
    assert dropout.eval()(x) is x


def test_an_aligned_vocabulary_changes_no_gradient():
    spec = tiny_recipe("bert-tiny", {"model.stem.vocabulary": 20}).model
    batch, results = uneven_batch(length=8), []
    for prepare in (align_vocabulary, lambda network: None):
        prepare(network := random_network(spec))
        F.cross_entropy(network(batch.inputs).mT, batch.targets).backward()
        results.append([weight.grad for weight in network.parameters()])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("preset", "pooling", "tokens"),
    [("bert-tiny", "first", 1), ("gpt-tiny", "last", 1), ("bert-tiny", "mean", 8)],
)
def test_pooling_early_changes_no_score_or_gradient(preset, pooling, tokens):
    head = {"kind": "classes", "classes": 3, "pooling": pooling}
    network = random_network(
        tiny_recipe(preset, {"model.stem.vocabulary": 20, "model.head": head}).model
    )
    inputs = uneven_batch(length=8).inputs
    mask = torch.tensor([[0, 0, 1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0, 0, 0]]).bool()
    seen = []
    last = list(network.named_layers().values())[-1]
    last.register_forward_hook(lambda layer, given, made: seen.append(made.shape[1]))
    found, expected = (
        (scores, torch.autograd.grad(scores.square().sum(), list(network.parameters())))
        for scores in (
            network.logits(pooled(network, {"inputs": inputs, "mask": mask})),
            network(inputs, mask),
        )
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert seen == [tokens, 8]


@pytest.mark.parametrize(
    ("instructions", "width", "asked", "chosen"),
    [
        (True, 384, "auto", torch.bfloat16),
        (True, 384, "fp32", torch.float32),
        (True, 96, "auto", torch.float32),
        (False, 384, "auto", torch.float32),
    ],
)
def test_a_cpu_takes_bf16_only_where_it_gains(instructions, width, asked, chosen, monkeypatch):
    monkeypatch.setattr(devices, "_cpu_has_bf16", lambda: instructions)
    recipe = tiny_recipe(values={"model.width": width, "train.precision": asked})
    assert devices.training_precision(CPU, recipe) == chosen


@pytest.mark.parametrize(
    ("native", "preset", "chosen"),
    [
        (True, "translator-tiny", torch.bfloat16),
        (False, "gpt-tiny", torch.float16),
        (False, "translator-tiny", torch.float32),  # it has T5's positions
    ],
)
def test_a_card_that_only_emulates_bf16_does_not_use_it(native, preset, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation: native or including_emulation
    )
    assert devices.training_precision(CUDA, load_recipe(preset)) == chosen
