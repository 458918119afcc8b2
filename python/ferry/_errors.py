"""An exception for each of Ferry's error codes."""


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
