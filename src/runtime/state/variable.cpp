#include "runtime/state/variable.h"

#include <utility>

namespace headrace {

Variable::Variable(Snapshot snapshot)
    : memory_(std::move(snapshot.value)),
      start_(std::move(snapshot.start)),
      is_at_start_(snapshot.is_at_start),
      has_default_start_(snapshot.has_default_start),
      history_(snapshot.history) {}

Variable Variable::starting_at(const Tensor& start, bool is_default) {
  return Variable({.value = start, .start = start, .has_default_start = is_default});
}

void Variable::set(const Tensor& start) {
  const bool has_same_rank = value() && value().shape().size() == start.shape().size();
  *this =
      Variable({.value = start, .start = start, .history = has_same_rank ? history_ : History()});
}

Variable::Snapshot Variable::snapshot() const {
  return {is_at_start_ ? start_ : memory_.gather(), start_, is_at_start_, has_default_start_,
          history_};
}

Variable Variable::share() {
  memory_.share();
  return *this;
}

void Variable::reset() {
  memory_ = VariableMemory(start_);
  is_at_start_ = true;
}

void Variable::extend(const Shape& shape, std::size_t axis) noexcept {
  memory_.extend(shape);
  is_at_start_ = false;
  history_ = {.growing_axis = axis};
}

void Variable::truncate(std::int64_t length) noexcept {
  if (const std::size_t axis = *history_.growing_axis; value().shape()[axis] != length) {
    memory_.truncate(axis, length);
    is_at_start_ = false;
  }
}

Tensor Variable::replace(Tensor value, bool follows_from_old) noexcept {
  if (follows_from_old) {
    history_ = {.is_recurrent = true};
  }
  is_at_start_ = false;
  return memory_.replace(std::move(value));
}

}  // namespace headrace
