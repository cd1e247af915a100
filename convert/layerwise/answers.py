"""Let the source answer every prompt, all at once and a layer at a time. The keys and values wait on disk."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from vlmconvert.core.flushing import flush_file

from .decoder import Layer, StreamedDecoder
from .passages import Chunk, Chunks
from .spill import Spill

Report = Callable[[int, int], None]
"""Is told how much of how much is done."""


class Answering:
    """Answers are sampled, and not the likeliest, so that they reach more of what the model may say."""

    def __init__(self, decoder: StreamedDecoder, prompts: Chunks, spill: Spill, most_tokens: int) -> None:
        self._decoder = decoder
        self._prompts = prompts
        self._spill = spill
        self._most_tokens = most_tokens
        self._lengths = [length for _, chunk in prompts for length in chunk.lengths]
        self._starts = [0, *itertools.accumulate(length + most_tokens for length in self._lengths)]
        ends = [part.max() for _, chunk in prompts for part in chunk.positions.split(chunk.lengths)]
        self._last_positions = torch.stack(ends)
        self._cache_size = torch.Size((self._starts[-1], 2, decoder.shape.kv_heads, decoder.shape.head_size))

    def _cache(self, index: int) -> Any:
        """A layer's keys and values, with room for each sample's answer after its prompt."""
        size = self._cache_size
        path = self._spill.folder / f"cache-{index}"
        count = size.numel()
        if not path.exists():  # written out, since a mapped file that meets a full disk kills the process
            with path.with_name("partial").open("wb") as file:
                file.writelines(itertools.repeat(bytes(2 * count // size[0]), size[0]))
            path.with_name("partial").replace(path)
        return torch.from_file(str(path), shared=True, size=count, dtype=torch.bfloat16).view(size)

    def _cache_files(self) -> list[Path]:
        return list(self._spill.folder.glob("cache-*"))

    def _save_tokens(self, answers: list[list[int]]) -> None:
        """Keys and values have no checksum, so they reach the disk before the tokens that count on them."""
        for path in self._cache_files():
            flush_file(path)
        self._spill.save("tokens", answers)

    def read_prompts(self, report: Report) -> None:
        if any(path.stat().st_size < 2 * self._cache_size.numel() for path in self._cache_files()):
            self._spill.drop("tokens")
            self._spill.drop("cache-*")
        if self._spill.has("tokens"):
            return
        for index in range(self._decoder.depth):
            report(index, self._decoder.depth)
            self._read_through(self._decoder.layer(index))
        last_rows = []
        for number, chunk in self._prompts:
            last_rows += [part[-1].clone() for part in self._spill.load(f"prompt-stream-{number}").split(chunk.lengths)]
        self._save_tokens([[token] for token in self._sampled(torch.stack(last_rows), 0)])
        self._spill.drop("prompt-stream-*")

    def _read_through(self, layer: Layer) -> None:
        cache = self._cache(layer.index)
        starts = iter(self._starts)
        for number, chunk in self._prompts:

            def attend_and_keep(projected: Any, chunk: Chunk = chunk) -> Any:
                queries, keys, values = layer.heads(projected, chunk.positions)
                for part in torch.stack([keys, values], 1).split(chunk.lengths):
                    cache[next(starts) :][: len(part)] = part
                return layer.attend(queries, keys, values, chunk)

            stream = self._spill.load(f"prompt-stream-{number}") if layer.index else chunk.rows
            stream = layer.mlp(layer.attention(stream, attend_and_keep), layer.gate)
            self._spill.save(f"prompt-stream-{number}", layer.with_features(stream, chunk))

    def write(self, stop_ids: tuple[int, ...], report: Report) -> list[list[int]]:
        answers: list[list[int]] = self._spill.load("tokens")
        for step in range(max(map(len, answers)), self._most_tokens):
            report(step, self._most_tokens)
            going = [number for number, answer in enumerate(answers) if answer[-1] not in stop_ids]
            if not going:
                break
            stream = self._decoder.embed(torch.tensor([answers[number][-1] for number in going]))
            for index in range(self._decoder.depth):
                stream = self._step(self._decoder.layer(index), stream, going, step)
            for number, token in zip(going, self._sampled(stream, step), strict=True):
                answers[number].append(token)
            self._save_tokens(answers)
        self._spill.drop("cache-*")
        return answers

    def _step(self, layer: Layer, stream: Any, going: list[int], step: int) -> Any:
        shape = layer.shape
        cache = self._cache(layer.index)
        window = shape.layers[layer.index].window
        positions = (self._last_positions[going] + step)[:, None].expand(-1, max(shape.position_axes) + 1)

        def attend(projected: Any) -> Any:
            queries, keys, values = layer.heads(projected, positions)
            ends = [self._starts[number] + self._lengths[number] + step for number in going]
            cache[[end - 1 for end in ends]] = torch.stack([keys, values], 1).to(cache)
            mixed = []
            for number, end, query in zip(going, ends, queries.unflatten(1, (1, shape.kv_heads, -1)), strict=True):
                past = cache[max(self._starts[number], end - (window or end)) : end].to(query).permute(1, 2, 0, 3)
                mixed.append(
                    functional.scaled_dot_product_attention(query, past[:1], past[1:], scale=shape.score_scale)
                )
            return torch.cat(mixed).flatten(1)

        return layer.mlp(layer.attention(stream, attend), layer.gate)

    def _sampled(self, stream: Any, step: int) -> list[int]:
        chances = self._decoder.logits(stream).softmax(-1).cpu()
        return list(torch.multinomial(chances, 1, generator=torch.Generator().manual_seed(step))[:, 0].tolist())


def with_answers(decoder: StreamedDecoder, prompts: Iterator[Chunk], answers: list[list[int]]) -> Iterator[Chunk]:
    """Each prompt, followed by its answer but for the last token."""
    for prompt, answer in zip(prompts, answers, strict=True):
        count = len(answer) - 1
        positions = prompt.positions.max() + 1 + torch.arange(count, device=decoder.device)
        yield Chunk(
            rows=torch.cat([prompt.rows, decoder.embed(torch.tensor(answer[:-1], dtype=torch.int64))]),
            positions=torch.cat([prompt.positions, positions[:, None].expand(-1, prompt.positions.shape[1])]),
            is_image=functional.pad(prompt.is_image, (0, count)),
            is_scored=torch.arange(len(prompt.rows) + count, device=decoder.device) >= len(prompt.rows) - 1,
            features=prompt.features,
            lengths=[len(prompt.rows) + count],
        )
