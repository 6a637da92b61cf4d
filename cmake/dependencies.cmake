# Each library comes from the system if it is there, and is otherwise fetched at a pinned version.
# The lowest versions are Debian 12's.

include(FetchContent)

# Downloads a tag of a GitHub project, and sets <name>_SOURCE_DIR.
function(headrace_download name repository tag)
  message(STATUS "${name} is not installed: fetching ${repository} ${tag}")

  # With no CMakeLists.txt in SOURCE_SUBDIR, the project is unpacked but not added to the build.
  FetchContent_Declare(${name}
    URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
    DOWNLOAD_EXTRACT_TIMESTAMP OFF
    SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Downloads a project and builds it as a static library, with the options that follow turned off.
function(headrace_build name repository tag)
  headrace_download(${name} ${repository} ${tag})

  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  foreach(option BUILD_SHARED_LIBS BUILD_TESTING ${ARGN})
    set(${option} OFF)
  endforeach()
  add_subdirectory(${${name}_SOURCE_DIR} ${PROJECT_BINARY_DIR}/_deps/${name}-build EXCLUDE_FROM_ALL)
endfunction()

# Defines <name>::headers for a library that has no CMake package and nothing to link.
function(headrace_headers name header repository tag folder)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name})
  set(include_folder ${${name}_INCLUDE_DIR})
  if(NOT include_folder)
    headrace_download(${name} ${repository} ${tag})
    set(include_folder ${${name}_SOURCE_DIR}/${folder})
  endif()

  add_library(${name}::headers INTERFACE IMPORTED)
  target_include_directories(${name}::headers INTERFACE ${include_folder})
endfunction()

find_package(Threads REQUIRED)

find_package(fmt 9 QUIET)
if(NOT fmt_FOUND)
  headrace_build(fmt fmtlib/fmt 9.1.0 FMT_INSTALL)
endif()

find_package(hwy 1.0.3 QUIET)
if(NOT hwy_FOUND)
  headrace_build(hwy google/highway 1.0.7
    HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_INSTALL HWY_ENABLE_TESTS)
  add_library(hwy::hwy ALIAS hwy)
endif()

headrace_headers(kissfft kissfft.hh mborgerding/kissfft 131.1.0 .)
find_package(nlohmann_json 3.11 QUIET)
if(NOT nlohmann_json_FOUND)
  headrace_build(json nlohmann/json v3.11.3)
endif()

headrace_headers(protozero protozero/varint.hpp mapbox/protozero v1.7.1 include)

headrace_headers(xxhash xxhash.h Cyan4973/xxHash v0.8.2 .)
target_compile_definitions(xxhash::headers INTERFACE XXH_INLINE_ALL)

if(HEADRACE_BUILD_CLI)
  find_package(CLI11 2.1 QUIET)
  if(NOT CLI11_FOUND)
    headrace_build(cli11 CLIUtils/CLI11 v2.4.2)
  endif()

  # Debian's CMake package for libzip stops the configuration unless three unrelated programs are
  # installed, so look for the files themselves.
  find_path(libzip_INCLUDE_DIR zip.h)
  find_library(libzip_LIBRARY zip)
  if(libzip_INCLUDE_DIR AND libzip_LIBRARY)
    add_library(libzip::zip INTERFACE IMPORTED)
    target_include_directories(libzip::zip INTERFACE ${libzip_INCLUDE_DIR})
    target_link_libraries(libzip::zip INTERFACE ${libzip_LIBRARY})
  else()
    headrace_build(libzip nih-at/libzip v1.11.3
      BUILD_DOC BUILD_EXAMPLES BUILD_OSSFUZZ BUILD_REGRESS BUILD_TOOLS LIBZIP_DO_INSTALL
      ENABLE_BZIP2 ENABLE_LZMA ENABLE_ZSTD ENABLE_GNUTLS ENABLE_MBEDTLS ENABLE_OPENSSL)
  endif()
endif()

if(HEADRACE_BUILD_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
endif()

if(HEADRACE_BUILD_TESTS)
  find_package(GTest 1.12 CONFIG QUIET)
  if(NOT TARGET GTest::gmock)
    headrace_build(googletest google/googletest v1.14.0 INSTALL_GTEST)
  endif()

  find_package(benchmark 1.7 QUIET)
  if(NOT benchmark_FOUND)
    headrace_build(benchmark google/benchmark v1.8.5
      BENCHMARK_ENABLE_INSTALL BENCHMARK_ENABLE_TESTING BENCHMARK_ENABLE_WERROR)
  endif()
endif()
