# Programs that know nothing of Headrace, and are linked against the real library. That is there if
# the header came with it.
find_library(onnxruntime_LIBRARY onnxruntime NO_DEFAULT_PATH
  PATHS ${onnxruntime_INCLUDE_DIR} PATH_SUFFIXES ../lib ../../lib ../../../../lib)
if(NOT onnxruntime_LIBRARY)
  return()
endif()

enable_language(C)
set(CMAKE_C_STANDARD 23)

add_executable(ort_embed_c EXCLUDE_FROM_ALL embed.c)
add_executable(ort_embed_cpp EXCLUDE_FROM_ALL embed.cpp)
add_executable(ort_tour EXCLUDE_FROM_ALL tour.cpp)
add_custom_target(ort_programs)

foreach(program ort_embed_c ort_embed_cpp ort_tour)
  target_link_libraries(${program} PRIVATE ${onnxruntime_LIBRARY} onnxruntime::headers)

  # It may need a newer C++ library than the compiler's, which then lies beside it.
  target_link_options(${program} PRIVATE LINKER:--allow-shlib-undefined)

  # A RUNPATH yields to LD_LIBRARY_PATH. Some linkers write an RPATH unless told, which does not.
  target_link_options(${program} PRIVATE LINKER:--enable-new-dtags)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  add_dependencies(ort_programs ${program} headrace_onnxruntime)
endforeach()

# With the project's sanitizers, it finds the library's leaks.
target_link_libraries(ort_tour PRIVATE headrace_options)
