"""The `train` table: how long, how fast and where."""

from typing import Literal

from engine.recipe.fields import Table, setting

Precision = Literal["auto", "fp32", "bf16", "fp16"]


class TrainSpec(Table):
    steps: int = setting(1000, "How many times the weights are updated.", unit="steps", ge=1)
    batch_size: int = setting(
        16, "Examples in each update, over all devices and micro-batches.", ge=1, le=2**20
    )
    accumulation: int = setting(
        1, "Split each batch into this many passes: the same result in less memory.", ge=1
    )
    seed: int = setting(0, "Decides the first weights and the order of the data.", ge=0, lt=2**31)
    device: str = setting(
        "auto", "auto, cpu, mps, cuda or cuda:1. Several, with commas between, share each batch."
    )
    precision: Precision = setting(
        "auto", "The number format of the arithmetic. Weights stay in fp32.", advanced=True
    )
    compile: Literal["auto", "always", "never"] = setting(
        "auto",
        "Compiling the layers takes about a minute, and can make steps quicker. Auto does it for a "
        "run long enough to gain; on a CPU, only for a decoder.",
        advanced=True,
    )

    optimizer: Literal["auto", "muon", "adamw"] = setting(
        "auto",
        "Muon trains hidden matrices faster and leaves the rest to AdamW. Auto takes Muon, except "
        "to fine-tune a published model or with LoRA.",
    )
    learning_rate: float | None = setting(
        None, "AdamW's peak rate. Unset, it is chosen for the model.", gt=0, le=10
    )
    muon_rate: float | None = setting(
        None, "Muon's peak rate. Unset, it is chosen for the model.", gt=0, le=10, advanced=True
    )
    schedule: Literal["plateau", "cosine", "inverse-sqrt", "constant"] = setting(
        "plateau",
        "How the rate moves after warm-up. Plateau holds it, then falls in a line to zero; "
        "inverse-sqrt is the 2017 paper's.",
    )
    warmup_steps: int | None = setting(
        None, "The rate climbs from zero for this long. Unset, 2% of the run.", unit="steps", ge=0
    )
    weight_decay: float = setting(
        0.01, "Shrinks matrices a little each step. Raise it if the model overfits.", ge=0, le=10
    )
    clip: float = setting(
        1.0, "Longer gradients are scaled down to this length; 0 never does.", ge=0, advanced=True
    )
    label_smoothing: float = setting(
        0.0, "The share of each target spread over the other answers in training.", ge=0, lt=1
    )

    mask_fraction: float = setting(
        0.15, "The share of tokens that masking or span corruption hides.", gt=0, lt=1
    )
    span_corruption: bool = setting(
        False, "Teach an encoder-decoder to fill gaps in plain text, as T5 does, not to translate."
    )
    crop: int = setting(0, "Shift training pictures by up to this much.", unit="pixels", ge=0)
    flip: bool = setting(False, "Mirror half of the training pictures.")
    erase: float = setting(0.0, "The share of training pictures with a box blanked.", ge=0, le=1)

    lora_rank: int = setting(
        0,
        "Fine-tune small adapters of this rank and leave the pretrained weights alone; 0 "
        "trains the weights themselves.",
        ge=0,
        le=1024,
    )
    activation_checkpointing: bool = setting(
        False, "Recompute activations to save memory, for about a third more time.", advanced=True
    )

    eval_every: int | None = setting(
        None, "How often to validate. Unset, as often as costs little.", unit="steps", ge=1
    )
    checkpoint_every: int | None = setting(
        None, "How often to save. Unset, at each validation.", unit="steps", ge=1
    )
    patience: int | None = setting(
        None, "Stop after this many validations with no new best. Unset, never.", ge=1
    )
    snapshot_budget: int = setting(
        500, "Disk space for the weights behind the inspector's timeline.", unit="MB", ge=0
    )
    prompt: str | None = setting(
        None, "What samples continue during training. Unset, the held-out text's first words."
    )

    @property
    def warmup(self) -> int:
        return self.steps // 50 if self.warmup_steps is None else self.warmup_steps
