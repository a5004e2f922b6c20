import json
from collections import Counter

import pytest
import torch
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import processors

from engine.api import load
from engine.data.batch import IGNORED
from engine.data.dataset import prepare
from engine.data.tokenizer import Tokenizer, train_tokenizer
from engine.errors import InputError
from engine.inference.generate import generate, stream
from engine.inference.inputs import encode_input
from engine.inference.predict import predict
from engine.inference.prompts import Prompt, opening
from engine.inference.reader import Reader
from engine.inference.results import Token
from engine.inference.sampling import choose, distribution
from engine.inference.settings import Sampling, sampling_for
from engine.inference.text import Speller, Stopper
from engine.inference.translate import _largest, search, translate
from engine.inspection.ablation import switched_off
from engine.inspection.attention import attention_maps
from engine.loaded import LoadedModel
from engine.model import Cache
from engine.recipe import TokenizerSpec, with_data
from tests.models import random_model, random_network, tiny_recipe
from tests.published import publish

GREEDY = Sampling(temperature=0, max_tokens=12)
WORDS = ["the cat sat on the mat and the dog ran to the cat"] * 20
BYTES = train_tokenizer(TokenizerSpec(kind="bpe", vocabulary=290), WORDS)


def decoder(tokenizer=BYTES, **values):
    recipe = tiny_recipe("gpt-tiny", {"model.stem.vocabulary": tokenizer.size} | values)
    return LoadedModel(recipe, random_network(recipe.model), tokenizer)


def ids_of(model, prompt, sampling=GREEDY, **options):
    return [token.id for token in stream(model, prompt, sampling, **options)]


@pytest.fixture(scope="module")
def shakespeare():
    return random_model("gpt-tiny")


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    """The end token is made likely, so that outputs end at many different lengths."""
    folder = tmp_path_factory.mktemp("t5")
    theirs, ours = publish("flan-t5", folder), load(folder, "cpu", "fp32")
    for table in (theirs.lm_head.weight, ours.network.head.output.weight):
        table.data[ours.tokenizer.end] = 1.5 * table.data[40:80].sum(dim=0) / 40**0.5
    return theirs, ours


@pytest.mark.parametrize("name", ["gpt2", "llama", "mistral"])
@pytest.mark.parametrize("penalty", [1.0, 1.4])
def test_greedy_text_equals_transformers(name, penalty, tmp_path):
    theirs, ours = publish(name, tmp_path), load(tmp_path, "cpu", "fp32")
    ids = torch.tensor([ours.tokenizer.encode("The quick brown fox")])
    expected = theirs.generate(
        ids,
        do_sample=False,
        max_new_tokens=20,
        repetition_penalty=penalty,
        eos_token_id=sorted(ours.tokenizer.stops),
        suppress_tokens=list(range(ours.tokenizer.size, 320)),
    )[0, ids.shape[1] :].tolist()
    sampling = Sampling(temperature=0, max_tokens=20, repetition_penalty=penalty)
    assert ids_of(ours, "The quick brown fox", sampling) == expected
    assert generate(ours, "The quick brown fox", sampling).text == ours.tokenizer.decode(expected)


@pytest.mark.parametrize(("beams", "penalty"), [(1, 1.0), (4, 1.0), (3, 0.0), (3, 2.0)])
def test_batched_beams_equal_transformers_one_by_one(t5, beams, penalty):
    theirs, ours = t5
    sources = ["a", "The quick brown fox", "over the lazy dog again and again", "fox", "dog, dog"]
    found = search(ours, sources, beams, penalty, max_tokens=10)
    options = {"length_penalty": penalty, "num_return_sequences": beams} if beams > 1 else {}
    for source, ranked in zip(sources, found, strict=True):
        expected = theirs.generate(
            torch.tensor([ours.tokenizer.encode(source)]),
            num_beams=beams,
            max_new_tokens=10,
            eos_token_id=sorted(ours.tokenizer.stops),
            decoder_start_token_id=ours.tokenizer.decoder_start,
            logits_processor=[_only_first(ours.tokenizer.size, beams > 1)],
            **options,
        )
        for beam, row in zip(ranked, expected.tolist(), strict=True):
            assert list(beam.ids) == row[1 : 1 + len(beam.ids)]
            assert len(beam.ids) == 10 or beam.ids[-1] in ours.tokenizer.stops
    assert len({len(beam.ids) for ranked in found for beam in ranked}) > 1 or penalty == 2


