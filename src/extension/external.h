#pragma once

#include <functional>
#include <memory>

#include "graph/import.h"
#include "headrace/extension.h"
#include "lowering/emit/registries.h"

// A node whose rule or converter is not its built-in operator's: a plugin's, or a stand-in.

namespace headrace {

/// Throws `UnsupportedError` for a type that a plugin cannot give. It may read strings, but has no
/// place for the text of new ones.
void require_computable(DataType dtype);

using SharedNode = std::shared_ptr<const extension::Node>;

/// The node as a plugin sees it.
SharedNode describe_node(const ImportedNode& node, const std::vector<Value*>& inputs);

struct ExternalRule {
  /// As `Operation::infer`. It sees the node's inputs, and then `shape_sources`.
  std::function<void(Inference&)> infer;

  /// Further values, of which only the shapes are needed.
  std::vector<Value*> shape_sources{};

  /// The inputs whose elements it reads.
  std::vector<std::size_t> read_inputs{};
};

/// The rule that gives each output the type and the shape of one of `values`.
ExternalRule copied_rule(std::size_t input_count, std::vector<Value*> values);

/// Adds a node that equals no other, and returns its outputs.
std::vector<Value*> add_external_node(Scope& scope, const Origin& origin, std::string_view type,
                                      std::size_t output_count, std::vector<Value*> inputs,
                                      ExternalRule rule, Converter converter, bool has_effect);

/// Calls a plugin's code. Only an `Error` gets the node's name on its way to the caller.
template <class Function>
auto call_plugin(const Function& function) {
  try {
    return function();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& exception) {
    throw Error(exception.what());
  }
}

}  // namespace headrace
