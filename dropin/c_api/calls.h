#pragma once

#include "c_api/tensors.h"
#include "headrace/bound_call.h"
#include "ort/session.h"

namespace headrace::c_api {

/// One call on a client's values, which must outlive it.
class Call {
 public:
  explicit Call(const ort::Session& session);

  void set_input(std::size_t index, const OrtValue& value);

  /// With a tensor for `target`, the result is written there, and must have its type and shape.
  void request(std::size_t index, const OrtValue* target);

  void run(const ort::RunOptions* options);

  // The rest are for after `run`.

  bool has_shape(std::size_t index, const Shape& shape) const {
    return call_.result(index)->is_array() && call_.result(index)->shape() == shape;
  }

  /// Fills a tensor, unless the call has written there already, and replaces any other value.
  void deliver(std::size_t index, OrtValue& target) const;

  OrtValue result(std::size_t index) const { return to_value(*call_.result(index)); }

 private:
  const ort::Session& session_;
  BoundCall call_;
};

}  // namespace headrace::c_api
