# For the toolchain files of wheels, which run with an older C++ runtime than the compiler's. They set
# `old_runtime` to its shared libraries, and may set `link_flags`.
#
# All that the old libstdc++ has comes from the system's at run time, so a process has one runtime
# for exceptions, types and streams, which plugins and host programs share. Only what is newer is
# left for the static library, and each binary keeps that to itself.

list(JOIN old_runtime " " CMAKE_CXX_STANDARD_LIBRARIES_INIT)

foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,--exclude-libs,libstdc++.a ${link_flags}")
endforeach()