@torch.no_grad()
def test_beams_of_a_recurrent_decoder_have_the_scores_of_an_uncached_pass():
    lstm = {"model.decoder.0.layers.2": {"kind": "lstm", "hidden": 16}}
    model, sources = random_model("translator-tiny", lstm), ["Go.", "I am here now."]
    for source, ranked in zip(sources, search(model, sources, 3, max_tokens=8), strict=True):
        for beam in ranked:
            shifted = torch.tensor([[model.tokenizer.decoder_start, *beam.ids[:-1]]])
            inputs = torch.tensor([model.tokenizer.encode(source)])
            rows = model.network(inputs, decoder_inputs=shifted)[0].log_softmax(dim=-1)
            total = rows[range(len(beam.ids)), list(beam.ids)].sum().item()
            assert total == pytest.approx(beam.log_probability, abs=1e-3)


@pytest.mark.parametrize("length", [100, 640, 3001])
def test_searching_by_blocks_finds_the_largest_scores(length):
    scores = torch.randn(9, length)
    scores[0, -3:] += 9
    scores[1, 5:12] += 9
    for found, expected in zip(_largest(scores, 8), scores.topk(8), strict=True):
        assert torch.equal(found, expected)


def _only_first(size, normalise):
    def process(ids, scores):
        scores = scores.masked_fill(torch.arange(scores.shape[1]) >= size, -torch.inf)
        return scores.log_softmax(dim=-1) if normalise else scores

    return process


def test_a_translator_streams_its_greedy_translation_and_scores_it(t5):
    model = t5[1]
    ((beam,),) = search(model, ["The quick fox"], max_tokens=12)
    assert generate(model, "The quick fox", GREEDY).text == beam.text
    assert translate(model, ["", "The quick fox"], max_tokens=12)[1] == beam.text
    ((beam,),) = search(model, ["The quick fox"])
    rows = model.logits("The quick fox")[:, : model.tokenizer.size].log_softmax(dim=-1)
    total = rows[range(len(beam.ids)), list(beam.ids)].sum().item()
    assert total == pytest.approx(beam.log_probability, abs=1e-3)


@torch.no_grad()
def test_five_tokens_then_one_then_three_equal_one_pass(shakespeare):
    network, tokens, cache = shakespeare.network, torch.arange(9)[None], Cache(9)
    parts = [network.decode(part, None, cache) for part in tokens.split([5, 1, 3], dim=1)]
    torch.testing.assert_close(network.logits(torch.cat(parts, dim=1)), network(tokens))


@torch.no_grad()
def test_left_padded_lengths_one_and_eight_equal_each_alone(shakespeare):
    network, tokens = shakespeare.network, torch.arange(16).view(2, 8)
    logits = network(tokens, torch.tensor([[False] * 7 + [True], [True] * 8]))
    assert logits.isfinite().all()
    torch.testing.assert_close(logits[0, -1:], network(tokens[:1, -1:])[0])
    torch.testing.assert_close(logits[1], network(tokens[1:])[0])


def test_an_empty_input_is_finite_everywhere(shakespeare, t5):
    for model in (shakespeare, t5[1]):
        assert model.network(**encode_input(model, "").arguments).isfinite().all()
        assert all(torch.tensor(table).isfinite().all() for table in attention_maps(model, ""))
        assert generate(model, "", GREEDY).tokens > 0


