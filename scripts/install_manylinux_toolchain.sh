#!/bin/sh
# Installs from conda-forge, into the given folder, what cmake/manylinux.cmake builds with.
set -eu

folder=$(realpath --canonicalize-missing "$1")

create() {
  name=$1
  shift
  micromamba create --quiet --yes --override-channels --channel conda-forge \
    --prefix "$folder/$name" "$@"
}

rm -rf "$folder"

# The same version, so the kernels are compiled as they are for the tests and the benchmarks.
create compiler gxx_impl_linux-64=16.2 sysroot_linux-64=2.28

# All that this file adds is the compiler's own folder, to the search path of every binary.
rm "$folder"/compiler/lib/gcc/*/*/specs

# Debian's builds of these need a newer glibc. Later builds of RE2 need a newer libstdc++.
create libraries fmt=9.1.0 re2=2022.06.01 libzip=1.9.2

# The oldest C++ runtime that the wheel meets, which is RHEL 8's.
create baseline libstdcxx-ng=8.5 libgcc-ng=8.5
