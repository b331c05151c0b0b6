"""A stand-in for CUDA on a CPU, to catch tensors on the wrong device.

What is put on "cuda" stays in main memory with a tag on its storage, and says that it is on cuda:0.
An operation that mixes such tensors with others fails wherever CUDA's would. Kernels, rounding,
memory and speed are still the CPU's.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda:0")
_PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
# They take tensors of two devices, and give nothing or one of their arguments' views.
_ACROSS = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as"}


class WrongDevice(BaseException):
    """No handler of errors in the code under test can swallow it."""


def is_tagged(tensor):
    return getattr(tensor.untyped_storage(), "on_cuda", False)


def _tag(tensor):
    tensor.untyped_storage().on_cuda = True
    return tensor


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _moved(tensor, *args, **kwargs):
    """`Tensor.to`. Between devices it copies."""
    kwargs.pop("copy", None)
    device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
    if args and isinstance(args[0], Tensor) and is_tagged(args[0]):
        device = CUDA
    wanted = is_tagged(tensor) if device is None else device.type == "cuda"
    layout = layout or torch.preserve_format
    moved = tensor.to(dtype or tensor.dtype, copy=wanted != is_tagged(tensor), memory_format=layout)
    return _tag(moved) if wanted else moved


def _require_one_device(name, args, kwargs):
    tensors = _tensors((args, kwargs))
    if name in ("__getitem__", "__setitem__"):
        indices, values = _tensors(args[1]), _tensors(args[2:])
        # Indices may stay on the CPU, and filling a slice is a copy.
        checked = [index for index in indices if is_tagged(index) and index.ndim]
        is_slice = not any(index.ndim for index in indices) and not isinstance(args[1], list)
        tensors = [args[0], *checked, *([] if is_slice else values)]
    # A single number may come from the CPU, unless the result is written into it.
    written = args[0] if args and name.endswith("_") and not name.endswith("__") else None
    others = [one for one in tensors if not is_tagged(one) and (one.ndim or one is written)]
    if others and any(map(is_tagged, tensors)):
        raise WrongDevice(f"{name} got tensors on cuda:0, and {list(others[0].shape)} on the CPU")


class FakeCuda(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.operations = set()
        """The names of those that ran on the stand-in."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            return self._property(func, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return _moved(args[0], *([name] if name in ("cpu", "cuda") else args[1:]), **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        if kwargs.pop("pin_memory", False):
            self.operations.add("pinned")
        if dtype := kwargs.pop("out_dtype", None):  # Only CUDA has it.
            args = [_moved(one, dtype) for one in args]
        if name in _ACROSS or name in ("_parse_to", "device", "backward"):
            return func(*args, **kwargs)
        inputs = _tensors((args, kwargs))
        on_cuda = any(map(is_tagged, inputs))
        if on_cuda and name in ("numpy", "__array__") and not kwargs.get("force"):
            raise WrongDevice("NumPy got a tensor on cuda:0")
        if (device := kwargs.get("device")) is None:
            _require_one_device(name, args, kwargs)
        elif on_cuda := torch.device(device).type == "cuda":
            kwargs["device"] = "cpu"
        if on_cuda and kwargs.get("generator"):
            raise WrongDevice(f"{name} on cuda:0 got the CPU's generator")
        result = func(*args, **kwargs)
        if device is not None and any(result is one for one in inputs):  # From `as_tensor`.
            return _moved(result, device)
        if on_cuda:
            self.operations.add(name)
            for tensor in _tensors(result):
                _tag(tensor)
        return result

    def _property(self, func, tensor):
        value, name = func(tensor), getattr(func.__self__, "__name__", "")
        if not is_tagged(tensor):
            return value
        # Autograd makes gradients where no mode sees it.
        return _tag(value) if isinstance(value, Tensor) else _PROPERTIES.get(name, value)


class Waits(TorchFunctionMode):
    """Counts the calls for which the host would wait for a GPU."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        waiting = "item tolist nonzero equal cpu numpy __bool__ __int__ __float__ __index__ unique"
        self.count += function.__name__ in waiting.split()
        if function.__name__ == "__getitem__":  # A mask's result has a size that only it knows.
            self.count += any(index.dtype == torch.bool for index in _tensors(args[1]))
        return function(*args, **kwargs or {})
