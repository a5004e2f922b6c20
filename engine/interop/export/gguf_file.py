"""GGUF, in fp32, for the decoders and byte-level BPE tokenizers that llama.cpp knows."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import gguf
import torch
from torch import Tensor

from engine.data.tokenizer import Tokenizer
from engine.errors import InputError
from engine.interop.export.checking import difference_of
from engine.interop.export.splitting import splitting
from engine.interop.export.twin import Twin, find_twin, refuse, titled_layers
from engine.interop.families.family import first_block
from engine.interop.naming import Naming
from engine.jobs import Progress
from engine.loaded import LoadedModel
from engine.model import restored
from engine.model.positions import frequencies, rotation
from engine.recipe import ModelSpec, Recipe
from engine.recipe.layers import FeedForward, SelfAttention

ARCHITECTURES = {
    "gpt2": gguf.MODEL_ARCH.GPT2,
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
}


def check(recipe: Recipe, tokenizer: Tokenizer | None) -> str:
    twin = _twin(recipe)
    assert tokenizer is not None
    _splitter(tokenizer)
    return gguf.MODEL_ARCH_NAMES[ARCHITECTURES[twin.family.name]]


def write(model: LoadedModel, file: Path, progress: Progress) -> float:
    assert model.tokenizer is not None
    twin = _twin(model.recipe)
    spec, architecture = twin.spec, ARCHITECTURES[twin.family.name]
    naming = Naming(replace(twin.family, transposed=False), spec)
    table = gguf.get_tensor_name_map(architecture, first_block(spec.decoder)[2])
    names = {theirs: str(table.get_name(theirs, (".weight", ".bias"))) for theirs in naming.parts}

    progress("Writing the weights", None)
    writer = gguf.GGUFWriter(file, gguf.MODEL_ARCH_NAMES[architecture])
    try:
        writer.add_name(model.recipe.name or file.stem)
        _describe(writer, twin)
        _add_tokenizer(writer, model.tokenizer, twin.config["vocab_size"])
        ours = twin.tensors(model.network.state_dict())
        for theirs, name in names.items():
            writer.add_tensor(name, _paired(twin, name, naming.join(theirs, ours), 2, -1).numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()

    progress("Reading it back", None)
    stored = {tensor.name: tensor.data for tensor in gguf.GGUFReader(file).tensors}
    tensors: dict[str, Tensor] = {}
    for theirs, name in names.items():
        tensors |= naming.split(theirs, _paired(twin, name, torch.tensor(stored[name]), -1, 2))
    return difference_of(model.network, restored(spec, tensors))


def _twin(recipe: Recipe) -> Twin:
    if recipe.objective != "next-token":
        raise InputError(
            "GGUF is for decoders that write text. Export this model in another format."
        )
    twin = find_twin(recipe.model, "llama.cpp")
    refuse(list(_obstacles(recipe.model, twin)), "llama.cpp cannot run this model")
    return twin


def _obstacles(spec: ModelSpec, twin: Twin) -> Iterator[str]:
    """What a config can say, but llama.cpp's architecture of that name has fixed."""
    kind = twin.family.name
    activation = "gelu-tanh" if kind == "gpt2" else "silu"
    for title, layer in titled_layers(spec, "decoder"):
        if isinstance(layer, FeedForward) and layer.activation != activation:
            yield f"{title} has activation = {layer.activation}, where it needs {activation}"
        if not isinstance(layer, SelfAttention):
            continue
        if layer.window is not None and layer.window < spec.context:
            yield f"{title} has a window"
        if kind == "gpt2" and not layer.scaled:
            yield f"{title} does not scale its scores"
        if kind == "qwen3" and (layer.bias or layer.output_bias):
            yield f"{title} has both biases and a query/key norm"
        if kind == "qwen2" and layer.size_of_head(spec.width) * layer.heads != spec.width:
            yield f"{title} has both biases and a head size of its own"
    if spec.positions.stretch and kind.startswith("qwen"):
        yield f"The positions are stretched, which {twin.family.title}'s cannot be"


def _paired(twin: Twin, name: str, tensor: Tensor, *shape: int) -> Tensor:
    """llama.cpp's Llama turns neighbouring dimensions together, and ours turns the two halves.

    A head's rows viewed as [2, -1] and transposed go from ours to theirs; as [-1, 2], back.
    """
    turned = ".attn_q." in name or ".attn_k." in name
    if not turned or ARCHITECTURES[twin.family.name] != gguf.MODEL_ARCH.LLAMA:
        return tensor
    heads = tensor.unflatten(0, (-1, twin.config["head_dim"]))
    return heads.unflatten(1, shape).transpose(1, 2).reshape(tensor.shape)


def _describe(writer: gguf.GGUFWriter, twin: Twin) -> None:
    spec = twin.spec
    attention, feed_forward, blocks = first_block(spec.decoder)
    size = attention.size_of_head(spec.width)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_block_count(blocks)
    writer.add_context_length(spec.context)
    writer.add_embedding_length(spec.width)
    writer.add_feed_forward_length(feed_forward.hidden)
    writer.add_head_count(attention.heads)
    if twin.family.name == "gpt2":
        writer.add_layer_norm_eps(spec.norm_epsilon)
        return
    writer.add_head_count_kv(attention.shared_heads)
    writer.add_key_length(size)
    writer.add_value_length(size)
    writer.add_layer_norm_rms_eps(spec.norm_epsilon)
    writer.add_rope_dimension_count(size)
    writer.add_rope_freq_base(spec.positions.base)
    if spec.positions.stretch:  # stored as how many times slower each pair turns
        cos, sin = (t.flatten()[size // 2 :] for t in rotation(spec.positions, torch.ones(1), size))
        slowing = frequencies(spec.positions, size, cos.device) / torch.atan2(sin, cos)
        writer.add_tensor("rope_freqs.weight", slowing.numpy())


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Tokenizer, rows: int) -> None:
    stored = json.loads(tokenizer.backend.to_str())
    kinds = {
        token["id"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for token in stored["added_tokens"]
    }
    tokens = [tokenizer.backend.id_to_token(index) for index in range(rows)]
    kinds |= {index: gguf.TokenType.UNUSED for index, token in enumerate(tokens) if token is None}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(tokenizer))
    writer.add_token_list([token or f"[PAD{index}]" for index, token in enumerate(tokens)])
    writer.add_token_types([kinds.get(index, gguf.TokenType.NORMAL) for index in range(rows)])
    writer.add_token_merges([" ".join(pair) for pair in stored["model"]["merges"]])
    if tokenizer.end is not None:
        writer.add_eos_token_id(tokenizer.end)
        writer.add_bos_token_id(tokenizer.end if tokenizer.start is None else tokenizer.start)
    for stop in sorted(tokenizer.stops - {tokenizer.end})[:1]:
        writer.add_eot_token_id(stop)
    writer.add_add_bos_token(tokenizer.encode("a")[0] == tokenizer.start)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


def _splitter(tokenizer: Tokenizer) -> str:
    """llama.cpp does not read how text is split before merging: it knows some ways by name."""
    name = splitting(tokenizer)
    if name is None:
        raise InputError(
            "GGUF needs a byte-level BPE tokenizer that llama.cpp knows, and this model's is of "
            'another kind. Train with data.tokenizer.kind = "bpe" and without lowercase, or export '
            "in another format."
        )
    return name
