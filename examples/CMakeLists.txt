add_executable(languages languages/main.cpp)
target_link_libraries(languages PRIVATE headrace::headrace)
set_target_properties(languages PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# A plugin needs the public headers, and links against nothing.
add_library(mean_pool MODULE mean_pool/plugin.cpp)
target_include_directories(mean_pool PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_options(mean_pool PRIVATE LINKER:--no-undefined)
set_target_properties(mean_pool PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
