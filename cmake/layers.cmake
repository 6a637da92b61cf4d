# What all of the project's own code is compiled with. The front ends see the public headers alone,
# and the library and its tests the private ones too.
add_library(headrace_options INTERFACE)
target_include_directories(headrace_options INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(headrace_options INTERFACE fmt::fmt Threads::Threads)

add_library(headrace_internal INTERFACE)
target_include_directories(headrace_internal INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(headrace_internal INTERFACE headrace_options robin_map::headers)

# With contraction left on, the compiler may fuse a multiply and an add in a loop's body and not in
# its tail, and an element's bits would depend on its position.
target_compile_options(headrace_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
  $<$<BOOL:${HEADRACE_WARNINGS_AS_ERRORS}>:-Werror>)

if(HEADRACE_SANITIZE_THREADS)
  target_compile_options(headrace_options INTERFACE
    "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:HEADRACE_LOAD_TIME>>>:-fsanitize=thread;-O1;-g1>")
  target_link_options(headrace_options INTERFACE -fsanitize=thread)
endif()

# One build serves the tests and the fuzzers. Precompiled headers shorten it.
if(HEADRACE_SANITIZE_MEMORY)
  set(sanitizers -fsanitize=address,undefined)

  target_compile_definitions(headrace_options INTERFACE
    HEADRACE_ADDRESS_SANITIZER _GLIBCXX_ASSERTIONS)
  target_compile_options(headrace_options INTERFACE
    ${sanitizers} -fno-sanitize=function,vptr -fno-sanitize-recover=all
    -fsanitize-coverage=inline-8bit-counters,pc-table -O1 -gline-tables-only)
  target_link_options(headrace_options INTERFACE ${sanitizers})

  # The checks make huge functions. The back end of -O0 takes over a third off their compile time.
  target_compile_options(headrace_options INTERFACE
    "SHELL:-mllvm -fast-isel" "SHELL:-mllvm -optimize-regalloc=false")
  target_precompile_headers(headrace_options INTERFACE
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

# Links the layers into <folder>/libheadrace.so. What follows the folder is linked before them.
function(headrace_shared_library name folder)
  add_library(${name} SHARED)
  get_target_property(layers headrace LINK_LIBRARIES)
  target_link_libraries(${name} PRIVATE ${ARGN} ${layers})
  target_compile_features(${name} INTERFACE cxx_std_20)

  # Its calls of its own public functions are then direct. The sanitizers' runtime is the program's.
  target_link_options(${name} PRIVATE LINKER:-Bsymbolic-functions)
  if(NOT HEADRACE_SANITIZE_MEMORY AND NOT HEADRACE_SANITIZE_THREADS)
    target_link_options(${name} PRIVATE LINKER:--no-undefined)
  endif()

  # Releases promise source compatibility only, so each minor version has a name of its own.
  set_target_properties(${name} PROPERTIES
    OUTPUT_NAME headrace
    LIBRARY_OUTPUT_DIRECTORY ${folder}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()

# Hides all symbols of a shared library or a module but those that the version script names.
function(headrace_export_only target script)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()
