"""A small tensor runtime for CPU and CUDA, with PyTorch's tensor model."""

import builtins as _builtins
import copyreg as _copyreg
import typing as _typing

from plait import _core
from plait import typing as typing
from plait._core import *  # noqa: F403

__version__ = _core.version()

# The other dtypes come from the extension, in whose stub this name would hide the built-in.
bool = _core.ScalarType.Bool

if not _typing.TYPE_CHECKING:
    # Functions and methods pickle as Python's own do. Their types belong to this extension alone.
    _copyreg.pickle(type(_core.version), lambda function: function.__qualname__)
    _copyreg.pickle(type(_core.Tensor.dim), lambda method: method.__qualname__)
    _copyreg.pickle(
        type(_core.Generator().manual_seed),
        lambda method: (_builtins.getattr, (method.__self__, method.__name__)),
    )

    # `from plait import *` leaves Python's own sum, abs, max and the like in place.
    _hidden = set(dir(_builtins)) - {"bool"}
    __all__ = [name for name in dir() if not name.startswith("_") and name not in _hidden]
