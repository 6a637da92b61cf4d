foreach(plugin stale wrong_neg)
  add_library(${plugin} MODULE ${plugin}.cpp)
  target_include_directories(${plugin} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(${plugin} PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
endforeach()
