#include "ort/status.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "headrace/error_code.h"

namespace headrace::ort {
namespace {

/// Each of ONNX Runtime's kernels chooses its own code, and most choose `fail`. These were seen to
/// choose `invalid_argument`, as tests/python/redirect/test_failures.py checks.
constexpr auto blaming_the_argument = std::to_array<std::string_view>(
    {"BatchNormalization", "Einsum", "Expand", "GRU", "Gather", "GatherND", "Gemm",
     "InstanceNormalization", "LSTM", "LayerNormalization", "Range", "ScatterElements", "ScatterND",
     "SequenceAt", "Slice", "Tile"});

/// The domains, but for the default one, in which ONNX Runtime has operators of its own.
constexpr auto its_own_domains =
    std::to_array<std::string_view>({"ai.onnx.ml.", "ai.onnx.preview.", "com.microsoft."});

/// ONNX Runtime lacks such an operator too, until a library registers it.
bool is_custom(std::string_view name) {
  const auto is_in = [&](std::string_view domain) { return name.starts_with(domain); };
  return name.contains('.') && std::ranges::none_of(its_own_domains, is_in);
}

StatusCode status_of_refusal(const std::exception& error) {
  const auto* missing = dynamic_cast<const MissingOperators*>(&error);
  const auto is_of_custom = [](const auto& count) { return is_custom(count.first); };

  return missing != nullptr && std::ranges::any_of(missing->counts(), is_of_custom)
             ? StatusCode::fail
             : StatusCode::not_implemented;
}

StatusCode status_of_input_error(const std::exception& error) {
  const auto* failure = dynamic_cast<const NodeFailure*>(&error);
  return failure == nullptr || std::ranges::contains(blaming_the_argument, failure->operator_type())
             ? StatusCode::invalid_argument
             : StatusCode::fail;
}

}  // namespace

StatusCode status_of(const std::exception& error) {
  if (const auto* status = dynamic_cast<const StatusError*>(&error)) {
    return status->code();
  }

  switch (code_of(error)) {
    case ErrorCode::no_such_file:
      return StatusCode::no_such_file;
    case ErrorCode::not_onnx:
      return StatusCode::invalid_protobuf;
    case ErrorCode::model_error:
      return dynamic_cast<const InvalidNode*>(&error) != nullptr ? StatusCode::invalid_graph
                                                                 : StatusCode::fail;
    case ErrorCode::unsupported:
      return status_of_refusal(error);
    case ErrorCode::input_error:
      return status_of_input_error(error);
    default:
      return StatusCode::fail;
  }
}

}  // namespace headrace::ort
