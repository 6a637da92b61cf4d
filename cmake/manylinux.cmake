# A toolchain file that builds, on Debian 12, for glibc 2.28 and the C++ library of GCC 8.
# scripts/install_manylinux_toolchain.sh fills the folder that it names.

cmake_path(SET toolchain NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build-toolchain)

set(CMAKE_CXX_COMPILER ${toolchain}/compiler/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_PREFIX_PATH ${toolchain}/libraries)

# The other libraries are Debian's. Its headers come last, so that glibc's are the compiler's own.
set(CMAKE_CXX_FLAGS_INIT "-idirafter /usr/include")
set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)

set(old_runtime ${toolchain}/baseline/lib/libstdc++.so.6 ${toolchain}/baseline/lib/libgcc_s.so.1)
set(link_flags -pthread)

# Where the linker finds what a library needs in turn. Debian's folder has a glibc too.
foreach(folder
    ${toolchain}/compiler/x86_64-conda-linux-gnu/sysroot/lib64
    ${toolchain}/libraries/lib
    /usr/lib/x86_64-linux-gnu)
  string(APPEND link_flags " -Wl,-rpath-link,${folder}")
endforeach()

include(${CMAKE_CURRENT_LIST_DIR}/old_runtime.cmake)
