#include "base/layout.h"
#include "commands.h"
#include "elements.h"
#include "inputs.h"
#include "npz.h"
#include "onnx/reader.h"

namespace headrace::cli {

void run(const Arguments& arguments) {
  const Engine engine(onnx::read_model(arguments.model), arguments.load);
  std::vector<CallOutput> outputs(engine.outputs().size());
  engine.run(read_inputs(arguments.inputs, engine), outputs);

  TensorMap results;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    results.set(engine.outputs()[index].name, outputs[index].tensor);
  }
  if (!arguments.save_to.empty()) {
    write_npz(arguments.save_to, results);
  }

  std::vector<Row> rows = {{"output", "type", "min", "mean", "max", "first values"}};
  for (const auto& [name, tensor] : results) {
    Row row = summarize(tensor);
    row.insert(row.begin(), {name, to_string(Layout::dense(tensor.dtype(), tensor.shape()))});
    rows.push_back(std::move(row));
  }
  print_table(std::move(rows));
}

}  // namespace headrace::cli
