# What ONNX Runtime's options, failures and sessions mean, for every front end that has its API.
# Whoever links this chooses the engine's library.
add_library(headrace_ort STATIC
  ort/config_entries.cpp
  ort/options.cpp
  ort/profiler.cpp
  ort/session.cpp
  ort/status.cpp
  platform/replacement.cpp
)
target_include_directories(headrace_ort PUBLIC .)
target_link_libraries(headrace_ort PUBLIC headrace_options PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

include(${PROJECT_SOURCE_DIR}/cmake/onnxruntime.cmake)
if(NOT TARGET onnxruntime::headers OR NOT TARGET headrace_shared)
  return()
endif()

add_library(headrace_onnxruntime SHARED
  c_api/bindings.cpp
  c_api/calls.cpp
  c_api/containers.cpp
  c_api/environment.cpp
  c_api/memory.cpp
  c_api/metadata.cpp
  c_api/options.cpp
  c_api/sessions.cpp
  c_api/strings.cpp
  c_api/table.cpp
  c_api/tensors.cpp
  c_api/types.cpp
  c_api/workers.cpp
)
target_link_libraries(headrace_onnxruntime PRIVATE headrace_ort headrace_shared onnxruntime::headers)
target_compile_definitions(headrace_onnxruntime PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
headrace_export_only(headrace_onnxruntime ${generated}/onnxruntime.map)

# Its threads and the engine's may outlive the handle of a client that opened it.
target_link_options(headrace_onnxruntime PRIVATE LINKER:-z,nodelete)

# No sanitizer's runtime could be loaded twice, so this has none of the project's options.
add_library(headrace_redirect MODULE platform/redirect.cpp)
target_compile_options(headrace_redirect PRIVATE -fno-exceptions)
target_link_options(headrace_redirect PRIVATE LINKER:--as-needed)
target_link_libraries(headrace_redirect PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(headrace_onnxruntime headrace_redirect)

# In a folder of their own, so that no program gets them unasked.
set_target_properties(headrace_onnxruntime headrace_redirect PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/onnxruntime)
set_target_properties(headrace_onnxruntime PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1)
set_target_properties(headrace_redirect PROPERTIES OUTPUT_NAME redirect PREFIX "")
set_property(TARGET headrace_onnxruntime APPEND PROPERTY INSTALL_RPATH "$ORIGIN/..")

if(SKBUILD)
  install(TARGETS headrace_onnxruntime headrace_redirect
    LIBRARY DESTINATION headrace/lib/onnxruntime NAMELINK_SKIP)
else()
  install(TARGETS headrace_onnxruntime headrace_redirect
    LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/onnxruntime)
endif()
