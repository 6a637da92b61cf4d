// An auditor of the dynamic loader, as rtld-audit(7) describes. The loader shows it each name that
// a program links to or opens, and for ONNX Runtime's it answers with the library beside this one.
//
// A preloaded library would not do: a package that opens its own copy by path, and looks the
// symbols up in that, would never see it.
//
// It is loaded into every process of the program, with libraries of its own. So it needs only C's.

#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

namespace {

std::array<char, PATH_MAX> replacement;

/// Whether the replacement has been loaded. The loader's lock guards it.
bool is_loaded = false;

/// A wheel's tools put a hash in the name of a library that they bundle.
bool is_onnxruntime(const char* path) {
  const char* slash = std::strrchr(path, '/');
  const char* name = slash == nullptr ? path : slash + 1;
  return fnmatch("libonnxruntime?(-+([0-9a-f])).so*(.+([0-9]))", name, FNM_EXTMATCH) == 0;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header's are reserved

extern "C" [[gnu::visibility("default")]] unsigned la_version(unsigned /*version*/) {
  Dl_info self{};
  dladdr(&replacement, &self);
  const auto folder_length = static_cast<int>(std::strrchr(self.dli_fname, '/') - self.dli_fname);
  std::snprintf(replacement.data(), replacement.size(), "%.*s/libonnxruntime.so.1", folder_length,
                self.dli_fname);

  // The first version has all that this needs, and every loader takes it.
  return 1;
}

extern "C" [[gnu::visibility("default")]] char* la_objsearch(const char* name,
                                                             uintptr_t* /*cookie*/, unsigned step) {
  // A library that is loaded already must learn the name that it is now needed by, or the check of
  // its symbols' versions aborts. It does so only if the answer comes later, during the search.
  const bool is_too_early = is_loaded && step == LA_SER_ORIG && std::strchr(name, '/') == nullptr;
  if (is_too_early || !is_onnxruntime(name)) {
    return const_cast<char*>(name);
  }

  is_loaded = true;
  return replacement.data();
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
