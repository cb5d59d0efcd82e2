"""Real text encoders, passed off as SD1.5's in a pipeline with a tiny random denoiser."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import diffusers
import torch
import transformers
from torch import Tensor
from torch.nn import functional

PLACES, WIDTH = 77, 768
SIZE = (32, 32)
"""The smallest picture that can be fitted on, in pixels."""
MEMO = Path(__file__).parents[3] / ".runtime" / "language"
_LAYOUT = 1
"""Raise it when the same token ids would be encoded otherwise."""
_BATCH_TOKENS = 1024

Ids = tuple[int, ...]


@dataclass(frozen=True)
class Spec:
    repository: str
    model: str
    """Its class in transformers."""
    final_norm: str
    causal: bool = False
    prefix: str = ""
    """Put before a prompt, so that its first word is split as the others are, like CLIP's."""
    length: int | None = None
    """The one length that it was trained at, if it has one."""


ENCODERS = {
    "t5": Spec("google-t5/t5-small", "T5EncoderModel", "final_layer_norm"),
    "gpt2": Spec("openai-community/gpt2", "GPT2Model", "ln_f", causal=True, prefix=" "),
    "smollm": Spec("HuggingFaceTB/SmolLM2-135M-Instruct", "LlamaModel", "norm", causal=True),
    "siglip": Spec(
        "google/siglip-base-patch16-224", "SiglipTextModel", "final_layer_norm", length=64
    ),
}


class Tokenizer:
    """Lays a prompt out as CLIP's does: a start token, the words, and end tokens."""

    model_max_length = PLACES

    def __init__(self, spec: Spec) -> None:
        self._own = transformers.AutoTokenizer.from_pretrained(spec.repository)
        self._prefix = spec.prefix
        self.added_tokens_encoder = self._own.added_tokens_encoder  # It is slow, and often read.
        self.eos_token_id = self.pad_token_id = self._own.eos_token_id
        start = self._own.bos_token_id
        self.bos_token_id = self.eos_token_id if start is None else start

    def __getattr__(self, name: str) -> Any:
        if name == "_own":  # Not there yet, in a copy.
            raise AttributeError(name)
        return getattr(self._own, name)

    def __len__(self) -> int:
        return len(self._own)

    def words(self, prompt: str) -> Ids:
        if not (text := " ".join(prompt.split())):
            return ()
        ids = self._own(self._prefix + text, add_special_tokens=False, verbose=False).input_ids
        return tuple(token for token in ids if token != self.eos_token_id)

    def __call__(
        self,
        text: str | Sequence[str],
        padding: str | bool = False,
        max_length: int = PLACES,
        truncation: bool = False,
        return_tensors: str | None = None,
        add_special_tokens: bool = True,
        verbose: bool = True,
    ) -> Any:
        rows = [list(self.words(one)) for one in ([text] if isinstance(text, str) else text)]
        if truncation:
            rows = [row[: max_length - 2 * add_special_tokens] for row in rows]
        if add_special_tokens:
            rows = [[self.bos_token_id, *row, self.eos_token_id] for row in rows]
        if padding:
            length = max_length if padding == "max_length" else max(map(len, rows))
            rows = [row + [self.pad_token_id] * (length - len(row)) for row in rows]
        single = isinstance(text, str) and not return_tensors
        ids = {"input_ids": rows[0] if single else rows}
        return transformers.BatchEncoding(ids, tensor_type=return_tensors)


