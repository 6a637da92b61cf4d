#include "inputs.h"

#include <filesystem>

#include "api/calls/arguments.h"
#include "base/errors.h"
#include "numpy/npy.h"
#include "numpy/npz.h"
#include "onnx/reader.h"
#include "text/elements.h"
#include "text/text.h"

namespace headrace::cli {
namespace {

namespace fs = std::filesystem;

/// An array that has no name in its file has the empty one.
TensorMap read_arrays(const fs::path& path) {
  try {
    if (path.extension() == ".pb") {
      auto [name, tensor] = onnx::read_tensor(path);
      return {{name, tensor}};
    }
    if (path.extension() == ".npy") {
      return {{"", read_npy(path)}};
    }
    if (path.extension() == ".npz") {
      return read_npz(path);
    }
    fail<InputError>("an input must be a .npy, .npz or ONNX .pb file");
  } catch (const ModelError& error) {
    // The reader's errors name the file already. Here it is an input that is at fault.
    throw InputError(error.what());
  } catch (const Error& error) {
    fail<InputError>("cannot read '{}': {}", path.string(), error.what());
  }
}

/// The arrays of one argument, under the names of the inputs that they are for.
TensorMap read_argument(const std::string& argument, const Engine& engine) {
  const std::size_t equals = argument.find('=');
  std::error_code ignored;

  if (equals != std::string::npos && !fs::exists(argument, ignored)) {
    const TensorMap arrays = read_arrays(argument.substr(equals + 1));
    if (arrays.size() != 1) {
      fail<InputError>("'{}' names one input, but the file has {} arrays", argument, arrays.size());
    }
    return {{argument.substr(0, equals), arrays.begin()->second}};
  }

  TensorMap arrays = read_arrays(argument);
  if (!arrays.contains("")) {
    return arrays;
  }

  const bool has_one_input = engine.inputs().size() == 1;
  const std::string name =
      has_one_input ? engine.inputs()[0].name : fs::path(argument).stem().string();
  return {{name, arrays.at("")}};
}

template <class Value>
void set_once(Value& slot, const Value& value, std::string_view name) {
  if (slot) {
    fail<InputError>("input '{}' is given twice", name);
  }
  slot = value;
}

std::vector<Tensor> read_inputs(const std::vector<std::string>& arguments, const Engine& engine) {
  std::vector<Tensor> inputs(engine.accepted_inputs().size());
  for (const std::string& argument : arguments) {
    for (const auto& [name, tensor] : read_argument(argument, engine)) {
      try {
        set_once(inputs[engine.input_index(name)], tensor, name);
      } catch (InputError& error) {
        add_context(error, argument);
        throw;
      }
    }
  }
  return inputs;
}

}  // namespace

std::vector<std::optional<Shape>> parse_shapes(const std::vector<std::string>& arguments,
                                               const Engine& engine) {
  std::vector<std::optional<Shape>> shapes(engine.accepted_inputs().size());
  for (const std::string_view argument : arguments) {
    const std::size_t equals = argument.rfind('=');
    if (equals == std::string_view::npos) {
      fail<InputError>("--shape takes NAME=SIZES, as in x=8,128, but got '{}'", argument);
    }

    const std::string_view name = argument.substr(0, equals);
    set_once(shapes[engine.input_index(name)], {parse_shape(argument.substr(equals + 1))}, name);
  }
  return shapes;
}

std::vector<Tensor> gather_inputs(const Arguments& arguments, const Engine& engine) {
  std::vector<Tensor> inputs = read_inputs(arguments.inputs, engine);
  const std::vector<std::optional<Shape>> shapes = parse_shapes(arguments.shapes, engine);

  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const ValueInfo& input = engine.accepted_inputs()[index];
    if (inputs[index] && shapes[index]) {
      fail<InputError>("input '{}' has both a file and a --shape", input.name);
    }
    if (shapes[index]) {
      inputs[index] = sample_tensor(input.dtype, *shapes[index]);
    }
  }
  return inputs;
}

std::vector<Tensor> make_inputs(const Arguments& arguments, const Engine& engine) {
  std::vector<Tensor> inputs = gather_inputs(arguments, engine);

  for (std::size_t index = 0; index < engine.inputs().size(); ++index) {
    if (const ValueInfo& input = engine.inputs()[index]; !inputs[index]) {
      inputs[index] = sample_tensor(input.dtype, fixed_shape(input));
    }
  }
  return inputs;
}

Shape fixed_shape(const ValueInfo& input) {
  if (input.is_sequence) {
    fail<InputError>("input '{}' is {}, which the command cannot give", input.name,
                     describe(input));
  }

  const auto is_fixed = [](const Dimension& size) {
    return std::holds_alternative<std::int64_t>(size);
  };
  if (!input.shape || !std::ranges::all_of(*input.shape, is_fixed)) {
    fail<InputError>("input '{0}' is {1}, so it needs --shape {0}=SIZES", input.name,
                     describe(input));
  }

  Shape shape;
  for (const Dimension& size : *input.shape) {
    shape.push_back(std::get<std::int64_t>(size));
  }
  return shape;
}

}  // namespace headrace::cli
