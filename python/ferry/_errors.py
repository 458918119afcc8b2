"""An exception for each of Ferry's error codes."""

import os


class Error(RuntimeError):
    """The base of them all."""


class NoDeviceError(Error):
    """No such device, or its driver is missing."""


class OutOfMemoryError(Error, MemoryError):
    """A device cannot hold what was asked of it."""


class UninitializedError(Error):
    """A read of bytes that nobody wrote."""


class InvalidShapeError(Error, ValueError):
    """Bad extents, slice or reshape."""


class InvalidArgumentError(Error, ValueError):
    """Any other misuse."""


class AccessConflictError(Error):
    """The request could only wait for ever."""


class NoMemorySyncRouteError(Error):
    """No backend can copy between the two devices."""


class UnsupportedError(Error, BufferError):
    """The ability is lacking. DLPack asks for a BufferError."""


class CompileError(Error):
    """A kernel did not compile; the message has the log."""


class DeviceError(Error):
    """A driver call or enqueued work failed."""


class IoError(Error, OSError):
    """A file could not be read or written."""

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
