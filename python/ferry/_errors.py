"""An exception for each of Ferry's error codes."""

import os


class Error(RuntimeError):
    """The base of Ferry's exceptions. There is a subclass for each of C++'s error codes."""


class NoDeviceError(Error):
    """There is no such device, or its driver is missing."""


class OutOfMemoryError(Error, MemoryError):
    """A device cannot hold what was asked of it."""


class UninitializedError(Error):
    """Elements were read that nobody has written."""


class InvalidShapeError(Error, ValueError):
    """A shape, an axis or a slice does not suit the tensor or the operation."""


class InvalidArgumentError(Error, ValueError):
    """An argument is wrong in a way that no other exception describes."""


class AccessConflictError(Error):
    """A request conflicts with an open access, and waiting for that access could never end."""


class NoMemorySyncRouteError(Error):
    """No backend can copy between the two devices."""


class UnsupportedError(Error, BufferError):
    """The device or the data does not support this. It is a `BufferError` too, as DLPack asks."""


class CompileError(Error):
    """A kernel did not compile. The message has the compiler's log."""


class DeviceError(Error):
    """A driver call or enqueued work failed."""


class IoError(Error, OSError):
    """A file could not be read or written.

    Where the system gave the reason, it has an `errno` and a `filename`, and is also the
    `FileNotFoundError`, `PermissionError`, `IsADirectoryError` or `NotADirectoryError` that
    Python's `open` would raise.
    """

    # With a filename, OSError would put a text of its own in place of the message.
    __str__ = BaseException.__str__


class _FileNotFoundError(IoError, FileNotFoundError):
    """There is no such file or folder."""


class _PermissionError(IoError, PermissionError):
    """The file may not be read or written."""


class _IsADirectoryError(IoError, IsADirectoryError):
    """A folder stands where a file should."""


class _NotADirectoryError(IoError, NotADirectoryError):
    """A file stands where a folder should."""


def file_error(message: str, number: int, path: bytes) -> IoError:
    """An IoError that is also what Python's own `open` would raise for this errno."""
    builtin = type(OSError(number, ""))
    kind = next((own for own in IoError.__subclasses__() if builtin in own.__bases__), IoError)
    error = kind(message)
    error.errno, error.filename = number, os.fsdecode(path)
    return error
