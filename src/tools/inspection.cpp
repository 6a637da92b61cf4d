#include "headrace/inspection.h"

#include "api/engine.h"
#include "tools/drawing/painter.h"
#include "tools/survey.h"

namespace headrace {

Drawing::Drawing(Kind kind) : kind_(kind), picture_(std::make_shared<const tools::Picture>()) {}

std::string Drawing::to_dot(const std::string& title) const {
  tools::Picture picture = *picture_;
  picture.title = title;
  return tools::to_dot(picture);
}

ModelFile::ModelFile(const std::filesystem::path& path, const LoadOptions& options)
    : source_(std::make_shared<const ModelSource>(
          onnx::read_model(path, &provenance_, read_options(options)))) {}

const std::vector<ValueInfo>& ModelFile::inputs() const {
  return source_->graph.inputs;
}

const std::vector<ValueInfo>& ModelFile::outputs() const {
  return source_->graph.outputs;
}

const std::map<std::string, std::string>& ModelFile::metadata() const {
  return source_->metadata;
}

Summary::Counts ModelFile::unsupported_operators(const LoadOptions& options) const {
  return count_unsupported_operators(*source_, options);
}

Model ModelFile::load(const LoadOptions& options, Drawing* drawing) const {
  return reporting_lack_of_memory([&] {
    std::unique_ptr<tools::Painter> painter;
    if (drawing != nullptr) {
      painter = drawing->kind_ == Drawing::Kind::graph ? tools::make_graph_painter()
                                                       : tools::make_program_painter();
    }

    auto engine = std::make_shared<const Engine>(*source_, options, painter.get(), provenance_);
    if (drawing != nullptr) {
      drawing->picture_ = std::make_shared<const tools::Picture>(painter->finish());
    }
    return model_of(std::move(engine));
  });
}

}  // namespace headrace
