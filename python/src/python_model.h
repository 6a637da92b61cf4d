#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "api/engine.h"
#include "interpreter.h"
#include "onnx/provenance.h"

namespace headrace::python {

/// `headrace.Model`: an `Engine` that takes and gives Python objects by name.
class PythonModel {
 public:
  explicit PythonModel(std::shared_ptr<const Engine> engine);

  nb::list inputs() const;
  nb::list outputs() const;
  nb::dict metadata() const;
  nb::list warnings() const;
  nb::object session();

  nb::dict run(nb::handle inputs, nb::handle outputs, nb::handle out, nb::handle session,
               std::optional<double> timeout, nb::handle observer) const;
  nb::object submit(nb::handle inputs, nb::handle outputs, nb::handle out, nb::handle session,
                    std::optional<double> timeout, const Stream* stream, nb::handle observer) const;
  nb::object plan(nb::handle inputs, nb::handle session) const;

  /// For pickling and `headrace.onnxruntime`.
  nb::list accepted_inputs() const;
  nb::dict describe_provenance() const;
  onnx::Provenance provenance;

 private:
  struct Arguments;

  void view_arguments(nb::handle inputs, nb::handle outputs, nb::handle out,
                      Arguments& arguments) const;
  void view_inputs(const nb::dict& given, std::span<Tensor> tensors,
                   std::span<nb::object> arrays) const;
  void select_outputs(nb::handle names, std::span<CallOutput> outputs) const;
  void view_buffers(const nb::dict& given, std::span<CallOutput> outputs,
                    std::span<nb::object> arrays) const;

  std::shared_ptr<const Engine> engine_;

  /// Interned, so that a dict whose keys are literals finds them by address.
  std::vector<nb::object> input_names_;
  std::vector<nb::object> output_names_;

  /// Made when it is first asked for.
  nb::object session_;
};

}  // namespace headrace::python
