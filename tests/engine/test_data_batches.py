"""What the model is given, checked against the files by plain Python."""

import json
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from engine.data.batch import IGNORED
from engine.data.cache import cached
from engine.data.dataset import prepare
from engine.data.fitting import fitting_recipe
from engine.data.samples import locate
from engine.data.tokenizer import Tokenizer, train_tokenizer
from engine.errors import InputError
from engine.folders import cache_folder
from engine.jobs import Cancelled, quietly
from engine.recipe import TokenizerSpec, load_recipe, with_data, with_values

PLAYS = locate("sample:shakespeare").read_text("utf-8")
CHARACTERS = {"data.tokenizer.kind": "characters", "data.tokenizer.lowercase": False}


@pytest.fixture
def recipe_for(tmp_path):
    def make(preset, content, values=None, name="data.txt"):
        if isinstance(content, list):
            content, name = "".join(json.dumps(item) + "\n" for item in content), "data.jsonl"
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        common = {"data.validation_fraction": 0.1, "model.context": 64, "train.batch_size": 16}
        return with_values(with_data(load_recipe(preset), tmp_path / name), common | (values or {}))

    return make


def scored(dataset, targets):
    return dataset.tokenizer.decode(targets[targets != IGNORED], special=True)


def held_records(dataset):
    return [dataset.record(index) for index in range(dataset.report.validation)]


def test_the_last_tenth_of_a_text_is_scored_once(recipe_for):
    dataset = prepare(recipe_for("gpt-tiny", PLAYS))
    rows = {
        int(record): scored(dataset, targets)
        for batch in dataset.validation()
        for record, targets in zip(batch.records, batch.targets.numpy(), strict=True)
    }
    assert "".join(rows[n] for n in range(len(rows))) == PLAYS[int(0.9 * len(PLAYS)) + 1 :]
    assert dataset.recipe.model.stem.vocabulary == 65
    assert sum(len(batch.inputs) for batch in dataset.validation(100)) == 100


def test_an_epoch_takes_each_window_once_and_the_next_is_shifted(recipe_for):
    text = "".join(chr(0x4E00 + n) for n in range(1000))  # a token's id is its place in the text
    dataset = prepare(recipe_for("gpt-tiny", text, {"model.context": 10, "train.batch_size": 8}))
    batches = [dataset.arrays(step) for step in range(66)]
    assert all((batch["targets"] == batch["inputs"] + 1).all() for batch in batches)
    assert max(batch["targets"].max() for batch in batches) < 900
    starts = np.concatenate([batch["inputs"][:, 0] for batch in batches])
    epochs = starts[: 89 * 5].reshape(5, 89)
    assert (np.diff(np.sort(epochs)) == 10).all()
    assert not (np.diff(epochs) > 0).all(axis=1).any()
    assert len({*epochs.min(axis=1)}) > 1


@pytest.mark.parametrize("preset", ["gpt-tiny", "bert-tiny", "translator-tiny", "induction"])
def test_a_batch_depends_only_on_the_seed_and_the_step(preset):
    first = prepare(load_recipe(preset))
    for step in range(3):
        first.arrays(step)
    again = prepare(first.recipe, first.tokenizer)  # as a resumed run does
    other = prepare(with_values(first.recipe, {"train.seed": 9}), first.tokenizer)
    assert again.recipe == first.recipe
    assert again.fingerprint == first.fingerprint == other.fingerprint
    for step in (5000, 1):
        np.testing.assert_equal(again.arrays(step), first.arrays(step))
        assert not np.array_equal(other.arrays(step)["inputs"], first.arrays(step)["inputs"])


def test_text_in_pieces_is_tokenised_as_if_whole(recipe_for):
    text = PLAYS[:70_000] + "漢字" * 9000 + " <s> " + PLAYS[:9000]
    tokenizer = train_tokenizer(TokenizerSpec(kind="bpe", vocabulary=400), [PLAYS[:9000]])
    saved = "\ufeff" + text.replace("\n", "\r\n")
    dataset = prepare(recipe_for("gpt-tiny", saved), tokenizer, validation_only=True)
    assert dataset.held.tolist() == tokenizer.encode(text)


