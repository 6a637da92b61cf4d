# Enables C++, with ccache if it is there. Says what it takes if no compiler will do.

set(advice "Headrace needs GCC 16, or Clang 22 with its libstdc++, or later. Name it in CXX.")

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(any_compiler NAMES c++ g++ clang++ NO_CACHE)
  if(NOT any_compiler)
    message(FATAL_ERROR "There is no C++ compiler. ${advice}")
  endif()
endif()

enable_language(CXX)

set(oldest_GNU 16)
set(oldest_Clang 22)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} is version ${CMAKE_CXX_COMPILER_VERSION}. ${advice}")
endif()

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})

  # With relative paths, copies of the source share objects if each builds in a folder at its top.
  execute_process(COMMAND ${CCACHE_PROGRAM} --get-config base_dir
    OUTPUT_VARIABLE chosen_base OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT chosen_base)
    list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR})
  endif()
endif()
