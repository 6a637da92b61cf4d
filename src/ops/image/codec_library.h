#pragma once

namespace headrace {

/// Loads Leptonica at the first call. Throws `UnsupportedError` if it or the symbol is missing.
void* find_codec_symbol(const char* name);

/// A function of Leptonica, or of a library that it links to.
template <class Signature>
Signature* codec_function(const char* name) {
  return reinterpret_cast<Signature*>(find_codec_symbol(name));
}

}  // namespace headrace