class Encoder(torch.nn.Module):
    """Answers as a CLIPTextModel does, from a memo on disk where it can."""

    dtype, device = torch.float32, torch.device("cpu")
    config = SimpleNamespace(hidden_size=WIDTH, max_position_embeddings=PLACES)
    text_model = SimpleNamespace(final_layer_norm=lambda tokens: tokens)
    """Every layer's output is handed out with the real final norm applied."""

    def __init__(self, name: str, tokenizer: Tokenizer) -> None:
        super().__init__()
        self._spec = ENCODERS[name]
        self._start, self._end = tokenizer.bos_token_id, tokenizer.eos_token_id
        # A submodule, so that its weights tell this pipeline's fingerprint from the others'.
        self.model = _load(self._spec)
        self._width = self.model.config.hidden_size
        MEMO.mkdir(parents=True, exist_ok=True)
        path = MEMO / f"{name}-{'bf16' if _has_bf16() else 'fp32'}-{_LAYOUT}.sqlite"
        self._memo = sqlite3.connect(path, timeout=120, check_same_thread=False)
        self._memo.execute("PRAGMA synchronous = OFF")
        self._memo.execute("CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, tokens BLOB)")

    def forward(
        self, input_ids: Tensor, attention_mask: None = None, output_hidden_states: bool = False
    ) -> tuple[Any, ...]:
        rows = [tuple(row[1 : row.index(self._end, 1)]) for row in input_ids.tolist()]
        if output_hidden_states:
            return None, _Layers(self, rows)
        return (self.encode(rows, length=input_ids.shape[1]),)

    def encode(self, rows: Sequence[Ids], skip: int = 0, length: int = PLACES) -> Tensor:
        """[rows, length, WIDTH] for rows of words. The end token's output fills the padding."""
        self.fill(rows, skip)
        places = torch.arange(length)
        found = (self._recall(row, skip) for row in rows)
        tokens = torch.stack([own[places.clamp(max=len(own) - 1)] for own in found])
        return functional.pad(tokens.float(), (0, WIDTH - self._width))

    def fill(self, rows: Iterable[Ids], skip: int = 0) -> None:
        """Encode those that the memo lacks, in batches of about one length."""
        query = "SELECT 1 FROM memo WHERE key = ?"
        new = [r for r in set(rows) if not self._memo.execute(query, [_key(r, skip)]).fetchone()]
        new.sort(key=lambda row: (-len(row), row))
        while new:
            count = _BATCH_TOKENS // (self._spec.length or len(new[0]) + 2)
            batch, new = new[:count], new[count:]
            entries = [
                (_key(row, skip), tokens.half().numpy().tobytes())
                for row, tokens in zip(batch, self._compute(batch, skip), strict=True)
            ]
            with self._memo:
                self._memo.executemany("INSERT OR IGNORE INTO memo VALUES (?, ?)", entries)

    def _recall(self, row: Ids, skip: int) -> Tensor:
        query = "SELECT tokens FROM memo WHERE key = ?"
        (data,) = self._memo.execute(query, [_key(row, skip)]).fetchone()
        return torch.frombuffer(bytearray(data), dtype=torch.float16).view(-1, self._width)

    def _compute(self, rows: Sequence[Ids], skip: int) -> list[Tensor]:
        """Each row's start token, words and end token."""
        if self._spec.causal:
            outputs = self._run([(self._start, *row) for row in rows], skip)
            return [output[: len(row) + 2] for row, output in zip(rows, outputs, strict=True)]
        most = (self._spec.length or PLACES) - 1
        found = []
        for row, output in zip(rows, self._run([row[:most] for row in rows], skip), strict=True):
            # SigLIP sums a prompt up in its last place, as CLIP does in its end token.
            end = output[-1 if self._spec.length else len(row)][None]
            words = output[: min(len(row), most)]
            if len(row) > most:  # The words that it has no room for are read in a second window.
                words = torch.cat(
                    [words, self._run([row[-most:]], skip)[0, :most][most - len(row) :]]
                )
            # These have no start token. CLIP's never changes, so the empty prompt stands in.
            start = self.encode([()], skip)[0, :1, : self._width] if row else end
            found.append(torch.cat([start, words, end]))
        return found

    @torch.no_grad()
    def _run(self, rows: Sequence[Ids], skip: int) -> Tensor:
        """The real encoder, on rows that it gives an end token."""
        length = self._spec.length or max(map(len, rows)) + 1
        ids = torch.tensor([[*row, *[self._end] * (length - len(row))] for row in rows])
        options: dict[str, Any] = {"output_hidden_states": bool(skip)}
        if self._spec.causal:
            options["use_cache"] = False
        elif not self._spec.length:
            ends = torch.tensor([len(row) for row in rows])
            options["attention_mask"] = (torch.arange(length) <= ends[:, None]).long()
        with torch.autocast("cpu", torch.bfloat16, enabled=_has_bf16()):
            output = self.model(input_ids=ids, **options)
        if not skip:
            return output.last_hidden_state.float()
        modules = self.model.named_modules()
        norm = next(m for path, m in modules if path.split(".")[-1] == self._spec.final_norm)
        return norm(output.hidden_states[-1 - skip].float())


@dataclass(frozen=True)
class _Layers:
    """`hidden_states`, counted from the end. Only the layer that is asked for is encoded."""

    encoder: Encoder
    rows: Sequence[Ids]

    def __getitem__(self, index: int) -> Tensor:
        if index >= 0:
            raise IndexError("Count layers from the end.")
        return self.encoder.encode(self.rows, -1 - index)


def pipeline(name: str) -> Any:
    """It has no VAE, so it draws latents. An OSError says that the model cannot be downloaded."""
    tokenizer = Tokenizer(ENCODERS[name])
    with torch.random.fork_rng(devices=[]):
        encoder = Encoder(name, tokenizer)
        torch.manual_seed(0)
        unet = diffusers.UNet2DConditionModel(
            sample_size=SIZE[0] // 8, block_out_channels=(32,), layers_per_block=1,
            down_block_types=("CrossAttnDownBlock2D",), mid_block_type=None,
            up_block_types=("UpBlock2D",), cross_attention_dim=WIDTH, attention_head_dim=2,
            norm_num_groups=8,
        )  # fmt: skip
    scheduler = diffusers.EulerDiscreteScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", steps_offset=1,
        timestep_spacing="trailing",
    )  # fmt: skip
    made = diffusers.StableDiffusionPipeline(
        None, encoder.train(False), tokenizer, unet.train(False), scheduler, None, None,
        requires_safety_checker=False,
    )  # fmt: skip
    made.set_progress_bar_config(disable=True)
    return made


def memoise(pipe: Any, prompts: Iterable[str], clip_skip: int | None = None) -> None:
    """Encode prompts in batches, which is faster than when the pipeline asks for each."""
    rows = (pipe.tokenizer.words(prompt)[: PLACES - 2] for prompt in prompts)
    pipe.text_encoder.fill(rows, clip_skip or 0)


def _load(spec: Spec) -> Any:
    model = getattr(transformers, spec.model).from_pretrained(spec.repository, dtype=torch.float32)
    if _has_bf16():  # Only the products: GPT-2's residual stream is too uneven for bf16.
        for module in model.modules():
            if type(module).__name__ in ("Linear", "Conv1D"):
                module.to(torch.bfloat16)
    return model.requires_grad_(False)


@cache
def _has_bf16() -> bool:
    """Without instructions for it, bf16 is several times slower than fp32."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def _key(row: Ids, skip: int) -> str:
    return f"{skip}:{','.join(map(str, row))}"
