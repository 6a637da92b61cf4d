#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/source.h"
#include "onnx/reader.h"
#include "onnx/storage.h"

namespace headrace::onnx {

/// ONNX's default domain has two spellings. This gives the empty one.
std::string normalized_domain(std::string domain);

/// Reads a model's graph and its subgraphs. What a source cannot hold is noted and left out, so
/// that one error can list all that a model needs.
class GraphReader {
 public:
  GraphReader(Storage& storage, FindInitializer find_initializer)
      : storage_(storage), find_initializer_(std::move(find_initializer)) {}

  GraphSource read_graph(std::string_view bytes, std::size_t depth = 0);
  FunctionSource read_function(std::string_view bytes);

  /// A phrase for each missing feature, with the first place that needs it.
  std::vector<std::string> unsupported() const;

 private:
  struct Uses {
    std::string first_place;
    std::size_t count = 0;
  };

  NodeSource read_node(std::string_view bytes, std::size_t depth);
  void read_attribute(std::string_view bytes, const std::string& name, NodeSource& node,
                      std::size_t depth);
  ValueInfo read_value_info(std::string_view bytes, std::string_view role);

  /// Calls `read`. Its `UnsupportedError` is noted, and its `ModelError` is given the place.
  template <class Read>
  void read_at(std::string_view role, std::string_view name, const Read& read);

  Storage& storage_;
  FindInitializer find_initializer_;
  std::size_t node_count_ = 0;
  std::map<std::string, Uses> unsupported_;
};

}  // namespace headrace::onnx
