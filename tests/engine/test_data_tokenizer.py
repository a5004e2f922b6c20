import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import normalizers, pre_tokenizers

from engine.data import encoders
from engine.data.samples import locate
from engine.data.tokenizer import Tokenizer, train_tokenizer
from engine.errors import InputError
from engine.recipe import TokenizerSpec

LINES = locate("sample:shakespeare").read_text("utf-8")[:8000].splitlines(keepends=True)


def trained(kind, objective="next-token", **options):
    return train_tokenizer(TokenizerSpec(kind=kind, vocabulary=400), LINES, objective, **options)


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_any_text_round_trips(kind):
    tokenizer = trained(kind, "translate")

    @settings(max_examples=40, deadline=None, derandomize=True, database=None)
    @given(st.text())
    def check(text):
        text = f" {text}<s>  </s>\r\n😀"
        ids = tokenizer.encode(text, literal=True)
        assert tokenizer.decode(ids) == text
        assert sum(tokenizer.byte_lengths()[index] for index in ids) == len(text.encode())

    check()


@pytest.mark.parametrize("most_new", [0, 1])
@pytest.mark.parametrize("design", ["bpe", "unigram", "bert", "prefix space", "added phrase"])
def test_tokenising_in_bulk_gives_the_tokenizers_own_ids(design, most_new, monkeypatch):
    spaces = [" ", " ", "\n", "\t", "\r", "\x0c", "\x1c", "\x85", "\xa0", "\u3000"]
    parts = [*spaces, "the", "We", "'s", "'", ".", "1", "\u0301", "Σ", "字", "😀", "</s>"]
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(parts, random.integers(30))) for _ in range(1000)]
    kind = {"bert": "wordpiece", "unigram": "unigram"}.get(design, "bpe")
    spec = TokenizerSpec(kind=kind, vocabulary=600, lowercase=True)
    tokenizer = train_tokenizer(spec, texts, "translate")
    if design == "bert":
        tokenizer.backend.normalizer = normalizers.BertNormalizer()
    elif design == "prefix space":
        tokenizer.backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    elif design == "added phrase":
        tokenizer.backend.add_tokens(["the the"])
    monkeypatch.setattr(encoders, "REMEMBERED", 100_000)
    monkeypatch.setattr(encoders, "MOST_NEW", most_new)
    encode = encoders.encoder_for(tokenizer)
    found = [ids for start in range(0, 1000, 100) for ids in encode(texts[start : start + 100])]
    expected = [tokenizer.encode(text, special=False, literal=True) for text in texts]
    assert [np.frombuffer(ids, np.int32).tolist() for ids in found] == expected


def test_characters_have_only_the_special_tokens_they_need():
    letters = sorted(set("".join(LINES)))
    plain = trained("characters")
    assert plain.pieces(range(plain.size)) == letters
    assert plain.missing("a é😀é") == "é😀"
    assert trained("characters", ends=True).size == len(letters) + 1
    assert trained("characters", "classify").mask is None
    assert trained("characters", "masked-tokens").mask is not None


@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
def test_training_is_repeatable(kind):
    assert trained(kind).backend.to_str() == trained(kind).backend.to_str()


def test_a_typed_mask_is_the_token_unless_literal():
    tokenizer = trained("wordpiece", "masked-tokens")
    assert tokenizer.mask in tokenizer.encode("we [MASK] it")
    assert tokenizer.mask not in tokenizer.encode("we [MASK] it", literal=True)
    assert tokenizer.frame(pair=True) == [[tokenizer.start], [tokenizer.end], [tokenizer.end]]


def test_a_files_own_truncation_and_padding_are_switched_off(tmp_path):
    tokenizer, text = trained("wordpiece", "classify"), "we are poor " * 2000
    whole = tokenizer.encode(text)
    tokenizer.backend.enable_truncation(128)
    tokenizer.backend.enable_padding(length=128)
    tokenizer.save(tmp_path)
    loaded = Tokenizer.load(tmp_path / "tokenizer.json")
    assert loaded.encode(text) == whole
    assert len(loaded.encode("we")) == 3


def test_a_vocabulary_file_alone_is_berts_tokenizer(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nplay\n##ing", "utf-8")
    tokenizer = Tokenizer.load(tmp_path)
    assert tokenizer.encode("Playing [MASK] x") == [2, 5, 6, 4, 1, 3]
    (tmp_path / "tokenizer.json").write_text("{", "utf-8")
    with pytest.raises(InputError, match=r"tokenizer\.json"):
        Tokenizer.load(tmp_path)


def test_a_template_that_reaches_for_pythons_internals_is_refused():
    tokenizer = trained("characters", chat=True)
    messages = [{"role": "user", "content": "Hi"}]
    assert tokenizer.chat(messages) == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    tokenizer.chat_template = "{{ messages.__class__ }}"
    with pytest.raises(InputError, match="unsafe"):
        tokenizer.chat(messages)
