nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS src/module.cpp)

# The tests build other modules from these, each with an engine of its own.
add_library(headrace_bindings OBJECT
  src/arrays.cpp
  src/as_strided.cpp
  src/callbacks.cpp
  src/interpreter.cpp
  src/loans.cpp
  src/maps.cpp
  src/observers.cpp
  src/ort_sessions.cpp
  src/plugins.cpp
  src/python_model.cpp
  src/regions.cpp
  src/sessions.cpp
  src/streams.cpp
  src/tensors.cpp
)
target_include_directories(headrace_bindings PUBLIC src)
target_link_libraries(headrace_bindings PUBLIC headrace_ort Python::NumPy nanobind-static)

# A call from Python enters the library some twenty times, and this saves a jump for each.
target_compile_options(headrace_bindings PRIVATE -fno-plt)

target_link_libraries(_core PRIVATE headrace_bindings headrace_shared)
target_compile_definitions(_core PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
headrace_export_only(_core ${CMAKE_CURRENT_SOURCE_DIR}/core.map)

if(SKBUILD)
  set_property(TARGET _core APPEND PROPERTY INSTALL_RPATH "$ORIGIN/lib")
  install(TARGETS _core LIBRARY DESTINATION headrace)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION headrace)
endif()

# Lays the package out around a module in the build folder, so that it imports with no install.
function(headrace_lay_out_package module package_folder)
  set_target_properties(${module} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_folder})

  set(source_folder ${PROJECT_SOURCE_DIR}/python/headrace)
  file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${source_folder}
    ${source_folder}/*.py ${source_folder}/*.pyi ${source_folder}/py.typed)

  foreach(name ${package_files})
    cmake_path(GET name PARENT_PATH folder)
    file(MAKE_DIRECTORY ${package_folder}/${folder})
    file(CREATE_LINK ${source_folder}/${name} ${package_folder}/${name} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package_folder}/include SYMBOLIC)
endfunction()

headrace_lay_out_package(_core ${CMAKE_CURRENT_BINARY_DIR}/headrace)
