# Each library comes from the system if it is there, and is otherwise fetched at a pinned version.
# The lowest versions are Debian 12's. One message at the end names all that neither way gave.

include(FetchContent)

set(HEADRACE_MIRROR https://github.com CACHE STRING
  "Where missing libraries are downloaded from. If it is empty, none are.")

# Notes a missing package under the program that installs it: apt or pip.
function(headrace_missing installer package)
  set_property(GLOBAL APPEND PROPERTY headrace_missing_${installer} ${package})
endfunction()

# The file is there afterwards only if it is whole.
function(headrace_download_file url path)
  file(DOWNLOAD ${url} ${path}.part TLS_VERIFY ON INACTIVITY_TIMEOUT 30 STATUS status)

  list(POP_FRONT status failure)
  if(failure)
    message(STATUS "The download failed: ${status}")
  else()
    file(RENAME ${path}.part ${path})
  endif()
endfunction()

# Downloads a tag of a GitHub project and sets `source_folder`, or notes its package as missing.
function(headrace_download name package repository tag)
  set(archive ${PROJECT_BINARY_DIR}/_deps/${name}-${tag}.tar.gz)

  # FetchContent could download it too, but would stop at a failure with no word of the package.
  if(HEADRACE_MIRROR AND NOT EXISTS ${archive})
    message(STATUS "${name} is not installed: fetching ${repository} ${tag}")
    headrace_download_file(${HEADRACE_MIRROR}/${repository}/archive/refs/tags/${tag}.tar.gz ${archive})
  endif()

  if(NOT EXISTS ${archive})
    headrace_missing(apt ${package})
    set(source_folder "" PARENT_SCOPE)
    return()
  endif()

  # With no CMakeLists.txt in SOURCE_SUBDIR, the project is unpacked but not added to the build.
  FetchContent_Declare(${name} URL ${archive} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  set(source_folder ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Downloads a project and builds it as a static library, with the options that follow turned off.
function(headrace_build name package repository tag)
  headrace_download(${name} ${package} ${repository} ${tag})
  if(NOT source_folder)
    return()
  endif()

  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  foreach(option BUILD_SHARED_LIBS BUILD_TESTING ${ARGN})
    set(${option} OFF)
  endforeach()
  add_subdirectory(${source_folder} ${PROJECT_BINARY_DIR}/_deps/${name}-build EXCLUDE_FROM_ALL SYSTEM)
endfunction()

# Defines <name>::headers for a library that has no CMake package and nothing to link.
function(headrace_headers name package header repository tag folder)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name})
  set(include_folder ${${name}_INCLUDE_DIR})
  if(NOT include_folder)
    headrace_download(${name} ${package} ${repository} ${tag})
    set(include_folder ${source_folder}/${folder})
  endif()

  add_library(${name}::headers INTERFACE IMPORTED)
  target_include_directories(${name}::headers INTERFACE ${include_folder})
endfunction()

# Defines <name>::library for a compiled library that Debian gives no CMake package. The options that
# follow are turned off if it must be built.
function(headrace_library name package header repository tag)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  add_library(${name}::library INTERFACE IMPORTED)

  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    target_include_directories(${name}::library INTERFACE ${${name}_INCLUDE_DIR})
    target_link_libraries(${name}::library INTERFACE ${${name}_LIBRARY})
  else()
    headrace_build(${name} ${package} ${repository} ${tag} ${ARGN})
    target_link_libraries(${name}::library INTERFACE ${name})
  endif()
endfunction()

function(headrace_report_missing)
  foreach(installer apt pip)
    get_property(packages GLOBAL PROPERTY headrace_missing_${installer})
    if(packages)
      list(REMOVE_DUPLICATES packages)
      list(JOIN packages " " packages)
      string(APPEND commands "\n  ${installer} install ${packages}")
    endif()
  endforeach()

  if(commands)
    message(FATAL_ERROR "The build lacks some packages. On Debian or Ubuntu:${commands}")
  endif()
endfunction()

find_package(Threads REQUIRED)

# std::format would add seconds to each unit that uses it, since all of it is in its header.
find_package(fmt 9 QUIET)
if(NOT fmt_FOUND)
  headrace_build(fmt libfmt-dev fmtlib/fmt 12.2.0 FMT_INSTALL)
endif()

