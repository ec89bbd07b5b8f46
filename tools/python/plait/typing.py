"""What plait's functions accept, for type annotations."""

from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import (
    Any,
    NamedTuple,
    Protocol,
    SupportsComplex,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
)

from plait._core import Device, Layout, MemoryFormat, ScalarType, Tensor, nn


class SupportsDLPack(Protocol):
    """An array of any library that exports DLPack."""

    def __dlpack__(self) -> object: ...


class ValuesAndIndices(NamedTuple):
    """What sort and topk give."""

    values: Tensor
    indices: Tensor


# Naming the types of PyTorch's and NumPy's objects would make those libraries dependencies.
DTypeLike: TypeAlias = ScalarType | str | Any
DeviceLike: TypeAlias = Device | str | Any
LayoutLike: TypeAlias = Layout | str | Any
MemoryFormatLike: TypeAlias = MemoryFormat | str | Any

DimsLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
ScalarLike: TypeAlias = complex | SupportsIndex | SupportsFloat | SupportsComplex
Values: TypeAlias = ScalarLike | SupportsDLPack | Sequence["Values"]
Operand: TypeAlias = ScalarLike | SupportsDLPack
AxisIndex: TypeAlias = SupportsIndex | slice | EllipsisType | Values | None
Index: TypeAlias = AxisIndex | tuple[AxisIndex, ...]

NamedTensors: TypeAlias = Mapping[str, SupportsDLPack]
NamedText: TypeAlias = Mapping[str, str]
NamedValues: TypeAlias = Mapping[str, object]
NamedWeights: TypeAlias = Mapping[str, SupportsDLPack | nn.Weight]
Saveable: TypeAlias = SupportsDLPack | NamedWeights
