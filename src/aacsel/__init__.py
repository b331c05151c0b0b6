"""Train audio captioning models, score their captions, and choose which to combine."""

import lazy_loader as _lazy_loader

__version__ = "0.2.0"
# __init__.pyi lists the exports. Each is imported on first use, so scoring never pays for torch.
__getattr__, _, _names = _lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("api", "testing")]


def __dir__() -> list[str]:
    return sorted({*_names, *(name for name in globals() if name.startswith("__"))})
