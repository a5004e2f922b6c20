"""Tokens a second and peak memory of the large presets, beside the Trainer on the same batches.

It needs neither Qt nor a network. The data is bundled, so lengths are real. Each side runs in a
process of its own, and is timed after it has warmed up. --shrink makes it small enough for a CPU.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from commands import ROOT, python
from tables import Table, parser_for

sys.path.insert(0, str(ROOT))
from engine.device import choose_device
from engine.recipe import load_recipe, with_values
from engine.training.assemble import assemble
from engine.training.learner import Learner
from engine.training.legs import count_tokens

WORK = {  # the data, and the examples in a step
    "gpt2-124m": ("sample:shakespeare", 32),
    "bert-base": ("sample:banking77", 512),
    "vit-b16": ("sample:fashion-mnist", 128),
    "transformer-base": ("sample:tatoeba", 1024),
}
SIDES = {"ours": "Ours", "trainer": "Trainer", "compiled": "Trainer, compiled"}
BATCHES, ROUNDS = 4, 8  # the last two rounds through the batches are timed


def now():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def ours(model, batches, compile):
    learner = Learner(model, choose_device(), lambda notice: print(notice, file=sys.stderr))
    learner.compiler.wanted = compile  # as it is for these presets' 20,000 steps
    times = []
    for step in range(BATCHES * ROUNDS):
        learner.step(batches[step % BATCHES], step)
        if (step + 1) % BATCHES == 0:
            times.append(now())
    return times


def theirs(model, batches, compile):
    import transformers as hf
    from trainer import fit

    class Clock(hf.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.global_step % BATCHES == 0:
                times.append(now())

    spec, times = model.recipe.model, []
    (attention, *_, feed), depth = (group := (spec.encoder or spec.decoder)[0]).layers, group.repeat
    sizes = {"hidden_size": spec.width, "num_attention_heads": attention.heads}
    sizes |= {"num_hidden_layers": depth}
    if spec.family == "decoder":
        off = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
        peer = hf.GPT2LMHeadModel(hf.GPT2Config(**sizes, **off, use_cache=False))
        rows = [{"input_ids": b.inputs, "labels": b.inputs} for b in batches]
    elif spec.family == "vit":
        sizes |= {"intermediate_size": feed.hidden, "hidden_dropout_prob": 0.1}
        peer = hf.ViTForImageClassification(hf.ViTConfig(**sizes, num_labels=spec.head.classes))
        rows = [{"pixel_values": b.inputs / 127.5 - 1, "labels": b.targets} for b in batches]
    else:
        if spec.family == "encoder":
            peer = hf.BertForMaskedLM(hf.BertConfig(**sizes, intermediate_size=feed.hidden))
        else:
            shape = spec.width, depth, attention.heads, feed.hidden
            peer = marian(spec.stem.vocabulary, *shape, dropout=0.1)
        rows = [
            {"input_ids": b.inputs, "attention_mask": b.mask, "labels": b.targets} for b in batches
        ]
    settings = {"per_device_train_batch_size": 1, "train_sampling_strategy": "sequential"}
    settings |= {"max_steps": BATCHES * ROUNDS, "torch_compile": compile}
    fit(peer, rows, lambda one: dict(one[0]), [Clock()], **settings)
    return times


def marian(vocabulary, width, layers, heads, hidden, dropout):
    """The 2017 design. Token 0 pads and starts, and token 1 ends."""
    import transformers as hf

    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": hidden}
    config = hf.MarianConfig(
        vocab_size=vocabulary,
        d_model=width,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
        dropout=dropout,
        scale_embedding=True,
        pad_token_id=0,
        decoder_start_token_id=0,
        eos_token_id=1,
        forced_eos_token_id=1,
    )
    return hf.MarianMTModel(config)


def measure(name, side, shrink):
    """The vocabulary stays at its published size, whatever the data needs."""
    path, size = WORK[name]
    values = {"data.path": path, "train.batch_size": size, "train.accumulation": 1}
    if shrink:
        values |= {"model.width": 48, "model.layers.heads": 2, "model.layers.hidden": 48}
        values |= {"train.batch_size": 2, "model.context": 32}
    recipe = load_recipe(name)
    if recipe.model.family == "vit":
        values["model.head.classes"] = 10
    model, dataset = assemble(with_values(recipe, values))
    batches = [dataset.batch(step) for step in range(BATCHES)]
    if side == "ours":
        times = ours(model, batches, compile=not shrink)
    else:
        times = theirs(model, batches, compile=side == "compiled")
    tokens = 2 * sum(count_tokens(batch, model.recipe.model) for batch in batches)
    peak = torch.cuda.max_memory_reserved() if torch.cuda.is_available() else 0
    return {"rate": tokens / (times[-1] - times[-3]), "peak": peak}


def cell(home, name, side, shrink):
    try:
        result = python(home, __file__, name, "--side", side, *["--shrink"] * shrink)
    except subprocess.CalledProcessError:
        return "failed"
    return f"{result['rate']:,.0f} in {result['peak'] / 1e9:.1f} GB"


if __name__ == "__main__":
    parser = parser_for(__doc__, WORK, seeds=None)
    parser.add_argument("--shrink", action="store_true")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--side", choices=SIDES, help="measure this one here, and print JSON")
    options = parser.parse_args()
    if options.side:
        print(json.dumps(measure(options.names[0], options.side, options.shrink)))
        sys.exit()
    table = Table(options.write, "Tokens a second", *(SIDES[side] for side in options.sides))
    failed = False
    with tempfile.TemporaryDirectory() as home:
        for name in options.names:
            cells = [cell(Path(home), name, side, options.shrink) for side in options.sides]
            table.add(f"`{name}`", *cells)
            failed |= "failed" in cells
    sys.exit(failed)
