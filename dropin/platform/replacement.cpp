#include "platform/replacement.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "headrace/data_type.h"
#include "headrace/error.h"

namespace headrace::ort {

std::filesystem::path library_path() {
  // Any of the engine's own text tells where its library lies.
  Dl_info engine{};
  dladdr(name_of(DataType::float32).data(), &engine);

  std::filesystem::path path = std::filesystem::canonical(engine.dli_fname).parent_path() /
                               "onnxruntime/libonnxruntime.so.1";
  if (!std::filesystem::exists(path)) {
    throw UnsupportedError(
        "this Headrace has no libonnxruntime, since it was built without ONNX Runtime's header");
  }
  return path;
}

// NOLINTBEGIN(concurrency-mt-unsafe): the process has one thread, and is about to be replaced
void run_with_library(const std::vector<std::string>& command,
                      std::map<std::string, std::string> variables) {
  const std::string auditor = library_path().replace_filename("redirect.so");
  if (auditor.contains(':')) {
    throw UnsupportedError(fmt::format("the loader cannot take the path '{}'", auditor));
  }

  const char* others = std::getenv("LD_AUDIT");
  variables["LD_AUDIT"] = others == nullptr ? auditor : fmt::format("{}:{}", auditor, others);
  for (const auto& [name, value] : variables) {
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  }

  std::vector<char*> words(command.size() + 1);
  for (std::size_t index = 0; index < command.size(); ++index) {
    words[index] = const_cast<char*>(command[index].c_str());
  }
  execvp(words.front(), words.data());
  throw InputError(
      fmt::format("cannot run '{}': {}", command.front(), std::generic_category().message(errno)));
}

// NOLINTEND(concurrency-mt-unsafe)

}  // namespace headrace::ort
