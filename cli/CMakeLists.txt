# A fuzzer reads these too.
add_library(headrace_numpy_files STATIC npy.cpp npz.cpp text.cpp)
target_include_directories(headrace_numpy_files PUBLIC .)
target_link_libraries(headrace_numpy_files
  PUBLIC headrace headrace_internal PRIVATE libzip::zip nlohmann_json::nlohmann_json)

add_executable(headrace_command
  bench.cpp
  comparison.cpp
  elements.cpp
  findings_json.cpp
  findings_tables.cpp
  graph_painter.cpp
  inputs.cpp
  inspect.cpp
  isolation.cpp
  main.cpp
  mock_marks.cpp
  painter.cpp
  picture.cpp
  profile.cpp
  program_painter.cpp
  run.cpp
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
