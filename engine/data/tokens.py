"""From a corpus to token ids in the cache, a few megabytes at a time."""

import json
from array import array
from collections.abc import Callable, Iterator, Sequence
from os.path import commonprefix
from pathlib import Path

import numpy as np

from engine.data.cache import cached, key_of, mapped
from engine.data.corpus import BLOCK, Corpus
from engine.data.encoders import encoder_for
from engine.data.ragged import Ragged
from engine.data.tokenizer import Tokenizer, train_tokenizer
from engine.errors import InputError
from engine.jobs import Progress
from engine.recipe import Recipe

SAMPLE = 2**24  # bytes of text that a vocabulary is learned from
AT_ONCE = 2**20  # characters that are tokenised between two reports of progress
WHOLE = 2**31 - 1  # as the size of a piece, it cuts nothing
DOCUMENT_END = "<|endoftext|>"  # spelled out, it parts the documents of a plain text

Run = tuple[Sequence[int], list[int]]  # values, and the places among them at which rows end


def tokenizer_for(
    recipe: Recipe, corpus: Corpus, spans: np.ndarray, ends: bool, progress: Progress
) -> Tokenizer:
    """The recipe's tokenizer file, or one learned from the training text in `spans`."""
    spec, objective, chat = recipe.data.tokenizer, recipe.objective, corpus.form == "chat"
    if spec.path:
        return Tokenizer.load(spec.path)
    sentinels = 100 if spec.kind != "characters" else min(100, recipe.model.context // 4 + 1)

    def texts() -> Iterator[str]:
        if spec.kind == "characters":  # of the validation text too, or it could not be scored
            yield corpus.letters + {"answers": "\n", "chat": "\n\t"}.get(corpus.form, "")
            return
        if spec.kind == "wordpiece" or not np.diff(spans).any():
            yield " ".join(corpus.letters)
        total, seen, taken = max(1, int(np.diff(spans).sum())), 0, 0
        for count, (text, _) in enumerate(corpus.pieces(spans, WHOLE if chat else BLOCK)):
            seen += len(text)
            if taken <= seen * SAMPLE / total:  # an even spread over a text too large to use whole
                taken += len(text)
                if chat:
                    text = "\n".join(f"{m['role']}\n{m['content']}" for m in json.loads(text))
                yield text
            if count % 500 == 0:
                progress("Learning the vocabulary", None)

    def build(folder: Path) -> None:
        new = train_tokenizer(spec, texts(), objective, ends=ends, chat=chat, sentinels=sentinels)
        new.save(folder)

    key = [corpus.digest, spans, dict(spec), objective, corpus.form, ends, sentinels]
    return Tokenizer.load(cached("tokenizer", key, build, progress)[0])


def tokenise(
    corpus: Corpus,
    spans: np.ndarray,
    tokenizer: Tokenizer,
    progress: Progress,
    documents: bool = False,
) -> Ragged:
    """A row for each span, without special tokens unless they part `documents`."""
    end = array("i", [tokenizer.end] if documents and tokenizer.end is not None else []).tobytes()
    before = array("i", tokenizer.frame()[0] if documents else []).tobytes()
    several = corpus.form != "text" or len(corpus) > 1
    marked = documents and tokenizer.specials.get(tokenizer.end or 0) == DOCUMENT_END

    def pieces() -> Iterator[tuple[str, bool, bool]]:
        """Text, whether it ends a document, and whether it ends a row."""
        for text, last in corpus.pieces(spans):
            *whole, rest = text.split(DOCUMENT_END) if marked else [text]
            yield from ((part, True, False) for part in whole)
            yield rest, last and several, last

    def rows() -> Iterator[Run]:
        encode, opening = encoder_for(tokenizer), before
        for group in _grouped(pieces(), spans, progress):
            ids, stops = array("i"), []
            for tokens, (_, closes, last) in zip(encode([p[0] for p in group]), group, strict=True):
                ids.frombytes(opening + tokens + end * closes)
                opening = before * closes
                stops += [len(ids)] * last
            yield ids, stops

    key = [corpus.digest, corpus.form, spans, documents]
    return _stored(key, tokenizer, tokenizer.size, rows, progress)


def tokenise_dialogues(corpus: Corpus, tokenizer: Tokenizer, progress: Progress) -> Ragged:
    """Prompts with their answers, or conversations: twice each id, plus one in an answer."""
    if tokenizer.end is None:
        raise InputError("This tokenizer has no end token, so it cannot learn where answers stop.")
    if corpus.form == "chat" and not tokenizer.chat_template:
        raise InputError(
            "This model has no chat template. Fine-tune a chat model, or give a file with the "
            "columns prompt and answer."
        )
    spans = np.stack([corpus.bounds[:-1], corpus.bounds[1:]], axis=1)
    closing = [tokenizer.end]

    def rows() -> Iterator[Run]:
        texts = (text for text, _ in corpus.pieces(spans, WHOLE))
        for group in _grouped(zip(texts, texts, strict=True), spans[::2], progress):
            ids: list[int] = []
            stops = []
            for first, answer in group:
                if corpus.form == "chat":
                    ids += _conversation(tokenizer, json.loads(first))
                elif tokenizer.chat_template:
                    turns = {"user": first, "assistant": answer}.items()
                    ids += _conversation(tokenizer, [{"role": r, "content": c} for r, c in turns])
                else:
                    answered = tokenizer.encode(answer, special=False, literal=True)
                    ids += [2 * index for index in tokenizer.question(first)]
                    ids += [2 * index + 1 for index in answered + closing]
                stops.append(len(ids))
            yield ids, stops

    return _stored([corpus.digest, corpus.form], tokenizer, 2 * tokenizer.size, rows, progress)


def _conversation(tokenizer: Tokenizer, messages: list[dict[str, str]]) -> list[int]:
    """Twice each id, plus one where the assistant writes it: a reply and the token that ends it."""
    text = tokenizer.chat(messages, reply=False)
    encoding = tokenizer.encoding(text, special=False)
    ids, (starts, stops) = np.array(encoding.ids), np.array(encoding.offsets).reshape(-1, 2).T
    closers = np.flatnonzero([i in tokenizer.specials or i in tokenizer.stops for i in ids])
    scored, cursor = np.zeros(len(ids), bool), 0
    for turn, message in enumerate(messages):
        content, replies = message["content"].strip(), message["role"] == "assistant"
        if replies and turn:
            opening = commonprefix([text, tokenizer.chat(messages[:turn])])  # noqa: RUF071
            cursor = max(cursor, len(opening))
        if (start := text.find(content, cursor)) < 0:  # the template rewrote it
            continue
        if replies:
            first = np.searchsorted(stops, cursor if turn else start, side="right")
            after = closers[starts[closers] >= start + len(content)]
            scored[first : after[0] + 1 if len(after) else None] = True
        cursor = start + len(content)
    return (2 * ids + scored).tolist()


def _grouped(
    items: Iterator[tuple], spans: np.ndarray, progress: Progress
) -> Iterator[list[tuple]]:
    """Groups of items that start with a text, reporting progress through `spans`."""
    total, done, size, group = max(1, int(np.diff(spans).sum())), 0, 0, []
    for item in items:
        group.append(item)
        size += len(item[0])
        if size >= AT_ONCE or len(group) >= 4096:
            progress("Tokenising", min(1, done / total))
            yield group
            done, size, group = done + size, 0, []
    yield group


def _stored(
    key: list[object],
    tokenizer: Tokenizer,
    limit: int,
    rows: Callable[[], Iterator[Run]],
    progress: Progress,
) -> Ragged:
    """`rows` gives values below `limit`, which are stored in as few bytes as that allows."""
    dtype = np.min_scalar_type(limit - 1)

    def build(folder: Path) -> None:
        bounds, written = array("q", [0]), 0
        with (folder / "values").open("wb") as file:
            for values, stops in rows():
                file.write(np.asarray(values).astype(dtype).data)
                bounds.extend(written + stop for stop in stops)
                written += len(values)
        (folder / "bounds").write_bytes(bounds)

    folder, _ = cached("tokens", [*key, identity(tokenizer)], build, progress)
    bounds = mapped(folder / "bounds", np.int64)
    return Ragged(mapped(folder / "values", dtype), bounds[:-1], np.diff(bounds))


def identity(tokenizer: Tokenizer) -> str:
    return key_of(tokenizer.backend.to_str(), tokenizer.end, tokenizer.chat_template)
