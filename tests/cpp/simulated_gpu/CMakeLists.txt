# The library, the Python package and the command once more, in simulated/. These definitions come
# first when the library is linked, so it takes nothing from grid.cu or from NVIDIA's libraries.
add_library(simulated_gpu OBJECT cublas.cpp cudnn.cpp grid.cpp machine.cpp runtime.cpp)
target_link_libraries(simulated_gpu PUBLIC headrace_internal cuda::headers)
headrace_shared_library(simulated_library ${PROJECT_BINARY_DIR}/simulated/lib simulated_gpu)

nanobind_add_module(simulated_core NOMINSIZE NB_SUPPRESS_WARNINGS $<TARGET_OBJECTS:_core>)
target_link_libraries(simulated_core PRIVATE headrace_bindings simulated_library)
set_target_properties(simulated_core PROPERTIES OUTPUT_NAME _core)
headrace_lay_out_package(simulated_core ${PROJECT_BINARY_DIR}/simulated/python/headrace)

add_executable(simulated_command $<TARGET_OBJECTS:headrace_command>)
target_link_libraries(simulated_command PRIVATE headrace_npz headrace_ort simulated_library)
set_target_properties(simulated_command PROPERTIES
  OUTPUT_NAME headrace
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated/bin)
