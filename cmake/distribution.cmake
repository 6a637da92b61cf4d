# A toolchain file that links for the libstdc++ of this Debian or Ubuntu, whatever the compiler's is.
# A manylinux tag allows no newer one.

execute_process(COMMAND dpkg-query --listfiles libstdc++6
  OUTPUT_VARIABLE files COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "[^\n]*/libstdc\\+\\+\\.so\\.6\\.[0-9]+\\.[0-9]+\n" old_runtime "${files}")
string(STRIP "${old_runtime}" old_runtime)

include(${CMAKE_CURRENT_LIST_DIR}/old_runtime.cmake)