find_package(hwy 1.0.3 QUIET)
if(NOT hwy_FOUND)
  headrace_build(hwy libhwy-dev google/highway 1.4.0
    HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_INSTALL HWY_ENABLE_TESTS)
  if(TARGET hwy)
    add_library(hwy::hwy ALIAS hwy)
  endif()
endif()

find_package(nlohmann_json 3.11 QUIET)
if(NOT nlohmann_json_FOUND)
  headrace_build(json nlohmann-json3-dev nlohmann/json v3.12.0)
endif()

# RE2's later releases need Abseil, and come with a CMake package that says so. Debian 12's has neither.
find_package(re2 CONFIG QUIET)
if(re2_FOUND)
  add_library(re2::library ALIAS re2::re2)
else()
  find_library(re2_LIBRARY re2)
  if(NOT re2_LIBRARY)
    headrace_build(abseil libre2-dev abseil/abseil-cpp 20260817.0 ABSL_ENABLE_INSTALL)
  endif()
  headrace_library(re2 libre2-dev re2/re2.h google/re2 2025-11-05 RE2_INSTALL)
endif()

headrace_library(utf8proc libutf8proc-dev utf8proc.h JuliaStrings/utf8proc v2.11.3 UTF8PROC_INSTALL)

headrace_headers(kissfft libkissfft-dev kissfft.hh mborgerding/kissfft 131.2.0 .)
headrace_headers(protozero libprotozero-dev protozero/varint.hpp mapbox/protozero v1.8.2 include)
headrace_headers(robin_map robin-map-dev tsl/robin_map.h Tessil/robin-map v1.4.1 include)

headrace_headers(xxhash libxxhash-dev xxhash.h Cyan4973/xxHash v0.8.3 .)
target_compile_definitions(xxhash::headers INTERFACE XXH_INLINE_ALL)

if(HEADRACE_BUILD_CLI)
  find_package(CLI11 2.1 QUIET)
  if(NOT CLI11_FOUND)
    headrace_build(cli11 libcli11-dev CLIUtils/CLI11 v2.7.2)
  endif()

  # Debian's CMake package for libzip stops the configuration unless three unrelated programs are
  # installed, so look for the files themselves.
  find_path(libzip_INCLUDE_DIR zip.h)
  find_library(libzip_LIBRARY zip)
  find_package(ZLIB QUIET)
  if(libzip_INCLUDE_DIR AND libzip_LIBRARY)
    add_library(libzip::zip INTERFACE IMPORTED)
    target_include_directories(libzip::zip INTERFACE ${libzip_INCLUDE_DIR})
    target_link_libraries(libzip::zip INTERFACE ${libzip_LIBRARY})
  elseif(ZLIB_FOUND)
    headrace_build(libzip libzip-dev nih-at/libzip v1.12.1
      BUILD_DOC BUILD_EXAMPLES BUILD_OSSFUZZ BUILD_REGRESS BUILD_TOOLS LIBZIP_DO_INSTALL
      ENABLE_BZIP2 ENABLE_LZMA ENABLE_ZSTD ENABLE_GNUTLS ENABLE_MBEDTLS ENABLE_OPENSSL)
  else()
    headrace_missing(apt libzip-dev)
  endif()
endif()

if(HEADRACE_BUILD_PYTHON)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module NumPy)
  if(NOT Python_Development.Module_FOUND)
    headrace_missing(apt python3-dev)
  else()
    execute_process(
      COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
      OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    find_package(nanobind CONFIG QUIET)

    if(NOT nanobind_FOUND)
      headrace_missing(pip nanobind)
    endif()
    if(NOT Python_NumPy_FOUND)
      headrace_missing(pip numpy)
    endif()
  endif()
endif()

if(HEADRACE_BUILD_TESTS)
  find_package(GTest 1.12 CONFIG QUIET)
  if(NOT TARGET GTest::gmock)
    headrace_build(googletest libgmock-dev google/googletest v1.18.0 INSTALL_GTEST)
  endif()

  find_package(benchmark 1.7 QUIET)
  if(NOT benchmark_FOUND)
    headrace_build(benchmark libbenchmark-dev google/benchmark v1.9.5
      BENCHMARK_ENABLE_INSTALL BENCHMARK_ENABLE_TESTING BENCHMARK_ENABLE_WERROR)
  endif()
endif()

headrace_report_missing()