@torch.no_grad()
def test_writing_goes_on_past_the_context_from_its_last_part(shakespeare):
    passes = []
    with shakespeare.network.decoder.register_forward_pre_hook(
        lambda _, inputs: passes.append(inputs[0].shape[1])
    ):
        reader, ids = Reader(), shakespeare.tokenizer.encode("ROMEO:")
        for token in stream(shakespeare, "ROMEO:", Sampling(seed=1), reader=reader):
            assert reader.ids == ids[-len(reader.ids) :]
            assert len(reader.ids) >= min(len(ids), 48)
            if len(ids) % 20 == 0:
                logits = shakespeare.network(torch.tensor([reader.ids]))[0, -1]
                passes.pop()
                assert token.probability == pytest.approx(
                    logits.softmax(-1)[token.id].item(), rel=1e-3
                )
            ids.append(token.id)
    assert len(ids) == 206
    assert sum(passes) < 4 * 206  # reading the window for each token would take 55 times 206


def test_the_user_sees_what_was_dropped(shakespeare):
    (lacking, long) = generate(shakespeare, "Alas, é日 " + "so " * 30, GREEDY).notes
    assert "é 日" in lacking
    assert "the first 33 were dropped: “Alas, so" in long
    classifier = random_model("classifier-tiny")
    encoded = encode_input(classifier, "card " * 500 + "banana")
    assert len(encoded.tokens) == classifier.recipe.model.context
    assert (encoded.tokens[0], encoded.tokens[-1]) == ("[CLS]", "[SEP]")
    assert "banana" in encoded.notes[0]


@torch.no_grad()
def test_a_cache_is_reused_only_while_the_model_is_the_same():
    model, reader = decoder(), Reader()

    def reused(prompt):
        assert ids_of(model, prompt, reader=reader) == ids_of(model, prompt)
        return reader.reused

    assert reused("the cat sat on the mat") == 0
    assert reused("the cat sat on the dog") == len(BYTES.encode("the cat sat on the"))
    assert reused("the cat") == len(BYTES.encode("the cat"))
    with switched_off(model.network, [("decoder.layers.0", 0)]):
        assert reused("the cat") == 0
    with switched_off(model.network, [("decoder.layers.0", 1)]):
        assert reused("the cat") == 0
    assert reused("the cat") == 0
    model.network.decoder.layers[0].mixer.key.weight.mul_(-1)
    assert reused("the cat") == 0


@torch.no_grad()
def test_tokens_carry_the_models_probabilities_and_a_branch_goes_on_from_another():
    model, text = decoder(), "the cat 日本 sat"
    writing = stream(model, text, GREEDY, top=10)
    tokens = writing.prompt_tokens()
    assert "".join(token.text for token in tokens) == text
    tokens += writing
    ids = [token.id for token in tokens]
    table = model.network(torch.tensor([ids]))[0].softmax(dim=-1)
    assert tokens[0].probability is None
    for row, token in zip(table, tokens[1:], strict=False):
        assert token.probability == pytest.approx(row[token.id].item(), rel=1e-3)
        assert [choice.id for choice in token.top] == row.topk(10).indices.tolist()
    other = tokens[3].top[4].id
    branch = ids_of(model, Prompt(ids[:3]), first=other)
    assert branch == [other, *ids_of(model, Prompt([*ids[:3], other]))[:11]]


def test_a_prompt_that_ends_in_a_space_is_continued_as_without_it():
    model = decoder()
    starts = [i for i in range(BYTES.size) if BYTES.decode([i]).startswith(" ")]
    with torch.no_grad():
        best = max(
            starts, key=model.network(torch.tensor([BYTES.encode("the cat")]))[0, -1].__getitem__
        )
    assert ids_of(model, "the cat ") == ids_of(model, "the cat", first=best)
    text = "".join(token.text for token in stream(model, "the cat", GREEDY, first=best))
    assert "the cat " + generate(model, "the cat ", GREEDY).text == "the cat" + text


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.text("a 🙂日本語é\n", max_size=40), st.lists(st.integers(1, 256), max_size=4), st.data())
def test_streamed_text_equals_decoding_at_once_wherever_it_stops(text, noise, data):
    ids = noise + BYTES.encode(text)
    ids = ids[: data.draw(st.integers(0, len(ids)))]
    speller = Speller(BYTES, BYTES.encode("日本語の"))
    assert "".join(map(speller.add, ids)) + speller.pending == BYTES.decode(ids)


