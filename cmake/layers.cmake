# What all of the project's own code is compiled with: its private headers and its warnings.
add_library(headrace_internal INTERFACE)
target_include_directories(headrace_internal INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(headrace_internal INTERFACE fmt::fmt Threads::Threads)

# With contraction left on, the compiler may fuse a multiply and an add in a loop's body and not in
# its tail, and an element's bits would depend on its position.
target_compile_options(headrace_internal INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
  $<$<BOOL:${HEADRACE_WARNINGS_AS_ERRORS}>:-Werror>)

# headrace_layer(<name> SOURCES ... [USES ...]) compiles one folder of src/ into headrace_<name>,
# whose objects become part of the library.
function(headrace_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;USES")
  add_library(headrace_${name} OBJECT ${layer_SOURCES})
  target_link_libraries(headrace_${name} PUBLIC headrace_internal ${layer_USES})
  target_link_libraries(headrace PRIVATE headrace_${name})
endfunction()