def test_a_vocabulary_of_70000_does_not_wrap(recipe_for):
    text = "".join(chr(0x10000 + n) for n in range(70_000))
    dataset = prepare(recipe_for("gpt-tiny", text))
    assert dataset.held.tolist() == list(range(63_000, 70_000))


def test_whole_documents_are_held_out_and_end_with_the_end_token(recipe_for):
    documents = [{"text": f"<{n}>" + "word " * 30} for n in range(20)] * 2
    dataset = prepare(recipe_for("gpt-tiny", documents))
    train, held = (
        dataset.tokenizer.decode(ids, special=True).split("<|endoftext|>")[:-1]
        for ids in (dataset.train, dataset.held)
    )
    assert sorted(train + held) == sorted(item["text"] for item in documents)
    assert len(held) == 4 and not {*train} & {*held}


def test_a_folder_is_read_as_text_without_copies_or_binary_files(tmp_path):
    for name, text in {"a.txt": PLAYS[:900], "b.md": PLAYS[900:1000], "c.txt": PLAYS[:900]}.items():
        (tmp_path / name).write_bytes(text.encode())
    (tmp_path / "cover.bin").write_bytes(bytes(range(256)))
    recipe = with_data(load_recipe("gpt-tiny"), tmp_path)
    dataset = prepare(with_values(recipe, {"data.validation_fraction": 0.1}))
    assert dataset.tokenizer.decode(dataset.train) == PLAYS[:900]
    assert dataset.tokenizer.decode(dataset.held) == PLAYS[900:1000]
    assert "cover.bin" in dataset.report.notes[0] and "same text" in dataset.report.notes[1]


def test_a_validation_file_is_used_whole_and_overlap_is_reported(recipe_for, tmp_path):
    (tmp_path / "val.csv").write_text("label,text\nb,TEXT  1\na,new\n", "utf-8")
    rows = [{"text": f"text {n}", "label": "ab"[n % 2]} for n in range(6)]
    values = {"data.validation_path": str(tmp_path / "val.csv")}
    dataset = prepare(recipe_for("classifier-tiny", rows, values))
    assert [(r.input, r.target) for r in held_records(dataset)] == [("TEXT  1", "b"), ("new", "a")]
    assert dataset.report.train == dataset.report.records == 6
    assert "1 validation record" in dataset.report.notes[0]


def test_repeated_sources_stay_on_one_side_in_any_order(recipe_for):
    pairs = [{"source": f"Go {n}.", "target": f"Ve {n}{end}"} for n in range(50) for end in ".!"]
    held = held_records(prepare(recipe_for("translator-tiny", pairs, CHARACTERS)))
    assert len(held) == 10
    assert set(Counter(record.input for record in held).values()) == {2}
    assert all(len(record.references) == 2 for record in held)
    backwards = held_records(prepare(recipe_for("translator-tiny", pairs[::-1], CHARACTERS)))
    assert {record.input for record in backwards} == {record.input for record in held}


def test_pre_training_and_classifying_hold_out_the_same_records():
    values = {"data.validation_fraction": 0.1, "model.context": 512}
    bert, classifier = (
        prepare(with_values(load_recipe(name), values)) for name in ("bert-tiny", "classifier-tiny")
    )
    assert [r.input for r in held_records(bert)] == [r.input for r in held_records(classifier)]
    assert classifier.report.records == sum(classifier.report.classes.values()) == 10_003
    assert len(classifier.recipe.data.classes) == 77


