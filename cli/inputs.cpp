#include "inputs.h"

#include <fmt/format.h>

#include <filesystem>

#include "headrace/elements.h"
#include "headrace/files.h"
#include "npz.h"
#include "text/text.h"

namespace headrace::cli {
namespace {

namespace fs = std::filesystem;

/// An array that has no name in its file has the empty one.
TensorMap read_arrays(const fs::path& path) {
  try {
    if (path.extension() == ".pb") {
      return {read_onnx_tensor(path)};
    }
    if (path.extension() == ".npy") {
      return {{"", read_npy(path)}};
    }
    if (path.extension() == ".npz") {
      return read_npz(path);
    }
    throw InputError("an input must be a .npy, .npz or ONNX .pb file");
  } catch (const ModelError& error) {
    // The reader's errors name the file already. Here it is an input that is at fault.
    throw InputError(error.what());
  } catch (const Error& error) {
    throw InputError(fmt::format("cannot read '{}': {}", path.string(), error.what()));
  }
}

/// The arrays of one argument, under the names of the inputs that they are for.
TensorMap read_argument(const std::string& argument, const Model& model) {
  const std::size_t equals = argument.find('=');
  std::error_code ignored;

  if (equals != std::string::npos && !fs::exists(argument, ignored)) {
    const TensorMap arrays = read_arrays(argument.substr(equals + 1));
    if (arrays.size() != 1) {
      throw InputError(
          fmt::format("'{}' names one input, but the file has {} arrays", argument, arrays.size()));
    }
    return {{argument.substr(0, equals), arrays.begin()->second}};
  }

  TensorMap arrays = read_arrays(argument);
  if (!arrays.contains("")) {
    return arrays;
  }

  const bool has_one_input = model.inputs().size() == 1;
  const std::string name =
      has_one_input ? model.inputs()[0].name : fs::path(argument).stem().string();
  return {{name, arrays.at("")}};
}

template <class Value>
void set_once(Value& slot, const Value& value, std::string_view name) {
  if (slot) {
    throw InputError(fmt::format("input '{}' is given twice", name));
  }
  slot = value;
}

std::vector<Tensor> read_inputs(const std::vector<std::string>& arguments, const Model& model) {
  std::vector<Tensor> inputs(model.accepted_inputs().size());
  for (const std::string& argument : arguments) {
    for (const auto& [name, tensor] : read_argument(argument, model)) {
      try {
        set_once(inputs[model.input_index(name)], tensor, name);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: {}", argument, error.what()));
      }
    }
  }
  return inputs;
}

/// Leaves out the inputs that are no tensor.
TensorMap by_name(const std::vector<Tensor>& inputs, const Model& model) {
  TensorMap named;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index]) {
      named.set(model.accepted_inputs()[index].name, inputs[index]);
    }
  }
  return named;
}

}  // namespace

std::vector<std::optional<Shape>> parse_shapes(const std::vector<std::string>& arguments,
                                               const Model& model) {
  std::vector<std::optional<Shape>> shapes(model.accepted_inputs().size());
  for (const std::string_view argument : arguments) {
    const std::size_t equals = argument.rfind('=');
    if (equals == std::string_view::npos) {
      throw InputError(
          fmt::format("--shape takes NAME=SIZES, as in x=8,128, but got '{}'", argument));
    }

    const std::string_view name = argument.substr(0, equals);
    set_once(shapes[model.input_index(name)], {parse_shape(argument.substr(equals + 1))}, name);
  }
  return shapes;
}

TensorMap gather_inputs(const Arguments& arguments, const Model& model) {
  std::vector<Tensor> inputs = read_inputs(arguments.inputs, model);
  const std::vector<std::optional<Shape>> shapes = parse_shapes(arguments.shapes, model);

  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const ValueInfo& input = model.accepted_inputs()[index];
    if (inputs[index] && shapes[index]) {
      throw InputError(fmt::format("input '{}' has both a file and a --shape", input.name));
    }
    if (shapes[index]) {
      inputs[index] = sample_tensor(input.dtype, *shapes[index]);
    }
  }
  return by_name(inputs, model);
}

TensorMap make_inputs(const Arguments& arguments, const Model& model) {
  TensorMap inputs = gather_inputs(arguments, model);

  for (const ValueInfo& input : model.inputs()) {
    if (!inputs.contains(input.name)) {
      inputs.set(input.name, sample_tensor(input.dtype, fixed_shape(input)));
    }
  }
  return inputs;
}

Shape fixed_shape(const ValueInfo& input) {
  if (input.is_sequence || input.key_type != DataType::undefined) {
    throw InputError(fmt::format("input '{}' is {}, which the command cannot give", input.name,
                                 format_type(input)));
  }

  const auto is_fixed = [](const Dimension& size) {
    return std::holds_alternative<std::int64_t>(size);
  };
  if (!input.shape || !std::ranges::all_of(*input.shape, is_fixed)) {
    throw InputError(fmt::format("input '{0}' is {1}, so it needs --shape {0}=SIZES", input.name,
                                 format_type(input)));
  }

  Shape shape;
  for (const Dimension& size : *input.shape) {
    shape.push_back(std::get<std::int64_t>(size));
  }
  return shape;
}

}  // namespace headrace::cli
