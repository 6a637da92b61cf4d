if(NOT HEADRACE_CUDA)
  headrace_layer(cuda SOURCES absent.cpp)
  return()
endif()

headrace_layer(cuda USES cuda::headers SOURCES
  gpu.cpp
  kernels/attention.cpp
  kernels/convolutions.cpp
  kernels/library_convolution.cpp
  kernels/matmul.cpp
  kernels/movement.cpp
  kernels/pointwise.cpp
  kernels/product.cpp
  kernels/registrar.cpp
  kernels/rows.cpp
  status.cpp
  stream.cpp
)
set_target_properties(headrace_cuda PROPERTIES HEADRACE_UNIT_PER_FOLDER ON)

# The tests link the layer above to stand-ins for this and for NVIDIA's libraries.
add_library(headrace_cuda_grid STATIC grid.cu)
target_include_directories(headrace_cuda_grid PRIVATE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(headrace_cuda_grid PUBLIC CUDA::cudart_static CUDA::cublasLt cudnn::cudnn)
target_link_libraries(headrace PRIVATE headrace_cuda_grid)

# This lets a GPU call the standard library's constexpr functions.
target_compile_options(headrace_cuda_grid PRIVATE --expt-relaxed-constexpr
  $<$<BOOL:${HEADRACE_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>)