@pytest.mark.parametrize("preset", ["classifier-tiny", "translator-tiny"])
def test_length_batches_cover_an_epoch_with_little_padding_in_few_shapes(preset):
    dataset = prepare(with_values(load_recipe(preset), {"train.batch_size": 64}))
    steps = -(-dataset.report.train // 64)
    seen = np.concatenate([dataset.order.batch(step)[0] for step in range(steps)])
    assert len({*seen}) == dataset.report.train
    batches = [dataset.arrays(step) for step in range(steps, 2 * steps)]
    real = [b["mask"] for b in batches] + [
        b["targets"] != IGNORED for b in batches if b["targets"].ndim == 2
    ]
    padding = 1 - sum(mask.sum() for mask in real) / sum(mask.size for mask in real)
    assert padding < 0.12
    assert padding == pytest.approx(dataset.report.padding, abs=0.02)
    assert len({(b["inputs"].shape, b["targets"].shape) for b in batches}) <= 32
    widths = [batch["inputs"].shape[1] for batch in batches]
    assert abs(np.corrcoef(widths[:-1], widths[1:])[0, 1]) < 0.25


def test_validation_batches_hold_little_padding():
    masks = [batch.mask for batch in prepare(load_recipe("classifier-tiny")).validation()]
    assert sum(mask.sum() for mask in masks) > 0.85 * sum(mask.numel() for mask in masks)


def test_pairs_of_sentences_are_framed_and_cut_as_the_tokenizer_would(recipe_for):
    rows = [
        {"premise": "a" * (n + 1), "hypothesis": "b" * (n * 7 % 20 + 1), "label": n % 2}
        for n in range(20)
    ]
    values = CHARACTERS | {"model.context": 19, "model.stem.segments": 2}
    dataset = prepare(recipe_for("classifier-tiny", rows, values), validation_only=True)
    reference = dataset.tokenizer.backend
    reference.enable_truncation(19)
    found = [(b, *each) for b in dataset.validation() for each in enumerate(b.records.tolist())]
    assert len(found) == len(rows)
    for batch, place, index in found:
        expected = reference.encode(rows[index]["premise"], rows[index]["hypothesis"])
        assert batch.inputs[place][batch.mask[place]].tolist() == expected.ids
        assert batch.segments[place][batch.mask[place]].tolist() == expected.type_ids
        assert batch.targets[place] == rows[index]["label"]
    assert dataset.report.truncated == sum(len(r["premise"] + r["hypothesis"]) > 16 for r in rows)


def test_labels_follow_the_models_classes(recipe_for):
    def labelled(*labels):
        rows = [{"text": f"text {n}", "label": label} for n, label in enumerate(labels)]
        recipe = recipe_for("classifier-tiny", rows, {"data.classes": ["NO", "YES"]})
        return prepare(recipe, validation_only=True).labels.tolist()

    assert labelled("yes", "YES") == [1, 1]
    assert labelled(1, 0) == [1, 0]
    with pytest.raises(InputError, match="maybe"):
        labelled("NO", "maybe")


def test_a_translation_is_shifted_and_a_cut_one_has_no_end(recipe_for):
    pairs = [{"source": "<s> in", "target": "out"}, {"source": "b", "target": "x" * 20}]
    recipe = recipe_for("translator-tiny", pairs, CHARACTERS | {"model.context": 8})
    dataset = prepare(recipe, validation_only=True)
    batch, tokenizer = dataset.held_out(np.arange(2)), dataset.tokenizer
    assert tokenizer.pieces(batch["inputs"][0]) == [*"<s> in", "</s>"]
    assert tokenizer.pieces(batch["decoder_inputs"][0, :4]) == ["<s>", *"out"]
    assert [scored(dataset, row) for row in batch["targets"]] == ["out</s>", "x" * 8]


def test_masking_follows_berts_shares():
    dataset = prepare(with_values(load_recipe("bert-tiny"), {"train.mask_fraction": 0.15}))
    tokenizer, totals = dataset.tokenizer, Counter()
    for batch in map(dataset.arrays, range(200)):
        inputs, targets = batch["inputs"], batch["targets"]
        chosen = targets != IGNORED
        assert chosen.any(axis=1).all() and batch["mask"][chosen].all()
        assert not np.isin(targets, [tokenizer.start, tokenizer.end, tokenizer.pad]).any()
        totals["words"] += batch["mask"].sum() - 2 * len(inputs)
        totals["chosen"] += chosen.sum()
        totals["masked"] += (inputs == tokenizer.mask).sum()
        totals["kept"] += (inputs == targets).sum()
    assert totals["chosen"] / totals["words"] == pytest.approx(0.15, abs=0.005)
    assert totals["masked"] / totals["chosen"] == pytest.approx(0.8, abs=0.015)
    assert totals["kept"] / totals["chosen"] == pytest.approx(0.1, abs=0.015)


def test_the_shortest_rows_still_have_a_token_to_predict(recipe_for):
    rows = [{"text": text} for text in ("a", "ab", "b", "ba")]
    dataset = prepare(recipe_for("bert-tiny", rows, CHARACTERS), validation_only=True)
    assert (dataset.held_out(np.arange(4))["targets"] != IGNORED).any(axis=1).all()


def test_a_token_beyond_the_embeddings_is_refused_before_any_device_sees_it():
    with pytest.raises(InputError, match=r"model\.stem\.vocabulary is 20"):
        prepare(with_values(load_recipe("gpt-tiny"), {"model.stem.vocabulary": 20}))


@pytest.mark.parametrize("fraction", [0.15, 0.9])
def test_corrupted_spans_put_back_give_the_text(recipe_for, fraction):
    texts = [PLAYS[50 * n :][: n + 1].strip() or "a" for n in range(62)]
    values = CHARACTERS | {"train.span_corruption": True, "train.mask_fraction": fraction}
    recipe = recipe_for("translator-tiny", [{"text": text} for text in texts], values)
    dataset = prepare(recipe, validation_only=True)
    batch, pieces = dataset.held_out(np.arange(62)), dataset.tokenizer.pieces
    assert max(batch["inputs"].shape[1], batch["targets"].shape[1]) <= 64
    for text, inputs, targets in zip(texts, batch["inputs"], batch["targets"], strict=True):
        spans = {}
        for piece in pieces(targets[targets != IGNORED]):
            if len(piece) > 1:
                span = spans[piece] = []
            else:
                span.append(piece)
        assert "".join("".join(spans.get(p, p)) for p in pieces(inputs) if p != "<pad>") == text
        assert sum(map(len, spans.values())) == max(1, round(len(text) * fraction))


def test_only_answers_and_their_end_are_scored_even_after_a_long_prompt(recipe_for):
    rows = [{"prompt": "2+2?", "completion": "4"}, {"prompt": "why " * 50, "completion": "so"}]
    dataset = prepare(recipe_for("gpt-tiny", rows), validation_only=True)
    batch, asked = dataset.held_out(np.arange(2)), dataset.tokenizer.question("2+2?")
    assert [scored(dataset, row) for row in batch["targets"]] == [
        "4<|endoftext|>",
        "so<|endoftext|>",
    ]
    assert batch["inputs"][0, : len(asked)].tolist() == asked
    assert (batch["targets"][0] != IGNORED).argmax() == len(asked) - 1
    assert batch["inputs"].shape[1] == 64 and dataset.report.truncated == 1
    assert dataset.recipe.data.source_column == "prompt"


def test_a_chat_scores_the_assistants_turns_after_one_start_token(recipe_for):
    turns = [("system", "a"), ("user", "a"), ("assistant", "a"), ("user", "b"), ("assistant", "c")]
    messages = [{"role": role, "content": content} for role, content in turns]
    recipe = recipe_for("gpt-tiny", [{"messages": messages}, {"messages": messages[:2]}])
    dataset = prepare(with_values(recipe, {"model.context": 99}), validation_only=True)
    assert scored(dataset, dataset.held_out(np.arange(1))["targets"]) == "a<|im_end|>c<|im_end|>"
    assert dataset.report.validation == 1 and "number 2" in dataset.report.notes[0]

    backend = train_tokenizer(TokenizerSpec(kind="bpe"), ["hello"], "classify").backend
    template = "[CLS]{% for m in messages %}{{ m.role }}:{{ m.content }}[SEP]{% endfor %}"
    template += "{% if add_generation_prompt %}assistant:{% endif %}"
    tokenizer = Tokenizer(backend, {"chat_template": template})
    batch = prepare(recipe, tokenizer, validation_only=True).held_out(np.arange(1))
    assert (batch["inputs"] == tokenizer.start).sum() == 1
    assert tokenizer.decode(batch["targets"][batch["targets"] != IGNORED], True) == "a[SEP]c[SEP]"


def test_induction_is_solved_by_looking_back_and_by_no_fixed_distance():
    batch = prepare(load_recipe("induction")).held_out(np.arange(500))
    inputs, targets = batch["inputs"], batch["targets"]
    for row, answers in zip(inputs.tolist(), targets.tolist(), strict=True):
        after = [row[row.index(t) + 1] if t in row[:n] else IGNORED for n, t in enumerate(row)]
        assert answers == after
    hits = [(inputs[:, :-n] == targets[:, n:]).sum() for n in range(1, inputs.shape[1])]
    assert max(hits) / (targets != IGNORED).sum() < 0.15  # 24 back serves runs of 8, 12 and 24


@pytest.mark.parametrize("preset", ["gpt-tiny", "translator-tiny"])
@pytest.mark.parametrize(
    ("task", "solve"),
    [
        ("reverse", lambda text: text[::-1]),
        ("sort", lambda text: "".join(sorted(text))),
        ("addition", lambda text: str(sum(map(int, text.split("+"))))),
    ],
)
def test_tasks_are_right_and_never_train_on_validations_questions(preset, task, solve):
    dataset = prepare(with_data(load_recipe(preset), f"task:{task}"))
    held, decode = {record.input for record in held_records(dataset)}, dataset.tokenizer.decode
    for batch in map(dataset.arrays, range(20)):
        for inputs, targets in zip(batch["inputs"], batch["targets"], strict=True):
            question = decode(inputs).partition("=")[0]
            *answer, end = targets[targets != IGNORED]
            assert (decode(answer), end) == (solve(question), dataset.tokenizer.end)
            assert question + "=" not in held


@pytest.mark.parametrize("values", [{}, {"data.tokenizer.kind": "unigram"}])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b" \r\n", "empty"),
        (b"a", "too short"),
        (b"To be, or not to be", "too short.*model.context"),
        (bytes(range(256)), "binary"),
        ("café au lait ".encode("cp1252") * 99, r"data\.txt.*data\.encoding"),
    ],
    ids=range(6),
)
def test_bad_text_is_refused_by_cause(recipe_for, content, message, values):
    with pytest.raises(InputError, match=message):
        prepare(recipe_for("gpt-tiny", content, values))


