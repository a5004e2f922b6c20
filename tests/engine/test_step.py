"""The fast step for one token gives what the uncached model does, or gives way to it."""

import copy
from types import SimpleNamespace

import pytest
import torch

from engine.api import load
from engine.inference import reader as reading
from engine.inference.generate import generate, stream
from engine.inference.precision import place
from engine.inference.products import Product
from engine.inference.reader import Reader
from engine.inference.settings import Sampling
from engine.inference.step import Step
from engine.inspection.ablation import switched_off
from engine.interop import lora
from engine.loaded import LoadedModel
from engine.model import Cache
from engine.recipe import Recipe
from tests.models import random_network
from tests.published import publish

ATTENTION = {"kind": "attention", "heads": 4}
PLAIN = {"kind": "feed-forward", "hidden": 40}
GATED = PLAIN | {"gated": True, "activation": "silu", "bias": True}
AFTER = {"norm": "layer", "placement": "after"}
CROSS = {"kind": "cross-attention", "heads": 4, "key_value_heads": 2, "query_key_norm": True}
DESIGNS = {
    "rotary": [ATTENTION | {"key_value_heads": 2, "query_key_norm": True}, GATED, ATTENTION],
    "learned": [ATTENTION | AFTER | {"bias": True, "output_bias": True}, PLAIN | AFTER],
    "alibi": [ATTENTION | {"key_value_heads": 2}, ATTENTION | {"window": 5, "key_value_heads": 1}],
    "sinusoidal": [ATTENTION | {"norm": "none", "scaled": False}, PLAIN | {"residual": False}],
    "relative": [ATTENTION, CROSS, GATED, ATTENTION | {"heads": 2}],
}
GREEDY = Sampling(temperature=0, max_tokens=12)
TOKENIZER = SimpleNamespace(size=120, start=None)


def designed(positions, context=80):
    layers = DESIGNS[positions]
    model = {
        "width": 32,
        "context": context,
        "stem": {"kind": "tokens", "vocabulary": 120},
        "positions": {"kind": positions},
        "encoder": [{"layers": [ATTENTION | {"causal": False}]}] if CROSS in layers else [],
        "decoder": [{"repeat": 2, "layers": layers}],
    }
    recipe = Recipe(model=model)
    return recipe, random_network(recipe.model)