def test_a_stream_that_ends_in_mid_character_loses_nothing():
    first = BYTES.encode("🙂")[0]
    tokens = list(stream(decoder(), "the", GREEDY.replace(max_tokens=1), first=first))
    assert [token.text for token in tokens] == [BYTES.decode([first])] == ["\ufffd"]


def test_a_stop_string_across_tokens_is_never_shown(shakespeare):
    stopper = Stopper(["\n\nQ:"])
    shown = [
        "".join(token.text for token in stopper.add(Token(0, text, text, 1.0)))
        for text in ("A\n", "b", "c\n", "\nQ", ": d")
    ]
    assert shown == ["", "A\nb", "", "", "c"]
    whole = generate(shakespeare, "A", Sampling(seed=2, max_tokens=40)).text
    cut = generate(shakespeare, "A", Sampling(seed=2, max_tokens=40, stop=[whole[20:24]]))
    assert (cut.text, cut.ending) == (whole[: whole.index(whole[20:24])], "stop")


def test_a_template_and_a_tokenizer_give_one_start_token_as_in_training(tmp_path):
    tokenizer = train_tokenizer(TokenizerSpec(kind="bpe", vocabulary=290), WORDS, chat=True)
    tokenizer.backend.add_special_tokens(["<s>"])
    start = tokenizer.backend.token_to_id("<s>")
    tokenizer.backend.post_processor = processors.TemplateProcessing(
        "<s> $A", None, [("<s>", start)]
    )
    template = "{{ bos_token }}" + tokenizer.chat_template
    config = tokenizer.config | {"bos_token": "<s>", "chat_template": template}
    model, row, prompt = _trained_on(tmp_path, _chat, Tokenizer(tokenizer.backend, config))
    assert opening(model, prompt).ids == row
    assert opening(model, [{"role": "user", "content": prompt}]).ids.count(start) == 1


def _chat(n):
    return {
        "messages": [
            {"role": "user", "content": f"cat {n}"},
            {"role": "assistant", "content": "mat"},
        ]
    }


def _pair(n):
    return {"prompt": f"cat {n}", "answer": "mat"}


def _trained_on(folder, record, tokenizer=None):
    """A model for such a file, the ids before one training answer, and that answer's prompt."""
    file = folder / "data.jsonl"
    file.write_text("\n".join(json.dumps(record(n)) for n in range(100, 140)), encoding="utf-8")
    dataset = prepare(with_data(tiny_recipe("gpt-tiny"), str(file)), tokenizer)
    batch = dataset.batch(0)
    row = batch.inputs[0, : int((batch.targets[0] != IGNORED).nonzero()[0]) + 1].tolist()
    model = LoadedModel(dataset.recipe, random_network(dataset.recipe.model), dataset.tokenizer)
    text = dataset.tokenizer.decode(row)
    return model, row, text[text.index("cat") :][:7]


@pytest.mark.parametrize("record", [_chat, _pair])
def test_a_model_is_prompted_in_the_format_it_was_trained_in(record, tmp_path):
    model, row, prompt = _trained_on(tmp_path, record)
    assert opening(model, prompt).ids == row


def test_rows_beyond_the_tokenizer_are_never_written():
    model = decoder(**{"model.stem.vocabulary": BYTES.size + 500})
    model.network.head.output.weight.data[BYTES.size :] *= 50
    tokens = list(stream(model, "the", Sampling(seed=0, max_tokens=30), top=10))
    assert max(choice.id for token in tokens for choice in (token, *token.top)) < BYTES.size


@pytest.mark.parametrize(
    ("values", "warpers"),
    [
        ({"top_k": 7}, [hf.TopKLogitsWarper(7)]),
        ({"top_p": 0.8}, [hf.TopPLogitsWarper(0.8)]),
        ({"top_p": 1e-6}, [hf.TopPLogitsWarper(1e-6)]),
        ({"min_p": 0.1}, [hf.MinPLogitsWarper(0.1)]),
        (
            {"top_k": 40, "top_p": 0.95, "min_p": 0.02},
            [hf.TopKLogitsWarper(40), hf.TopPLogitsWarper(0.95), hf.MinPLogitsWarper(0.02)],
        ),
    ],
)
def test_filters_equal_transformers(values, warpers):
    logits = 2 * torch.randn(1, 500, generator=torch.Generator().manual_seed(0))
    expected = hf.LogitsProcessorList(warpers)(None, logits / 0.7).softmax(dim=-1)[0]
    weights = distribution(logits[0], Sampling(temperature=0.7, **values))
    torch.testing.assert_close(weights / weights.sum(), expected)


