#include <fmt/format.h>

#include "commands.h"
#include "headrace/elements.h"
#include "inputs.h"
#include "loading.h"
#include "npz.h"
#include "text/mock_marks.h"

namespace headrace::cli {
namespace {

class Tracer final : public Observer {
  /// One write for each line, so those of several threads do not mix.
  void on_kernel(const KernelEvent& event) override { fmt::print("{}\n", to_string(event)); }
};

/// The arrays in an output. Those of a sequence are named as in "boxes[0]", and those of a map as
/// in "scores.keys".
TensorMap arrays_in(const std::string& name, const Tensor& value) {
  if (value.is_array()) {
    return {{name, value}};
  }
  if (value.is_map()) {
    return {{name + ".keys", value.map_keys()}, {name + ".values", value.map_values()}};
  }

  TensorMap arrays;
  if (value.is_sequence()) {
    for (const Tensor& item : value.items()) {
      arrays.set(fmt::format("{}[{}]", name, arrays.size()), item);
    }
  }
  return arrays;
}

TableRow summary_row(const std::string& name, const Tensor& array) {
  TableRow row = summarize_elements(array);
  row.insert(row.begin(), {name, format_type(array)});
  return row;
}

}  // namespace

void run(const Arguments& arguments) {
  const Model model = load_model(arguments);
  print_warnings(model);
  const TensorMap inputs = gather_inputs(arguments, model);
  print_mock_mark(model.summary());

  const TensorMap outputs =
      model.run(inputs, {.observer = arguments.trace ? std::make_shared<Tracer>() : nullptr});
  if (arguments.trace) {
    fmt::print("\n");
  }

  TensorMap results;
  std::vector<TableRow> rows = {{"output", "type", "min", "mean", "max", "first values"}};

  for (std::size_t index = 0; index < model.outputs().size(); ++index) {
    const std::string& output = model.outputs()[index].name;
    const Tensor& value = outputs.at(output);
    const TensorMap arrays = arrays_in(output, value);
    if (arrays.size() == 0) {
      rows.push_back({output, value.is_none() ? "none" : "an empty sequence"});
    }

    for (const auto& [name, array] : arrays) {
      // A graph may list one output twice, which loses nothing.
      if (!arguments.save_to.empty() && results.contains(name) &&
          model.output_index(output) == index) {
        throw Error(
            fmt::format("two arrays would be saved as '{}'; choose one with --output", name));
      }
      results.set(name, array);
      rows.push_back(summary_row(name, array));
    }
  }

  if (!arguments.save_to.empty()) {
    write_npz(arguments.save_to, results);
  }
  print_table(std::move(rows));
}

}  // namespace headrace::cli
