from vlmconvert.runtime.encoders.idefics3 import ONE_SIZE, encode

__all__ = ["ONE_SIZE", "encode"]
