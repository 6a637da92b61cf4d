# A toolchain file that builds for 64-bit Arm Linux on Debian, and runs the programs under QEMU.
# scripts/unpack_arm_libraries.sh fills the folder `libraries` of the build.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)

# Libraries that are only headers come from the machine itself.
set(CMAKE_PREFIX_PATH ${CMAKE_BINARY_DIR}/libraries/usr)
