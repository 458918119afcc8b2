"""Smooths signals on whichever device they are."""

# First, because it loads the libferry.so that the extension links to.
import ferry  # noqa: F401

from ._smoothing import smooth, smooth_into

__all__ = ["smooth", "smooth_into"]
