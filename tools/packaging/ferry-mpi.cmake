# Defines ferry::mpi. MPIs differ in their ABI, so it links the very one that it was built with.
add_library(ferry::mpi SHARED IMPORTED)
set_target_properties(ferry::mpi PROPERTIES
  IMPORTED_LOCATION "${_ferry_prefix}/lib/libferry-mpi.so.@VERSION@"
  IMPORTED_SONAME "libferry-mpi.so.@MAJOR@"
  INTERFACE_COMPILE_DEFINITIONS "MPICH_SKIP_MPICXX;OMPI_SKIP_MPICXX"
  INTERFACE_INCLUDE_DIRECTORIES "@MPI_FOLDERS@"
  INTERFACE_LINK_LIBRARIES "ferry::ferry;@MPI_LINK_LIST@")
