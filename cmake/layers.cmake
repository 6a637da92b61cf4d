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

if(HEADRACE_SANITIZE_THREADS)
  target_compile_options(headrace_internal INTERFACE
    "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:HEADRACE_LOAD_TIME>>>:-fsanitize=thread;-O1;-g1>")
  target_link_options(headrace_internal INTERFACE -fsanitize=thread)
endif()

# One build serves the tests and the fuzzers. Precompiled headers shorten it.
if(HEADRACE_SANITIZE_MEMORY)
  set(sanitizers -fsanitize=address,undefined)

  target_compile_definitions(headrace_internal INTERFACE
    HEADRACE_ADDRESS_SANITIZER _GLIBCXX_ASSERTIONS)
  target_compile_options(headrace_internal INTERFACE
    ${sanitizers} -fno-sanitize=function,vptr -fno-sanitize-recover=all
    -fsanitize-coverage=inline-8bit-counters,pc-table -O1 -gline-tables-only)
  target_link_options(headrace_internal INTERFACE ${sanitizers})
  target_precompile_headers(headrace_internal INTERFACE
    <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex> <optional> <span> <thread>
    <unordered_map> <variant> <vector> <fmt/format.h>)
endif()

# headrace_layer(<name> [LOAD_TIME] SOURCES ... [USES ...]) compiles one folder of src/ into
# headrace_<name>, whose objects become part of the library. A LOAD_TIME layer runs mostly on the
# one thread that loads a model. ThreadSanitizer leaves it out, so ccache already has its objects.
function(headrace_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "LOAD_TIME" "" "SOURCES;USES")
  add_library(headrace_${name} OBJECT ${layer_SOURCES})
  set_target_properties(headrace_${name} PROPERTIES HEADRACE_LOAD_TIME ${layer_LOAD_TIME})
  target_link_libraries(headrace_${name} PUBLIC headrace_internal ${layer_USES})
  target_link_libraries(headrace PRIVATE headrace_${name})
endfunction()

# Hides all symbols of a shared library or a module but those that the version script names.
function(headrace_export_only target script)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()