def test_draws_follow_the_distribution_and_leave_the_global_generator_alone(shakespeare):
    logits, generator = torch.tensor([0.2, 0, 0.5, 0.3]).log(), torch.Generator().manual_seed(0)
    counts = Counter(choose(logits, Sampling(temperature=1), generator) for _ in range(3000))
    assert [counts[i] / 3000 for i in range(4)] == pytest.approx([0.2, 0, 0.5, 0.3], abs=0.03)
    state, first = torch.get_rng_state(), generate(shakespeare, "A", Sampling(max_tokens=20))
    assert generate(shakespeare, "A", Sampling(max_tokens=20, seed=first.seed)).text == first.text
    assert torch.equal(torch.get_rng_state(), state)


def test_masks_are_filled_as_transformers_fills_them(tmp_path):
    theirs, ours = publish("bert", tmp_path), load(tmp_path, "cpu", "fp32")
    ids = torch.tensor([ours.tokenizer.encode("The [MASK] fox [MASK]")])
    logits = theirs(ids).logits[ids == ours.tokenizer.mask][:, : ours.tokenizer.size]
    found = predict(ours, "The <mask> fox [MASK]", top=3)
    shares = torch.tensor([[guess.probability for guess in row] for row in found.guesses])
    torch.testing.assert_close(shares, logits.softmax(dim=-1).topk(3).values, atol=1e-4, rtol=1e-3)
    with pytest.raises(InputError, match=r"Put \[MASK\]"):
        predict(ours, "The fox")
    with pytest.raises(InputError, match="Use predict"):
        generate(ours, "The fox")


def test_python_gives_a_word_its_best_token_and_warns_of_dropped_text(tmp_path, monkeypatch):
    publish("bert", tmp_path)
    model = load(tmp_path, "cpu", "fp32")
    pieces, mask = model.tokenizer.pieces, [model.tokenizer.mask]
    best = predict(model, "The [MASK]").guesses[0][0].probability
    monkeypatch.setattr(
        model.tokenizer, "pieces", lambda ids: pieces(ids) if ids == mask else ["a"] * len(ids)
    )
    assert model.predict("The [MASK]") == {"a": best}
    with pytest.warns(UserWarning, match="dropped"):
        model.predict("[MASK]" + " fox" * 600)


def test_bad_settings_and_broken_weights_are_named():
    model = decoder()
    with pytest.raises(InputError, match="top_p"):
        sampling_for(model.recipe, top_p=2)
    with pytest.raises(InputError, match="no chat template"):
        generate(model, [{"role": "user", "content": "Hello"}])
    model.network.stem.tokens.weight.data.fill_(torch.nan)
    with pytest.raises(InputError, match="diverged"):
        generate(model, "the")


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_narrow_weights_write_what_their_uncached_pass_prefers(precision, tmp_path):
    publish("llama", tmp_path)
    model = load(tmp_path, "cpu", precision)
    token = next(stream(model, "The quick", GREEDY))
    expected = model.logits("The quick")[-1, : model.tokenizer.size].softmax(dim=-1)
    assert token.probability == pytest.approx(expected.max().item(), rel=0.2)


def test_a_recurrent_decoder_writes_past_its_context_and_rereads_a_changed_prompt():
    model = decoder(
        **{"model.decoder.0.layers.0": {"kind": "lstm", "hidden": 16}, "model.context": 8}
    )
    reader = Reader()
    for prompt in ("the cat sat", "the cat ran"):
        assert ids_of(model, prompt, reader=reader) == ids_of(model, prompt)
