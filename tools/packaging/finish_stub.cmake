# Copies the stub FROM to TO, and mends what nanobind's stubgen gets wrong.
file(READ "${FROM}" stub)
# Inside a class, the method `numpy` hides the module of that name.
string(REPLACE "numpy.typing." "npt." stub "${stub}")
string(REPLACE "import numpy.typing\n" "import numpy.typing as npt\n" stub "${stub}")
file(WRITE "${TO}" "${stub}\n__version__: str\n")
