# Defines the target `libferry` and the list FERRY_PUBLIC_HEADERS from the BUILD files under `root`.
# write_cmake.py reads those, and writes calls of the functions below.
set(translated "${CMAKE_BINARY_DIR}/translated")
file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/include")
file(CREATE_LINK "${root}" "${CMAKE_BINARY_DIR}/include/ferry" SYMBOLIC)

add_library(ferry_includes INTERFACE)
target_include_directories(ferry_includes INTERFACE "${CMAKE_BINARY_DIR}/include" "${translated}/generated")
add_library(libferry SHARED)
target_link_libraries(libferry PUBLIC ferry_includes)

# Finds a system_library of third_party/deps.bzl. The other arguments are its linkopts.
function(ferry_dependency name header subdirectory package)
  string(REPLACE ":" ";" prefixes "$ENV{FERRY_DEPS_PREFIX}")
  find_path(${name}_include "${header}" HINTS ${prefixes} PATH_SUFFIXES "include/${subdirectory}" "${subdirectory}")
  if(${name}_include)
    target_include_directories(ferry_includes SYSTEM INTERFACE "${${name}_include}")
  else()
    set_property(GLOBAL APPEND_STRING PROPERTY ferry_missing "  ${header}, for ${package}\n")
  endif()
  foreach(option IN LISTS ARGN)
    if(option MATCHES "^-l:?(.+)")
      set(file "${CMAKE_MATCH_1}")
      find_library(${name}_${file} "${file}" HINTS ${prefixes} PATH_SUFFIXES lib)
      if(NOT ${name}_${file})
        set_property(GLOBAL APPEND_STRING PROPERTY ferry_missing "  the library ${option}, for ${package}\n")
      endif()
      set(option "${${name}_${file}}")
    endif()
    target_link_libraries(libferry PRIVATE "${option}")
  endforeach()
endfunction()

# Reports all that is missing at once, so that one round of installing is enough.
function(ferry_require_dependencies)
  get_property(missing GLOBAL PROPERTY ferry_missing)
  if(missing)
    message(FATAL_ERROR "Ferry cannot be built without:\n${missing}"
      "Install those Debian packages or your system's equivalents, or name their prefix in FERRY_DEPS_PREFIX.")
  endif()
endfunction()

# Objects are linked in the order of these calls.
function(ferry_objects name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;OPTIONS")
  add_library(${name} OBJECT ${arg_SOURCES})
  # Warnings are for Ferry's developers, who see them in Bazel's build.
  target_compile_options(${name} PRIVATE ${arg_OPTIONS} -w)
  target_link_libraries(${name} PRIVATE ferry_includes)
  target_sources(libferry PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

# A wheel cannot hold symbolic links, so the one file is named by its soname.
function(ferry_link file)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "OPTIONS;INPUTS")
  set_target_properties(libferry PROPERTIES
    PREFIX "" OUTPUT_NAME "${file}" SUFFIX "" LINKER_LANGUAGE CXX LINK_DEPENDS "${arg_INPUTS}")
  target_link_options(libferry PRIVATE ${arg_OPTIONS} -Wl,--gc-sections -Wl,--no-undefined -Wl,-z,relro,-z,now)
endfunction()

function(ferry_headers)
  set(FERRY_PUBLIC_HEADERS ${ARGN} PARENT_SCOPE)
endfunction()

# A change to one of these files may change the translation.
function(ferry_inputs)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
endfunction()

execute_process(
  COMMAND "${Python_EXECUTABLE}" -B "${CMAKE_CURRENT_LIST_DIR}/write_cmake.py" "${root}" "${translated}"
    --cpu "${CMAKE_SYSTEM_PROCESSOR}"
  COMMAND_ERROR_IS_FATAL ANY)
include("${translated}/targets.cmake")
