#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "headrace/model.h"

// Looking into a model, even one that does not load. What is found is free to change.

namespace headrace {

struct ModelSource;

namespace tools {
struct Picture;
}

/// A picture of what a load makes of a model. `ModelFile::load` fills it in.
class Drawing {
 public:
  enum class Kind : std::uint8_t {
    /// A box for each node that the rewrites leave.
    graph,

    /// A box for each kernel.
    program,
  };

  explicit Drawing(Kind kind);

  /// In Graphviz's language, with a legend of its colours.
  std::string to_dot(const std::string& title) const;

 private:
  friend class ModelFile;

  Kind kind_;
  std::shared_ptr<const tools::Picture> picture_;
};

/// An ONNX file that has been read, but not yet checked or compiled. Copies share it. It holds the
/// weights as the file has them, so a model that is only to be run is better loaded directly.
class ModelFile {
 public:
  /// Of the options, it takes the memory limit, the checksum, and those that stand in for a part
  /// of the file.
  explicit ModelFile(const std::filesystem::path& path, const LoadOptions& options = {});

  /// These three are as the file declares them.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;

  /// How many nodes need each operator that Headrace and the options' plugins lack.
  Summary::Counts unsupported_operators(const LoadOptions& options = {}) const;

  /// As `Model::load`. If it succeeds, it fills in the drawing.
  Model load(const LoadOptions& options = {}, Drawing* drawing = nullptr) const;

 private:
  Provenance provenance_;
  std::shared_ptr<const ModelSource> source_;
};

}  // namespace headrace
