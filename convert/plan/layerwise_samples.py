"""How layerwise rounding spends its samples."""

LAYERWISE_SAMPLES = 96
ANSWER_TOKENS = 128
LONG_ANSWER_TOKENS = 384
"""For prompts of twice that, since a page's tables and later paragraphs lie beyond the first tokens."""
HELD_OUT_EVERY = 8
CHUNK_TOKENS = 1024


def is_held_out(number: int, count: int) -> bool:
    return count > 1 and (number + 1) % min(count, HELD_OUT_EVERY) == 0
