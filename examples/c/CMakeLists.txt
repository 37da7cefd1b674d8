# cmake -S examples/c -B build && cmake --build build && build/demo
cmake_minimum_required(VERSION 3.20)
project(kern_demo C)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  # The driver finishes this PTX for any later GPU.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75)
  endif()
  enable_language(CUDA)
endif()

# In a clone the program may not be installed.
find_program(KERN kern HINTS "${CMAKE_CURRENT_SOURCE_DIR}/../../target" PATH_SUFFIXES release debug)
include(../../cmake/Kern.cmake)

# Without hashes the symbols keep their names when the kernels change.
kern_add_library(scale scale.kern STRIP_HASH)

add_executable(demo main.c)
target_link_libraries(demo PRIVATE scale)
if(CMAKE_CUDA_COMPILER)
  target_include_directories(demo PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_definitions(demo PRIVATE WITH_CUDA)
endif()
