# cmake -S examples/c -B build && cmake --build build && build/demo
cmake_minimum_required(VERSION 3.18)
project(kern_demo C)

find_program(KERN kern REQUIRED HINTS "${CMAKE_CURRENT_SOURCE_DIR}/../../target" PATH_SUFFIXES release debug)
find_package(Threads REQUIRED)

# Without hashes the symbols keep their names when the kernels change.
set(OUT "${CMAKE_CURRENT_BINARY_DIR}/kernels")
add_custom_command(
  OUTPUT "${OUT}/scale.h" "${OUT}/scale.cu" "${OUT}/scale_cpu.c" "${OUT}/scale_kernels.o"
  COMMAND "${KERN}" build "${CMAKE_CURRENT_SOURCE_DIR}/scale.kern" -o "${OUT}" --strip-hash
  DEPENDS scale.kern
  VERBATIM)

add_executable(demo main.c "${OUT}/scale.h" "${OUT}/scale_cpu.c" "${OUT}/scale_kernels.o")
target_include_directories(demo PRIVATE "${OUT}")
target_link_libraries(demo PRIVATE m Threads::Threads)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  # The driver finishes this PTX for any later GPU.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75)
  endif()
  enable_language(CUDA)
  set_target_properties(demo PROPERTIES CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
  target_sources(demo PRIVATE "${OUT}/scale.cu")
  target_include_directories(demo PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_definitions(demo PRIVATE WITH_CUDA)
endif()
