#include "ops/image/codec_library.h"

#include <dlfcn.h>

#include <initializer_list>

#include "base/errors.h"

namespace headrace {
namespace {

void* open_leptonica() {
  for (const char* name : {"libleptonica.so.6", "liblept.so.5"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
      return library;
    }
  }
  fail<UnsupportedError>(
      "decoding images needs the Leptonica library. On Debian or Ubuntu: apt install "
      "libleptonica-dev");
}

}  // namespace

void* find_codec_symbol(const char* name) {
  static void* const library = open_leptonica();

  void* symbol = dlsym(library, name);
  if (symbol == nullptr) {
    fail<UnsupportedError>("the installed Leptonica library lacks {}", name);
  }
  return symbol;
}

}  // namespace headrace
