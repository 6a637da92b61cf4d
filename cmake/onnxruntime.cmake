# Finds or fetches ONNX Runtime's C header, and writes what the drop-in library takes from it. Without
# the header, `onnxruntime::headers` is not defined, and the rest of Headrace is built.

# The tests need the real library of the same release, built for the CPU.
set(onnxruntime_release 1.24.2)
set(onnxruntime_folder ${PROJECT_BINARY_DIR}/_deps/onnxruntime-${onnxruntime_release})
set(onnxruntime_headers include/onnxruntime/core/session)

# conda-forge's package also has the C++ headers and the real library, which the tests compare with.
function(headrace_fetch_onnxruntime)
  message(STATUS "ONNX Runtime's header is not installed: fetching ${onnxruntime_release}")
  find_program(MICROMAMBA_PROGRAM micromamba)

  if(MICROMAMBA_PROGRAM)
    execute_process(OUTPUT_QUIET COMMAND ${MICROMAMBA_PROGRAM} create --yes --quiet
      --prefix ${onnxruntime_folder} --channel conda-forge
      "onnxruntime-cpp=${onnxruntime_release}=*cpu")
    return()
  endif()

  # The second includes the first, so it is only there if both are.
  foreach(name onnxruntime_ep_c_api.h onnxruntime_c_api.h)
    set(path ${onnxruntime_headers}/${name})
    headrace_download_file(${HEADRACE_MIRROR}/microsoft/onnxruntime/raw/v${onnxruntime_release}/${path}
      ${onnxruntime_folder}/${path})
    if(NOT EXISTS ${onnxruntime_folder}/${path})
      return()
    endif()
  endforeach()
endfunction()

macro(headrace_find_onnxruntime)
  find_path(onnxruntime_INCLUDE_DIR onnxruntime_c_api.h
    PATHS ${onnxruntime_folder}/include PATH_SUFFIXES onnxruntime onnxruntime/core/session)
endmacro()

headrace_find_onnxruntime()
if(NOT onnxruntime_INCLUDE_DIR AND HEADRACE_MIRROR)
  headrace_fetch_onnxruntime()
  headrace_find_onnxruntime()
endif()

set(api_version 0)
if(onnxruntime_INCLUDE_DIR)
  file(READ ${onnxruntime_INCLUDE_DIR}/onnxruntime_c_api.h header)
  string(REGEX MATCH "#define ORT_API_VERSION ([0-9]+)" line "${header}")
  set(api_version ${CMAKE_MATCH_1})
endif()

if(api_version LESS 24)
  message(WARNING "libonnxruntime is left out. To build it, set onnxruntime_INCLUDE_DIR to the "
    "folder of onnxruntime_c_api.h, from ONNX Runtime 1.24 or later.")
  return()
endif()

# The names of the table's slots, which the header declares in four ways.
string(REGEX MATCH "\nstruct OrtApi {.*" table "${header}")
string(FIND "${table}" "\n};" end)
string(SUBSTRING "${table}" 0 ${end} table)
string(REGEX REPLACE "\n *(/?[*]|//)[^\n]*" "" table "${table}")
string(REGEX REPLACE "ORT_CLASS_RELEASE[(]" "@Release" table "${table}")
string(REGEX REPLACE "(ORT_API2_STATUS[(]|ORT_API_T[(][^,]+,|[(]ORT_API_CALL[*]) *" "@" table "${table}")
string(REGEX MATCHALL "@[A-Za-z0-9_]+" slots "${table}")

list(LENGTH slots slot_count)
list(TRANSFORM slots REPLACE "@(.+)" "HEADRACE_SLOT(\\1)\n")
list(JOIN slots "" slots)

# Each release of ONNX Runtime gives its symbols a version of its own. None has had ten patches.
set(newest 1.${api_version}.0)
foreach(minor RANGE ${api_version})
  foreach(patch RANGE 9)
    set(version VERS_1.${minor}.${patch})
    set(at @)
    if(version STREQUAL VERS_${newest})
      set(at @@)
    endif()

    string(APPEND script "${version} { global: Ort*; };\n")
    string(APPEND aliases
      "asm(\".symver headrace_get_api_base, OrtGetApiBase${at}${version}\");\n"
      "asm(\".symver headrace_append_cpu_provider, "
      "OrtSessionOptionsAppendExecutionProvider_CPU${at}${version}\");\n")
  endforeach()
endforeach()
string(REGEX REPLACE "};\n$" "local: *; };\n" script "${script}")

set(generated ${PROJECT_BINARY_DIR}/dropin/generated)
file(GENERATE OUTPUT ${generated}/slot_names.inc CONTENT "${slots}")
file(GENERATE OUTPUT ${generated}/symbol_versions.inc CONTENT "${aliases}")
file(GENERATE OUTPUT ${generated}/onnxruntime.map CONTENT "${script}")

add_library(onnxruntime::headers INTERFACE IMPORTED GLOBAL)
target_include_directories(onnxruntime::headers INTERFACE ${onnxruntime_INCLUDE_DIR} ${generated})
target_compile_definitions(onnxruntime::headers INTERFACE
  HEADRACE_ORT_RELEASE="${newest}" HEADRACE_SLOT_COUNT=${slot_count})