@pytest.fixture(autouse=True)
def unwritten_memory_is_nan(request):
    """Not on a card, where this mode would also swap the kernels that are under test."""
    on_cpu = not request.node.get_closest_marker("gpu")
    torch.use_deterministic_algorithms(on_cpu, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def llama(tmp_path):
    publish("llama", tmp_path)
    return load(tmp_path, "cpu", "fp32")


def read(model, reader, tokens, given):
    """Each token's logits, with all but the first `given` read one at a time."""
    source = [3, 1, 4] if model.network.encoder else []
    reader.start(model, tokens[:given], len(tokens) - given, source)
    while reader.unread:
        reader.read_on()
    for token in tokens[given:]:
        reader.append(token)
    assert reader._step and not reader.notes
    return reader.logits(0, len(tokens)).cpu()


def uncached(network, tokens):
    tokens = torch.tensor([tokens])
    if network.encoder:
        return network(torch.tensor([[3, 1, 4]]), decoder_inputs=tokens)[0]
    return network(tokens)[0]


def placed(recipe, network, device, precision):
    return LoadedModel(recipe, network, TOKENIZER, place(network, torch.device(device), precision))


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("positions", DESIGNS)
def test_steps_equal_one_uncached_pass(positions, precision):
    recipe, network = designed(positions)
    exact = copy.deepcopy(network)
    model, reader = placed(recipe, network, "cpu", precision), Reader()
    tokens = torch.randint(120, (80,)).tolist()
    reference = network if precision == "int8" else exact
    with torch.inference_mode():
        for text, given in ((tokens, 1), (tokens[:9] + tokens[:30], 12)):
            error = read(model, reader, text, given) - uncached(reference, text)
            assert error.abs().max() < (0.02 if precision == "fp16" else 2e-4)
    assert reader.reused == 9


def test_a_network_in_training_takes_the_step_and_is_left_as_it_is():
    recipe, network = designed("rotary")
    model = LoadedModel(recipe, network.requires_grad_(), TOKENIZER)
    tokens, places = list(range(30)), [weight.data_ptr() for weight in network.parameters()]
    with torch.inference_mode():
        found = read(model, Reader(), tokens, 3)
    torch.testing.assert_close(found, uncached(network, tokens), atol=2e-4, rtol=0)
    assert places == [weight.data_ptr() for weight in network.parameters()]
    lora.attach(network, 2, 0, ())
    assert not Step.suits(network)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("positions", DESIGNS)
def test_recorded_steps_equal_one_uncached_pass_on_the_cpu(positions, precision):
    recipe, network = designed(positions, context=600)
    tokens = torch.randint(120, (600,)).tolist()
    expected = uncached(network, tokens).detach()
    model = placed(recipe, network, "cuda:0", precision)
    with torch.inference_mode():
        error = read(model, Reader(), tokens, 5) - expected
    assert error.norm() < (1e-3 if precision == "fp32" else 0.1) * expected.norm()


@pytest.mark.parametrize("positions", DESIGNS)
def test_a_step_reads_no_value_back_from_its_device(positions):
    """Tensors on the meta device have no values, so this fails on all that a graph cannot hold."""
    _, network = designed(positions)
    products, cache = place(network, torch.device("meta"), "fp32"), Cache(80)
    hidden, tokens = torch.empty(80, 32, device="meta"), torch.ones(1, 3, device="meta").long()
    with torch.inference_mode():
        step = Step(network, products, cache, hidden, record=lambda action: action)
        step._compare = lambda *_: None  # the check of a recording is no part of it
        network.decode(tokens, None, cache, network.encode(tokens) if network.encoder else None)
        step(7, 3)


def recording_with(monkeypatch, record):
    class Recorded(Step):
        def __init__(self, *arguments):
            super().__init__(*arguments[:4], record)

    monkeypatch.setattr(reading, "Step", Recorded)


@pytest.mark.parametrize("positions", DESIGNS)
def test_one_recording_serves_each_doubling_of_the_text(positions, monkeypatch):
    recipe, network = designed(positions, context=300)
    model, tokens, recorded = placed(recipe, network, "cpu", "fp32"), list(range(100)) * 3, []
    recording_with(monkeypatch, lambda action: recorded.append(action) or action)
    with torch.inference_mode():
        found = read(model, Reader(), tokens, 240)
        torch.testing.assert_close(found, uncached(network, tokens), atol=2e-4, rtol=0)
    assert len(recorded) == 2


def refused(action):
    raise RuntimeError("operation not permitted when stream is capturing\nmore")


@pytest.mark.parametrize("fault", ["refused", "replays nothing", "wrong product"])
def test_a_step_that_fails_gives_way_with_a_notice(fault, llama, monkeypatch):
    expected = generate(llama, "The quick", GREEDY)
    if fault == "wrong product":
        linear = llama.network.decoder.layers[0].mixer.query
        llama.products[linear] = Product(torch.randn(llama.products[linear].outputs, 32), None)
    else:
        recording_with(monkeypatch, refused if fault == "refused" else lambda _: lambda: None)
    found = generate(llama, "The quick", GREEDY)
    assert (found.text, expected.notes) == (expected.text, ())
    assert "without the fast step" in found.notes[0] and "more" not in found.notes[0]


def test_a_switched_off_head_is_off_in_every_token(llama):
    with switched_off(llama.network, [("decoder.layers.0", 1)]):
        found = list(stream(llama, "The", GREEDY))
        ids = llama.tokenizer.encode("The") + [token.id for token in found[:-1]]
        rows = uncached(llama.network, ids)[-len(found) :, : llama.tokenizer.size]
    expected = rows.softmax(dim=-1).amax(dim=-1).tolist()
    assert [token.probability for token in found] == pytest.approx(expected, abs=1e-4)


def test_python_reads_only_the_changed_end_of_a_prompt(llama, monkeypatch):
    llama.generate("the quick brown fox jumps over the", max_tokens=3)
    passes, decode = [], llama.network.decode
    monkeypatch.setattr(
        llama.network, "decode", lambda new, *rest: passes.append(new) or decode(new, *rest)
    )
    llama.generate("the quick brown fox jumps over the lazy", max_tokens=3, seed=0)
    assert sum(new.shape[1] for new in passes) <= len(llama.tokenizer.encode(" lazy"))
