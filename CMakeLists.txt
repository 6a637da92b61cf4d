cmake_minimum_required(VERSION 4.4)
project(headrace VERSION 0.1.0 LANGUAGES NONE)
include(cmake/compiler.cmake)

option(HEADRACE_BUILD_CLI "Build the headrace command" ${PROJECT_IS_TOP_LEVEL})
option(HEADRACE_BUILD_SHARED "Build the shared library, and install its CMake package" ${PROJECT_IS_TOP_LEVEL})
option(HEADRACE_BUILD_PYTHON "Build the Python module" OFF)
option(HEADRACE_BUILD_TESTS "Build the tests, benchmarks and examples" OFF)
option(HEADRACE_CUDA "Build the CUDA device; needs the toolkit and cuDNN" OFF)
option(HEADRACE_UNITY_BUILD "Compile each layer as one unit" ON)
option(HEADRACE_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
option(HEADRACE_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(HEADRACE_SANITIZE_MEMORY "Build with ASan, UBSan and libFuzzer's counters; needs Clang" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# The public headers, and those that nvcc reads, keep to C++20.
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/units.cmake)

if(HEADRACE_CUDA)
  include(cmake/cuda.cmake)
endif()

add_subdirectory(src)

if(HEADRACE_BUILD_SHARED OR HEADRACE_BUILD_CLI OR HEADRACE_BUILD_PYTHON)
  include(cmake/shared_library.cmake)
endif()

if(HEADRACE_BUILD_SHARED AND NOT SKBUILD)
  include(cmake/package.cmake)
endif()

if(TARGET headrace_shared OR HEADRACE_BUILD_TESTS)
  add_subdirectory(dropin)
endif()

if(HEADRACE_BUILD_CLI)
  add_subdirectory(cli)
endif()

if(HEADRACE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(HEADRACE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/fuzz)
  if(TARGET headrace_onnxruntime)
    add_subdirectory(tests/dropin)
  endif()
  add_subdirectory(bench)
  add_subdirectory(examples)
endif()

if(HEADRACE_UNITY_BUILD)
  headrace_compile_as_units(${PROJECT_SOURCE_DIR})
endif()
