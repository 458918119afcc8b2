# Builds libferry.so and the Python module for pip, whose users should not need Bazel.
cmake_minimum_required(VERSION 3.26)
project(ferry_python VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}/.." ABSOLUTE)
# What Bazel's --compilation_mode=opt does. A library's own copts come later, and win.
set(CMAKE_CXX_FLAGS_RELEASE
  "-O2 -DNDEBUG -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=1 -fstack-protector -ffunction-sections -fdata-sections")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include("${root}/tools/packaging/libferry.cmake")

file(GLOB bindings CONFIGURE_DEPENDS src/*.cc)
# In a domain of its own, since an extension's translator for ferry::Error would replace the module's.
nanobind_add_module(_ferry STABLE_ABI NOMINSIZE NB_DOMAIN ferry ${bindings})
target_compile_definitions(_ferry PRIVATE FERRY_VERSION="${PROJECT_VERSION}")
# Named through the include path, which unlike its absolute path is the same in every build.
target_precompile_headers(_ferry PRIVATE <ferry/python/src/bindings.h>)
target_link_libraries(_ferry PRIVATE libferry)
# The library keeps pointers to the module's functions for as long as the process lasts.
target_link_options(_ferry PRIVATE -Wl,-z,nodelete)
set_target_properties(_ferry PROPERTIES INSTALL_RPATH "$ORIGIN/lib")

# The signatures name types of the package, so stubgen imports it. It must get the one that is being
# built, and not an older one that is installed.
set(staged "${CMAKE_BINARY_DIR}/staged")
set_target_properties(_ferry PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${staged}/ferry")
file(GLOB modules CONFIGURE_DEPENDS ferry/*.py)
file(COPY ${modules} DESTINATION "${staged}/ferry")
nanobind_add_stub(stub MODULE ferry._ferry OUTPUT draft.pyi PYTHON_PATH "${staged}" DEPENDS _ferry ${modules}
  INCLUDE_PRIVATE)
add_custom_target(finished_stub ALL
  "${CMAKE_COMMAND}" -DFROM=draft.pyi -DTO=_ferry.pyi -P "${root}/tools/packaging/finish_stub.cmake"
  BYPRODUCTS _ferry.pyi)
add_dependencies(finished_stub stub)

install(TARGETS _ferry LIBRARY DESTINATION ferry)
install(FILES "${CMAKE_BINARY_DIR}/_ferry.pyi" DESTINATION ferry)

# The package's folder is also a prefix like that of //tools:install, with include/ and lib/.
install(TARGETS libferry LIBRARY DESTINATION ferry/lib)
foreach(header IN LISTS FERRY_PUBLIC_HEADERS)
  get_filename_component(folder "${header}" DIRECTORY)
  install(FILES "${root}/${header}" DESTINATION "ferry/include/ferry/${folder}")
endforeach()
install(FILES tensor.h DESTINATION ferry/include/ferry/python)
set(VERSION ${PROJECT_VERSION})
set(MAJOR ${PROJECT_VERSION_MAJOR})
foreach(file ferry-config.cmake ferry-config-version.cmake)
  configure_file("${root}/tools/packaging/${file}" ${file} @ONLY)
  install(FILES "${CMAKE_BINARY_DIR}/${file}" DESTINATION ferry/lib/cmake/ferry)
endforeach()
