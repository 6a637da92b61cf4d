#!/bin/sh
# Unpacks Debian's arm64 builds of the compiled libraries, with their headers, into a folder.
# Installing them would add an architecture to the machine, and could upgrade its C library.
# GCC 16's own libraries are conda-forge's.
set -eu

mkdir -p "$1/lists/partial"
cd "$1"

micromamba create --quiet --yes --override-channels --channel conda-forge --platform linux-aarch64 \
  --prefix "$PWD/gcc" libstdcxx-devel_linux-aarch64=16.2 libgcc-devel_linux-aarch64=16.2

arm_apt() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root \
    -o Dir::State::Lists="$PWD/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD" "$@"
}

# One unreachable source fails the update, though the others may have all that is needed.
arm_apt update || true
arm_apt download libbenchmark-dev libfmt-dev libgmock-dev libgtest-dev libhwy-dev libre2-dev \
  libutf8proc-dev '~n^libbenchmark[0-9] ~V.' '~n^libfmt[0-9] ~V.' '~n^libhwy[0-9] ~V.' \
  '~n^libre2-[0-9] ~V.' '~n^libutf8proc[0-9] ~V.'

for package in *.deb; do
  dpkg-deb --extract "$package" .
done
rm -r lists ./*.deb
