#include "extension/plugins.h"

#include "base/errors.h"
#include "extension/external.h"
#include "platform/shared_library.h"

namespace headrace {
namespace {

using EntryPoint = std::function<void(extension::Registry&)>;

template <class Function>
Function* find_symbol(const SharedLibrary& library, const char* name) {
  return reinterpret_cast<Function*>(library.find(name));
}

EntryPoint open_library(const std::filesystem::path& path) {
  // A bare name would be searched for among the system's libraries.
  const SharedLibrary library(std::filesystem::path(".") / path);
  if (!library.is_loaded()) {
    fail<InputError>("cannot load the plugin '{}': {}", path.string(), library.error());
  }

  auto* version = find_symbol<const char*()>(library, "headrace_plugin_version");
  auto* entry_point = find_symbol<void(extension::Registry&)>(library, "headrace_plugin_register");
  if (version == nullptr || entry_point == nullptr) {
    fail<InputError>("'{}' is a library, but no plugin: it has no HEADRACE_PLUGIN", path.string());
  }

  if (std::string_view(version()) != HEADRACE_PLUGIN_VERSION) {
    fail<UnsupportedError>(
        "the plugin '{}' was built with {}, but this Headrace needs {}; build it again against "
        "this Headrace's headers",
        path.string(), version(), HEADRACE_PLUGIN_VERSION);
  }
  return entry_point;
}

}  // namespace

Plugins::Plugins(std::span<const Plugin> plugins) {
  for (const Plugin& plugin : plugins) {
    const auto* path = std::get_if<std::filesystem::path>(&plugin);
    const EntryPoint entry_point =
        path == nullptr ? std::get<EntryPoint>(plugin) : open_library(*path);

    try {
      call_plugin([&, &registry = static_cast<Registry&>(*this)] { entry_point(registry); });
    } catch (Error& error) {
      add_context(error,
                  path == nullptr ? "a plugin" : fmt::format("the plugin '{}'", path->string()));
      throw;
    }
  }
}

void Plugins::add_operator(extension::Operator definition) {
  if (definition.type.empty()) {
    fail<InputError>("an operator needs a type");
  }

  const std::string domain = definition.domain == "ai.onnx" ? "" : definition.domain;
  operators_.replace(domain, definition.type, definition.first_opset, definition);

  if (definition.converter) {
    converters_[qualified_type({.domain = domain, .type = definition.type})] = definition;
  }
}

void Plugins::add_converter(std::string name, extension::Converter converter) {
  if (!converter) {
    fail<InputError>("the converter '{}' is empty", name);
  }
  converters_[std::move(name)] = {.converter = std::move(converter)};
}

const extension::Operator* Plugins::find_operator(const NodeSource& node, int opset) const {
  return operators_.find(node.domain, node.type, opset);
}

const extension::Operator* Plugins::find_converter(std::string_view name) const {
  const auto found = converters_.find(name);
  return found == converters_.end() ? nullptr : &found->second;
}

void Plugins::override_functions(ModelSource& source) const {
  std::erase_if(source.functions, [&](const auto& function) {
    return operators_.entries().contains({function.first.domain, function.first.type});
  });
}

}  // namespace headrace
