add_library(onnx_fuzzer_objects OBJECT message_tree.cpp onnx_fuzzer.cpp onnx_mutator.cpp)
target_link_libraries(onnx_fuzzer_objects PUBLIC protozero::headers)

add_library(session_fuzzer_objects OBJECT session_fuzzer.cpp)
set(fuzzers onnx session)

if(HEADRACE_BUILD_CLI)
  add_library(numpy_fuzzer_objects OBJECT numpy_fuzzer.cpp)
  target_link_libraries(numpy_fuzzer_objects PUBLIC headrace_npz)
  list(APPEND fuzzers numpy)
endif()

# Every build knows how to compile the objects, so that clang-tidy sees them.
foreach(name ${fuzzers})
  set_target_properties(${name}_fuzzer_objects PROPERTIES EXCLUDE_FROM_ALL ON)
  target_link_libraries(${name}_fuzzer_objects PUBLIC headrace headrace_internal)

  if(HEADRACE_SANITIZE_MEMORY)
    add_executable(${name}_fuzzer)
    target_link_libraries(${name}_fuzzer PRIVATE ${name}_fuzzer_objects)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
    set_target_properties(${name}_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  endif()
endforeach()

if(HEADRACE_SANITIZE_MEMORY)
  # Paths through the mutator say nothing of the engine.
  target_compile_options(onnx_fuzzer_objects PRIVATE
    -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/uncounted.txt)
  set_target_properties(onnx_fuzzer_objects PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
