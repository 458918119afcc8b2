cmake_minimum_required(VERSION 3.16)
project(ferry_file_backend CXX)

find_package(ferry REQUIRED)

add_library(ferry_file MODULE file_backend.cc)
target_link_libraries(ferry_file PRIVATE ferry::ferry)
set_target_properties(ferry_file PROPERTIES CXX_VISIBILITY_PRESET hidden)
