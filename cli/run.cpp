#include <fmt/format.h>

#include "base/errors.h"
#include "base/layout.h"
#include "commands.h"
#include "inputs.h"
#include "numpy/npz.h"
#include "text/elements.h"
#include "text/mock_marks.h"

namespace headrace::cli {
namespace {

class Tracer final : public Observer {
  /// One write for each line, so those of several threads do not mix.
  void on_kernel(const KernelEvent& event) override { fmt::print("{}\n", to_string(event)); }
};

/// The arrays in an output. Those of a sequence are named as in "boxes[0]".
TensorMap arrays_in(const std::string& name, const Tensor& value) {
  if (value.is_array()) {
    return {{name, value}};
  }

  TensorMap arrays;
  if (value.is_sequence()) {
    for (const Tensor& item : value.items()) {
      arrays.set(fmt::format("{}[{}]", name, arrays.size()), item);
    }
  }
  return arrays;
}

Row summary_row(const std::string& name, const Tensor& array) {
  Row row = summarize(array);
  row.insert(row.begin(), {name, to_string(Layout::dense(array.dtype(), array.shape()))});
  return row;
}

}  // namespace

void run(const Arguments& arguments) {
  const Engine engine(read_model(arguments), arguments.load);
  print_warnings(engine);
  const std::vector<Tensor> inputs = gather_inputs(arguments, engine);
  print_mock_mark(engine.summary());

  Tracer tracer;
  std::vector<CallOutput> outputs(engine.outputs().size());
  engine.run(inputs, outputs, {.observer = arguments.trace ? &tracer : nullptr});
  if (arguments.trace) {
    fmt::print("\n");
  }

  TensorMap results;
  std::vector<Row> rows = {{"output", "type", "min", "mean", "max", "first values"}};

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const std::string& output = engine.outputs()[index].name;
    const Tensor& value = outputs[index].tensor;
    const TensorMap arrays = arrays_in(output, value);
    if (arrays.size() == 0) {
      rows.push_back({output, value.is_none() ? "none" : "an empty sequence"});
    }

    for (const auto& [name, array] : arrays) {
      // A graph may list one output twice, which loses nothing.
      if (!arguments.save_to.empty() && results.contains(name) &&
          engine.output_index(output) == index) {
        fail<Error>("two arrays would be saved as '{}'; choose one with --output", name);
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
