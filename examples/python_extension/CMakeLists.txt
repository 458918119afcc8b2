cmake_minimum_required(VERSION 3.26)
project(smoothing CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(ferry 0.1 CONFIG REQUIRED)

# Without NOMINSIZE, nanobind would optimise the kernel's host loops for size.
nanobind_add_module(_smoothing NOMINSIZE smoothing.cc)
target_link_libraries(_smoothing PRIVATE ferry::ferry)

install(TARGETS _smoothing LIBRARY DESTINATION smoothing)
