"""Train audio captioning models, score their captions, and choose which to combine."""

__version__ = "0.1.0"
