#include "onnx/reader.h"

#include <limits>

#include "base/errors.h"
#include "base/memory_budget.h"
#include "base/pages.h"
#include "headrace/error_code.h"
#include "onnx/channel_blocks.h"
#include "onnx/graph_reader.h"
#include "onnx/mistakes.h"
#include "onnx/overrides.h"
#include "onnx/schema.h"
#include "onnx/tensor_reader.h"
#include "onnx/wire.h"

namespace headrace::onnx {
namespace {

/// Writers put fields in order, so a model starts with the key of its IR version.
constexpr char model_first_byte = 0x08;

/// The top level of a `ModelProto`. Bytes that have one are taken to be ONNX.
struct Outline {
  std::int64_t ir_version = 0;
  std::optional<std::string_view> graph;
  std::map<std::string, int> opsets;
  std::map<std::string, std::string> metadata;
  std::vector<std::string_view> functions;
};

int read_opset_version(std::string_view bytes) {
  const std::int64_t version = value_of(bytes, OpsetField::version, &Field::integer);
  if (version < 0 || version > std::numeric_limits<int>::max()) {
    fail<ModelError>("{} is not the version of an operator set", version);
  }
  return static_cast<int>(version);
}

Outline read_outline(std::string_view bytes) {
  Outline outline;

  for (Message message(bytes); const auto field = message.next();) {
    switch (field->number<ModelField>()) {
      case ModelField::ir_version:
        outline.ir_version = field->integer();
        break;
      case ModelField::graph:
        if (outline.graph) {
          fail<ModelError>("it has two graphs");
        }
        outline.graph = field->bytes();
        break;
      case ModelField::opset_import:
        outline.opsets[normalized_domain(find_text(field->bytes(), OpsetField::domain))] =
            read_opset_version(field->bytes());
        break;
      case ModelField::metadata_props:
        outline.metadata[find_text(field->bytes(), EntryField::key)] =
            find_text(field->bytes(), EntryField::value);
        break;
      case ModelField::functions:
        outline.functions.push_back(field->bytes());
        break;
      default:
        break;
    }
  }

  if (outline.ir_version <= 0 || !outline.graph) {
    fail<ModelError>("it has no {}", outline.graph ? "IR version" : "graph");
  }

  // Operator sets came with IR version 3.
  if (outline.opsets.empty() && outline.ir_version < 3) {
    outline.opsets[""] = 1;
  }
  if (outline.opsets.empty()) {
    fail<TruncatedError>("it names no operator set");
  }
  return outline;
}

Outline recognize_model(std::string_view bytes, std::string_view origin) {
  try {
    return read_outline(bytes);
  } catch (const ModelError& error) {
    if (const auto mistake = name_mistake(bytes)) {
      fail<NotOnnx>("{} is not an ONNX model: {}", origin, *mistake);
    }
    if (bytes.front() == model_first_byte &&
        dynamic_cast<const TruncatedError*>(&error) != nullptr) {
      fail<NotOnnx>(
          "{} is not an ONNX model: it starts like one but is truncated, as by a download that "
          "stopped ({})",
          origin, error.what());
    }
    fail<NotOnnx>("{} is not an ONNX model ({})", origin, error.what());
  }
}

void add_function(std::string_view bytes, GraphReader& reader, ModelSource& model) {
  model.functions[{normalized_domain(find_text(bytes, FunctionField::domain)),
                   find_text(bytes, FunctionField::name),
                   find_text(bytes, FunctionField::overload)}] = reader.read_function(bytes);

  // ONNX requires an operator to mean the same in the function's version as in the model's.
  for_each_field(bytes, FunctionField::opset_import, [&](const Field& opset) {
    model.opsets.emplace(normalized_domain(find_text(opset.bytes(), OpsetField::domain)),
                         read_opset_version(opset.bytes()));
  });
}

/// The storage knows its data files only once the model has been read from it.
Provenance read_provenance(Storage& storage, std::string_view graph) {
  const std::string_view model = storage.bytes();
  const auto version = find_field(model, ModelField::model_version);

  return {.producer_name = find_text(model, ModelField::producer_name),
          .domain = find_text(model, ModelField::domain),
          .description = find_text(model, ModelField::doc_string),
          .graph_name = find_text(graph, GraphField::name),
          .graph_description = find_text(graph, GraphField::doc_string),
          .version = version ? std::optional(version->integer()) : std::nullopt,
          .checksum = storage.end_checksum()};
}

template <class OpenStorage>
ModelSource read_model(const OpenStorage& open_storage, std::string_view origin,
                       Provenance* provenance, const ReadOptions& options) {
  const std::shared_ptr<MemoryBudget> budget = MemoryBudget::of(options.memory_limit);
  const MemoryBudget::Scope charging(budget.get());

  Storage storage = open_storage();
  storage.use_external_data(options.external_data, options.external_data_folder);
  Outline outline = recognize_model(storage.bytes(), origin);
  GraphReader reader(storage, options.find_initializer);
  const PageStock stock;

  if (provenance != nullptr && options.checksum) {
    storage.begin_checksum();
  }

  try {
    ModelSource model{.graph = reader.read_graph(*outline.graph),
                      .opsets = std::move(outline.opsets),
                      .metadata = std::move(outline.metadata),
                      .budget = budget};
    for (const std::string_view function : outline.functions) {
      add_function(function, reader, model);
    }

    if (options.override_dimension) {
      override_input_sizes(*outline.graph, options.override_dimension, model.graph);
    }

    // Until then every initializer had to be listed as an input, so that said nothing.
    if (outline.ir_version < 4) {
      model.graph.defaults.clear();
    }

    if (provenance != nullptr) {
      *provenance = read_provenance(storage, *outline.graph);
    }

    storage.close();
    model.unsupported = reader.unsupported();
    resolve_channel_blocks(model);
    return model;
  } catch (ModelError& error) {
    add_context(error, fmt::format("cannot load {}", origin));
    throw;
  }
}

}  // namespace

ModelSource read_model(const std::filesystem::path& path, Provenance* provenance,
                       const ReadOptions& options) {
  return reporting_lack_of_memory([&] {
    const auto open_storage = [&] { return Storage(path, MessageKind::model); };
    return read_model(open_storage, fmt::format("'{}'", path.string()), provenance, options);
  });
}

ModelSource read_model(std::span<const std::byte> bytes, Provenance* provenance,
                       const ReadOptions& options) {
  return reporting_lack_of_memory([&] {
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return read_model([&] { return Storage(text); }, "the buffer", provenance, options);
  });
}

NamedTensor read_tensor(const std::filesystem::path& path) {
  Storage storage(path, MessageKind::tensor);
  try {
    NamedTensor result{.name = find_text(storage.bytes(), TensorField::name),
                       .tensor = read_tensor_message(storage.bytes(), storage)};
    storage.close();
    return result;
  } catch (const ModelError& error) {
    fail<ModelError>("'{}' is not an ONNX tensor: {}", path.string(),
                     name_mistake(storage.bytes()).value_or(error.what()));
  }
}

}  // namespace headrace::onnx
