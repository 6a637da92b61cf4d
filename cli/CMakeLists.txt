# A fuzzer reads these too, so whoever links this chooses the engine's library.
add_library(headrace_npz STATIC npz.cpp)
target_include_directories(headrace_npz PUBLIC .)
target_link_libraries(headrace_npz PUBLIC headrace_options PRIVATE libzip::zip)

add_executable(headrace_command
  bench.cpp
  exec.cpp
  findings_json.cpp
  findings_tables.cpp
  inputs.cpp
  inspect.cpp
  loading.cpp
  main.cpp
  profile.cpp
  run.cpp
  text/mock_marks.cpp
  text/text.cpp
  verify.cpp
)
target_link_libraries(headrace_command PRIVATE
  headrace_npz headrace_ort headrace_shared CLI11::CLI11 nlohmann_json::nlohmann_json)
if(TARGET headrace_onnxruntime)
  add_dependencies(headrace_command headrace_onnxruntime)
endif()
target_compile_definitions(headrace_command PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
set_target_properties(headrace_command PROPERTIES
  OUTPUT_NAME headrace
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(SKBUILD)
  # The way from an environment's scripts to its packages is not known here. So the program lies in
  # the package, near the library, and a script finds it.
  set(way_to_library ../lib)
  install(TARGETS headrace_command RUNTIME DESTINATION headrace/bin)
  install(PROGRAMS ${PROJECT_SOURCE_DIR}/python/launcher.py
    DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME headrace)
else()
  file(RELATIVE_PATH way_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  install(TARGETS headrace_command)
endif()
set_property(TARGET headrace_command APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${way_to_library}")
