"""The types of elements."""

import builtins
import sys


class DType(str):
    """The type of a tensor's elements: a string such as `"float32"` that also equals NumPy's type.

    Get one from `Tensor.dtype`, or use a constant: `ferry.bool`, `int8` to `int64`, `uint8` to
    `uint64`, `float16`, `bfloat16`, `float32` or `float64`. Its attribute `itemsize` is the size of
    an element in bytes. Nothing here blocks.
    """

    itemsize: int

    def __new__(cls, name: str, itemsize: int) -> "DType":
        self = super().__new__(cls, name)
        self.itemsize = itemsize
        return self

    @property
    def name(self) -> str:
        """The type's name as a plain string."""
        return str(self)

    def __eq__(self, other: object) -> builtins.bool:
        # Whoever has one of NumPy's types has imported NumPy.
        numpy = sys.modules.get("numpy")
        if numpy and isinstance(other, (type, numpy.dtype)):
            return str(self) == str(numpy.dtype(other).name)
        return str(self) == other if isinstance(other, str) else NotImplemented

    def __ne__(self, other: object) -> builtins.bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


bool = DType("bool", 1)
int8 = DType("int8", 1)
int16 = DType("int16", 2)
int32 = DType("int32", 4)
int64 = DType("int64", 8)
uint8 = DType("uint8", 1)
uint16 = DType("uint16", 2)
uint32 = DType("uint32", 4)
uint64 = DType("uint64", 8)
float16 = DType("float16", 2)
bfloat16 = DType("bfloat16", 2)
float32 = DType("float32", 4)
float64 = DType("float64", 8)
