/* Only Ferry's API: not the standard library's templates that it happens to instantiate. */
{
  global:
    _ZN5ferry*;
    _ZNK5ferry*;
    _ZT[ISV]N5ferry*;
    _ZThn*_N5ferry*;
  local:
    *;
};
