# A toolchain file that builds for 64-bit Arm Linux on Debian, and runs the programs under QEMU.
# scripts/unpack_arm_libraries.sh fills the folder `libraries` of the build.

cmake_path(SET libraries NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build-arm/libraries)
set(glibc /usr/aarch64-linux-gnu)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)

# Neither Debian nor conda-forge has a cross compiler of GCC 16, so Clang takes its libraries.
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
file(GLOB gcc ${libraries}/gcc/lib/gcc/*/*)

foreach(language C CXX)
  set(CMAKE_${language}_COMPILER_TARGET aarch64-linux-gnu)
  set(CMAKE_${language}_FLAGS_INIT "--gcc-install-dir=${gcc} -idirafter ${glibc}/include")
endforeach()

set(CMAKE_EXE_LINKER_FLAGS_INIT "-B${glibc}/lib -L${glibc}/lib -Wl,-rpath,${gcc}")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${glibc})

# Libraries that are only headers come from the machine itself.
set(CMAKE_PREFIX_PATH ${libraries}/usr)
