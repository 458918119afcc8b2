# Builds the Python module for pip, whose users should not need Bazel.
cmake_minimum_required(VERSION 3.26)
project(ferry_python CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_path(BOOST_HEADERS boost/any.hpp)
find_path(JSON_HEADERS nlohmann/json.hpp)
if(NOT BOOST_HEADERS OR NOT JSON_HEADERS)
  message(FATAL_ERROR "Ferry needs the headers of Boost and nlohmann/json. "
    "On Debian or Ubuntu: apt-get install libboost-dev nlohmann-json3-dev")
endif()

get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}/.." ABSOLUTE)
file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/include")
file(CREATE_LINK "${root}" "${CMAKE_BINARY_DIR}/include/ferry" SYMBOLIC)
file(GLOB_RECURSE sources
  ${root}/framework/*.cc ${root}/backends/*.cc ${root}/tensor/*.cc ${root}/interop/*.cc)
list(FILTER sources EXCLUDE REGEX "(_test|_fuzzer|/npp)\\.cc$")

add_library(core OBJECT ${sources})
target_compile_features(core PUBLIC cxx_std_20)
target_compile_options(core PRIVATE -O2)
target_include_directories(core PUBLIC "${CMAKE_BINARY_DIR}/include" ${BOOST_HEADERS} ${JSON_HEADERS})
set_target_properties(core PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

file(GLOB bindings src/*.cc)
nanobind_add_module(_ferry STABLE_ABI ${bindings})
target_link_libraries(_ferry PRIVATE core ${CMAKE_DL_LIBS})
# Its own copy of Ferry stays apart from any libferry.so in the process.
target_link_options(_ferry PRIVATE -Wl,-Bsymbolic -Wl,-z,nodelete)
nanobind_add_stub(stub MODULE _ferry OUTPUT _ferry.pyi PYTHON_PATH $<TARGET_FILE_DIR:_ferry> DEPENDS _ferry
  INCLUDE_PRIVATE)

install(TARGETS _ferry LIBRARY DESTINATION ferry)
install(FILES "${CMAKE_BINARY_DIR}/_ferry.pyi" DESTINATION ferry)
