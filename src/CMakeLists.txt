add_library(headrace STATIC)
add_library(headrace::headrace ALIAS headrace)
target_include_directories(headrace PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(headrace PUBLIC cxx_std_20)

add_subdirectory(platform)
add_subdirectory(base)
add_subdirectory(primitives)
add_subdirectory(runtime)
add_subdirectory(graph)
add_subdirectory(lowering)
add_subdirectory(extension)
add_subdirectory(ops)
add_subdirectory(rewrite)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(onnx)
add_subdirectory(api)
add_subdirectory(tools)

# These layers define what include/headrace declares. The linker can hide a symbol but not bring one
# out, so they leave the choice to cmake/headrace.map. The second flag lets them inline all the same.
foreach(layer headrace_api headrace_base headrace_graph headrace_platform headrace_tools)
  set_target_properties(${layer} PROPERTIES CXX_VISIBILITY_PRESET default)
  target_compile_options(${layer} PRIVATE -fno-semantic-interposition)
endforeach()

# A library that links this one does not pass its symbols on.
target_link_options(headrace INTERFACE LINKER:--exclude-libs,libheadrace.a)
