# Defines ferry::ferry, wherever this tree is moved to. It also defines ferry::conformance, for
# backends' tests, and ferry::mpi, if the tree has them. The Python package has neither.
if(ferry_FIND_REQUIRED_mpi AND NOT EXISTS "${CMAKE_CURRENT_LIST_DIR}/ferry-mpi.cmake")
  set(ferry_FOUND FALSE)
  set(ferry_NOT_FOUND_MESSAGE "This Ferry was built without MPI: install it again with mpicc on the path.")
  return()
endif()

if(TARGET ferry::ferry)
  return()
endif()

find_path(FERRY_BOOST_INCLUDE_DIR boost/any.hpp)
if(NOT FERRY_BOOST_INCLUDE_DIR)
  set(ferry_FOUND FALSE)
  set(ferry_NOT_FOUND_MESSAGE "Ferry's headers need Boost's: install libboost-dev.")
  return()
endif()

get_filename_component(_ferry_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(ferry::ferry SHARED IMPORTED)
set_target_properties(ferry::ferry PROPERTIES
  IMPORTED_LOCATION "${_ferry_prefix}/lib/libferry.so.@MAJOR@"
  IMPORTED_SONAME "libferry.so.@MAJOR@"
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_ferry_prefix}/include;${FERRY_BOOST_INCLUDE_DIR}")

if(EXISTS "${_ferry_prefix}/lib/libferry-conformance.so.@VERSION@")
  add_library(ferry::conformance SHARED IMPORTED)
  set_target_properties(ferry::conformance PROPERTIES
    IMPORTED_LOCATION "${_ferry_prefix}/lib/libferry-conformance.so.@VERSION@"
    IMPORTED_SONAME "libferry-conformance.so.@MAJOR@"
    INTERFACE_LINK_LIBRARIES ferry::ferry)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/ferry-mpi.cmake" OPTIONAL)

unset(_ferry_prefix)
