#include "ops/image/codec_library.h"

#include "base/errors.h"
#include "platform/shared_library.h"

namespace headrace {
namespace {

SharedLibrary open_leptonica() {
  for (const char* name : {"libleptonica.so.6", "liblept.so.5"}) {
    if (SharedLibrary library(name); library.is_loaded()) {
      return library;
    }
  }
  fail<UnsupportedError>(
      "decoding images needs the Leptonica library. On Debian or Ubuntu: apt install "
      "libleptonica-dev");
}

}  // namespace

void* find_codec_symbol(const char* name) {
  static const SharedLibrary library = open_leptonica();

  void* symbol = library.find(name);
  if (symbol == nullptr) {
    fail<UnsupportedError>("the installed Leptonica library lacks {}", name);
  }
  return symbol;
}

}  // namespace headrace
