#pragma once

namespace headrace {

/// Loads Leptonica at the first call. Throws `UnsupportedError` if it or the symbol is missing.
void* find_codec_symbol(const char* name);

/// A function of Leptonica, or of a library that it links to. It becomes a pointer of any type.
struct CodecFunction {
  const char* name;

  template <class Signature>
  operator Signature*() const {  // NOLINT(google-explicit-constructor)
    return reinterpret_cast<Signature*>(find_codec_symbol(name));
  }
};

}  // namespace headrace
