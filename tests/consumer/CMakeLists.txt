cmake_minimum_required(VERSION 3.16)
project(consumer CXX)

find_package(ferry 0.1 REQUIRED COMPONENTS mpi)

add_executable(consumer main.cc)
target_link_libraries(consumer PRIVATE ferry::ferry)

add_executable(kernel kernel.cc)
target_link_libraries(kernel PRIVATE ferry::ferry)

add_executable(ranks ranks.cc)
target_link_libraries(ranks PRIVATE ferry::mpi)
