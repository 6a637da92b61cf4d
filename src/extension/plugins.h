#pragma once

#include <map>
#include <span>

#include "graph/source.h"
#include "graph/versioned_registry.h"
#include "headrace/extension.h"

namespace headrace {

/// What the plugins of one model have added.
class Plugins final : private extension::Registry {
 public:
  /// Throws `InputError` for a library that is no plugin, and `UnsupportedError` for one that was
  /// built for another version.
  explicit Plugins(std::span<const Plugin> plugins);

  /// Null if there is none.
  const extension::Operator* find_operator(const NodeSource& node, int opset) const;

  /// The same for a converter that a node names. It comes as an operator, whose rules are for a
  /// node that has none of its own.
  const extension::Operator* find_converter(std::string_view name) const;

  /// Drops the model's own functions for which there is an operator here, so that their calls stay.
  void override_functions(ModelSource& source) const;

 private:
  void add_operator(extension::Operator definition) override;
  void add_converter(std::string name, extension::Converter converter) override;

  VersionedRegistry<extension::Operator> operators_;
  std::map<std::string, extension::Operator, std::less<>> converters_;
};

}  // namespace headrace
