#include "platform/shared_library.h"

#include <dlfcn.h>

namespace headrace {

SharedLibrary::SharedLibrary(const std::filesystem::path& path)
    : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)),
      error_(handle_ == nullptr ? dlerror() : "") {}

void* SharedLibrary::find(const char* name) const {
  return dlsym(handle_, name);
}

}  // namespace headrace
