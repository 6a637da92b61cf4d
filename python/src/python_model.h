#pragma once

#include <optional>
#include <vector>

#include "headrace/bound_call.h"
#include "interpreter.h"

namespace headrace::python {

/// `headrace.Model`: a `Model` that takes and gives Python objects by name.
class PythonModel {
 public:
  explicit PythonModel(Model model);

  const Model& model() const { return model_; }

  nb::list inputs() const;
  nb::list outputs() const;
  nb::dict metadata() const;
  nb::list warnings() const;
  nb::object session();

  nb::dict run(nb::handle inputs, nb::handle outputs, nb::handle out, nb::handle session,
               std::optional<double> timeout, nb::handle observer) const;

  using Run = void (BoundCall::*)(const RunOptions&);

  /// The same for a caller in C++, which has the options as they are.
  nb::dict run_with(Run method, nb::handle inputs, nb::handle outputs, nb::handle out,
                    const RunOptions& options) const;

  nb::list run_many(nb::handle inputs, nb::handle outputs, nb::handle sessions,
                    std::optional<double> timeout) const;
  nb::object submit(nb::handle inputs, nb::handle outputs, nb::handle out, nb::handle session,
                    std::optional<double> timeout, const Stream* stream, nb::handle observer) const;
  nb::object plan(nb::handle inputs, nb::handle session) const;

  /// For pickling and `headrace.onnxruntime`.
  nb::list accepted_inputs() const;
  nb::dict describe_provenance() const;

 private:
  struct Arguments;

  void view_arguments(nb::handle inputs, nb::handle outputs, nb::handle out, bool is_queued,
                      Arguments& arguments) const;
  nb::dict results_of(const Arguments& arguments) const;
  void view_inputs(const nb::dict& given, Arguments& arguments) const;

  Model model_;

  /// Interned, so that a dict whose keys are literals finds them by address.
  std::vector<nb::object> input_names_;
  std::vector<nb::object> output_names_;

  /// Made when it is first asked for.
  nb::object session_;
};

}  // namespace headrace::python
