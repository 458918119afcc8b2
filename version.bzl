"""Ferry's version, for the installed package and for the wheel."""

VERSION = "0.2.0"
