add_library(stale MODULE stale.cpp)
target_include_directories(stale PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(stale PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
