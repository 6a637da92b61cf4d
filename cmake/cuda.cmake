# Finds the CUDA toolkit and cuDNN, which are too large to fetch.

# Ampere, Ada and Hopper get machine code. For Turing and for later ones, the driver compiles it.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90-real)
endif()

set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

if(NOT DEFINED ENV{CUDACXX})
  find_program(CMAKE_CUDA_COMPILER nvcc
    HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT PATHS /usr/local/cuda PATH_SUFFIXES bin REQUIRED)
endif()

# nvcc refuses GCC 16, so its one file is compiled with the newest older one.
if(NOT DEFINED ENV{CUDAHOSTCXX})
  find_program(CMAKE_CUDA_HOST_COMPILER NAMES g++-15 g++-14 g++-13 g++-12 REQUIRED)
endif()

# In this order, nvcc says where its libraries are.
enable_language(CUDA)
find_package(CUDAToolkit 12.5 REQUIRED)

# The linker must not find the older GCC's libstdc++ first.
list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES INCLUDE REGEX "^${CUDAToolkit_LIBRARY_ROOT}")

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)

find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDNN_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(FATAL_ERROR "HEADRACE_CUDA needs cuDNN 9. Add its folder to CMAKE_PREFIX_PATH.")
endif()

add_library(cudnn::cudnn SHARED IMPORTED)
set_target_properties(cudnn::cudnn PROPERTIES IMPORTED_LOCATION ${CUDNN_LIBRARY})

add_library(cuda::headers INTERFACE IMPORTED)
target_include_directories(cuda::headers INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
