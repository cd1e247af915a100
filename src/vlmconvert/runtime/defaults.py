"""What `run` and the printed programs share. The command line reads it at its start, so it imports nothing."""

MAX_NEW_TOKENS = 256
PAGE_TOKENS = 4096
BATCH_SIZE = 8
