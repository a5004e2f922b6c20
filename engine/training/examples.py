"""What a model makes of the same few held-out inputs, to watch it improve."""

import torch

from engine.data.batch import IGNORED
from engine.data.dataset import Dataset, Record
from engine.data.order import spread
from engine.device import changing_shapes
from engine.inference.generate import generate
from engine.inference.prompts import tokenizer_of
from engine.inference.settings import sampling_for
from engine.inference.translate import translate
from engine.loaded import LoadedModel

Example = dict[str, str]  # `input`, `output` and, where there is a right answer, `expected`

EXAMPLES = 6
SAMPLE_TOKENS, ANSWER_TOKENS = 160, 32


@torch.no_grad()
@changing_shapes()
def examples(model: LoadedModel, dataset: Dataset) -> list[Example]:
    """None for a classifier, whose examples are the mistakes that `evaluate` finds."""
    model.network.eval()
    objective = model.recipe.objective
    if objective == "classify":
        return []
    if objective in ("masked-tokens", "span-corruption"):
        return _filled(model, dataset)
    records = [dataset.record(int(i)) for i in spread(dataset.report.validation, EXAMPLES)]
    if objective == "translate":
        written = translate(model, [record.input for record in records])
        return list(map(_example, records, written))
    if model.recipe.train.prompt is None and records[0].target:
        return [_example(record, _answer(model, record)) for record in records[::2]]
    prompt = model.recipe.train.prompt or dataset.prompt
    length = SAMPLE_TOKENS if tokenizer_of(model).size < 1000 else SAMPLE_TOKENS // 3
    sampling = sampling_for(model.recipe, seed=0, max_tokens=length)
    return [{"input": prompt, "output": generate(model, prompt, sampling).text}]


def _example(record: Record, output: str) -> Example:
    return {"input": record.input, "output": output, "expected": record.target}


def _answer(model: LoadedModel, record: Record) -> str:
    """A model with no end token is asked for as many tokens as the right answer has."""
    tokenizer = tokenizer_of(model)
    length = ANSWER_TOKENS if tokenizer.stops else len(tokenizer.encode(record.target))
    greedy = sampling_for(model.recipe, temperature=0, max_tokens=length)
    return generate(model, record.input, greedy).text


def _filled(model: LoadedModel, dataset: Dataset) -> list[Example]:
    """Each hidden token's likeliest filling. In spans, it is given the true ones before it."""
    tokenizer = tokenizer_of(model)
    batch = next(dataset.validation(EXAMPLES)).map(lambda tensor: tensor.to(model.device))
    hidden = model.network.hidden(batch.inputs, batch.mask, batch.segments, batch.decoder_inputs)
    found = []
    for row, (inputs, targets) in enumerate(zip(batch.inputs, batch.targets, strict=True)):
        scored = targets != IGNORED
        guesses = model.network.logits(hidden[row, scored])[:, : tokenizer.size].argmax(dim=-1)
        texts = [inputs, guesses, targets[scored]]
        if batch.decoder_inputs is None:
            texts[1:] = [inputs.masked_scatter(scored, tokens) for tokens in texts[1:]]
        frame = {tokenizer.pad, tokenizer.start, tokenizer.end}
        shown = [tokenizer.decode([i for i in t.tolist() if i not in frame], True) for t in texts]
        found.append(dict(zip(("input", "output", "expected"), shown, strict=True)))
    return found
