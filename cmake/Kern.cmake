# kern_add_library(NAME [STATIC | SHARED] FILE.kern...
#                  [STRIP_HASH] [SYMBOL_PREFIX TEXT] [CPU NAME] [BACKENDS cpu cuda]
#                  [KERNELS EXPR...] [INCLUDE_DIRECTORIES DIR...])
#
# Makes a library of the files' kernels. What links it gets their headers. Kern's docs/c.md explains the options.
include_guard(GLOBAL)
cmake_policy(VERSION 3.20...4.0)

find_program(KERN kern REQUIRED DOC "The Kern compiler")

function(kern_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "STATIC;SHARED;STRIP_HASH" "SYMBOL_PREFIX;CPU"
                        "BACKENDS;KERNELS;INCLUDE_DIRECTORIES")
  if(NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kern_add_library(${name}) needs a .kern file, before any option that takes a list")
  endif()

  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT arg_BACKENDS)
    set(arg_BACKENDS cpu)
    if("CUDA" IN_LIST languages)
      list(APPEND arg_BACKENDS cuda)
    endif()
  endif()
  set(flags "")
  set(endings .h .json)
  foreach(backend IN LISTS arg_BACKENDS)
    list(APPEND flags "--backend=${backend}")
    if(backend STREQUAL "cpu" AND ("C" IN_LIST languages OR "CXX" IN_LIST languages))
      list(APPEND endings _cpu.c _kernels.o)
    elseif(backend STREQUAL "cuda" AND "CUDA" IN_LIST languages)
      list(APPEND endings .cu)
    else()
      message(FATAL_ERROR "kern_add_library(${name}) cannot build for `${backend}`: "
                          "`cpu` needs the language C or CXX enabled, and `cuda` needs CUDA")
    endif()
  endforeach()

  # A cross build's object must be for the target, and not for the machine that runs Kern.
  if(NOT arg_CPU AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(arg_CPU aarch64)
  elseif(NOT arg_CPU AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64)$")
    set(arg_CPU x86-64-v3)
  endif()
  if(arg_CPU)
    list(APPEND flags "--cpu=${arg_CPU}")
  endif()
  if(arg_STRIP_HASH)
    list(APPEND flags --strip-hash)
  endif()
  if(DEFINED arg_SYMBOL_PREFIX)
    list(APPEND flags "--symbol-prefix=${arg_SYMBOL_PREFIX}")
  endif()
  foreach(kernel IN LISTS arg_KERNELS)
    list(APPEND flags "--kernel=${kernel}")
  endforeach()
  foreach(folder IN LISTS arg_INCLUDE_DIRECTORIES)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    list(APPEND flags "--include=${folder}")
  endforeach()

  if(arg_SHARED)
    add_library(${name} SHARED)
  elseif(arg_STATIC)
    add_library(${name} STATIC)
  else()
    add_library(${name})
  endif()

  set(out "${CMAKE_CURRENT_BINARY_DIR}/${name}_kern")
  set(prefixes "")
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM LAST_ONLY stem)
    string(MAKE_C_IDENTIFIER "${stem}" prefix)
    if(prefix IN_LIST prefixes)
      message(FATAL_ERROR "kern_add_library(${name}) has two files that would both make ${prefix}.h")
    endif()
    list(APPEND prefixes "${prefix}")
    list(TRANSFORM endings PREPEND "${out}/${prefix}" OUTPUT_VARIABLE files)
    add_custom_command(
      OUTPUT ${files}
      COMMAND "${KERN}" build "${source}" -o "${out}" --prefix "${prefix}" --depfile "${out}/${prefix}.d" ${flags}
      DEPENDS "${source}" "${KERN}"
      DEPFILE "${out}/${prefix}.d"
      COMMENT "Building Kern module ${stem}"
      VERBATIM)
    target_sources(${name} PRIVATE ${files})
    if(NOT "C" IN_LIST languages)
      set_source_files_properties("${out}/${prefix}_cpu.c" PROPERTIES LANGUAGE CXX)
    endif()
  endforeach()

  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET default
                                           CXX_VISIBILITY_PRESET default CUDA_VISIBILITY_PRESET default)
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${out}>")
  if("cpu" IN_LIST arg_BACKENDS)
    find_package(Threads REQUIRED)
    target_link_libraries(${name} PRIVATE m Threads::Threads)
  endif()
endfunction()
