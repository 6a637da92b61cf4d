add_executable(languages languages/main.cpp)
target_link_libraries(languages PRIVATE headrace::headrace)
set_target_properties(languages PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