def test_the_cache_follows_content_and_survives_cancelling(recipe_for):
    recipe, activities = recipe_for("gpt-tiny", "abcdefg " * 300_000), []

    def cancel(activity, fraction):
        if activity == "Tokenising":
            raise Cancelled

    with pytest.raises(Cancelled):
        prepare(recipe, progress=cancel)
    assert not list(cache_folder().rglob("*.partial"))
    first = prepare(recipe)
    assert len(first.train) + len(first.held) == 2_400_000
    prepare(recipe, progress=lambda activity, _: activities.append(activity))
    assert set(activities) == {"Checking the files"}
    changed = prepare(recipe_for("gpt-tiny", "abcdefh " * 300_000))
    assert changed.fingerprint != first.fingerprint and changed.tokenizer.missing("gh") == "g"


def test_entries_that_are_long_unused_leave_the_cache():
    old, used = (cached("test", [n], lambda _: None, quietly)[0] for n in range(2))
    for folder in (old, used):
        os.utime(folder, (0, 0))
    cached("test", [1], pytest.fail, quietly)
    cached("test", [2], lambda _: None, quietly)
    assert used.exists() and not old.exists()


@pytest.mark.parametrize(
    ("source", "objective"),
    [
        ("sample:shakespeare", "next-token"),
        ("sample:banking77", "classify"),
        ("sample:tatoeba", "translate"),
        ("task:sort", "next-token"),
    ],
)
def test_the_preset_that_fits_the_data_is_chosen(source, objective):
    assert fitting_recipe(source).objective == objective


def test_the_data_command_needs_no_torch(tmp_path):
    (tmp_path / "a.csv").write_text("text;label\nyes é;NA\nno;null\nwhy not;NA\n", "utf-8")
    script = "import sys; sys.modules['torch'] = None; from engine.cli.app import main; main()"
    arguments = ["data", "classifier-tiny", "--data", tmp_path / "a.csv", "--json"]
    output = subprocess.check_output([sys.executable, "-c", script, *arguments])
    report = json.loads(output)
    assert (report["records"], report["classes"]) == (3, {"NA": 2, "null": 1})
    assert report["first"] == {"text": "yes é", "label": "NA"}
