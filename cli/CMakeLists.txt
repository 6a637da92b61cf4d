# A fuzzer reads these too.
add_library(headrace_numpy_files STATIC numpy/npy.cpp numpy/npz.cpp text/text.cpp)
target_include_directories(headrace_numpy_files PUBLIC .)
target_link_libraries(headrace_numpy_files
  PUBLIC headrace headrace_internal PRIVATE libzip::zip nlohmann_json::nlohmann_json)

add_executable(headrace_command
  bench.cpp
  checking/comparison.cpp
  checking/isolation.cpp
  drawing/graph_painter.cpp
  drawing/painter.cpp
  drawing/picture.cpp
  drawing/program_painter.cpp
  findings_json.cpp
  findings_tables.cpp
  inputs.cpp
  inspect.cpp
  main.cpp
  profile.cpp
  run.cpp
  text/elements.cpp
  text/mock_marks.cpp
  verification.cpp
  verify.cpp
)
target_link_libraries(headrace_command PRIVATE
  headrace_numpy_files CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(headrace_command PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
set_target_properties(headrace_command PROPERTIES
  OUTPUT_NAME headrace
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(SKBUILD)
  install(TARGETS headrace_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS headrace_command)
endif()
