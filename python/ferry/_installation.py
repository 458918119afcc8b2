"""Where the package keeps what a C++ extension is built against."""

import os

from . import _ferry

# In an editable install this file stays in the checkout, and the module is with what was built.
_PREFIX = os.path.dirname(os.path.abspath(_ferry.__file__))


def get_include() -> str:
    """The folder to put on the include path for `ferry/ferry.h` and `ferry/python/tensor.h`.

    It neither blocks nor raises.
    """
    return os.path.join(_PREFIX, "include")


def get_cmake_dir() -> str:
    """The folder to give CMake as `ferry_DIR`, for `find_package(ferry)`.

    It neither blocks nor raises.
    """
    return os.path.join(_PREFIX, "lib", "cmake", "ferry")
