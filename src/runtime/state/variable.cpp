#include "runtime/state/variable.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "base/memory.h"
#include "runtime/device/device_tensors.h"

namespace headrace {

Variable Variable::starting_at(const Tensor& start, bool is_default) {
  return Variable({.value = start, .start = start, .has_default_start = is_default});
}

void Variable::set(const Tensor& start) {
  const bool has_same_rank = value() && value().shape().size() == start.shape().size();
  *this =
      Variable({.value = start, .start = start, .history = has_same_rank ? history() : History()});
}

Variable::Snapshot Variable::snapshot() const {
  Snapshot snapshot = state_;
  if (value()) {
    snapshot.value = state_.is_at_start ? state_.start : deep_copy(to_host(value()));
  }
  return snapshot;
}

void Variable::reset() {
  state_.value = state_.start;
  state_.is_at_start = true;
  capacity_.reset();
}

bool Variable::reserve(const Shape& shape, std::size_t axis) {
  if (capacity_ && value().is_on_host() &&
      std::ranges::equal(shape, *capacity_, std::less_equal())) {
    return false;
  }

  // Half as much again keeps the copying to two moves of each element, however long it grows.
  Shape capacity = shape;
  capacity[axis] += shape[axis] / 2 + 1;

  const Layout layout = Layout::dense(value().dtype(), capacity);
  const std::shared_ptr<void> memory = allocate_pages(layout.byte_count());
  Tensor moved(layout.dtype, value().shape(), layout.strides, memory.get(), memory);
  copy_elements(to_host(value()), static_cast<std::byte*>(moved.data()), layout.strides);

  state_.value = std::move(moved);
  capacity_ = capacity;
  return true;
}

void Variable::extend(const Shape& shape, std::size_t axis) noexcept {
  state_.value = {value().dtype(), shape, value().strides(), value().data(), value().owner()};
  state_.is_at_start = false;
  state_.history = {.growing_axis = axis};
}

void Variable::truncate(std::int64_t length) noexcept {
  Shape shape = value().shape();
  if (std::exchange(shape[*history().growing_axis], length) != length) {
    state_.value = on_device(device_of(value()), {value().dtype(), shape, value().strides(),
                                                  value().data(), value().owner()});
    state_.is_at_start = false;
  }
}

Tensor Variable::replace(Tensor value, bool follows_from_old) noexcept {
  if (follows_from_old) {
    state_.history = {.is_recurrent = true};
  }

  const bool is_reusable = capacity_ == value.shape() && state_.value.shape() == value.shape() &&
                           state_.value.dtype() == value.dtype() &&
                           device_of(state_.value) == device_of(value);

  // A tensor that passes for contiguous may have any stride along an axis of size 1.
  capacity_ = value.shape();
  value = on_device(device_of(value), {value.dtype(), value.shape(), dense_strides(value.shape()),
                                       value.data(), value.owner()});

  std::swap(state_.value, value);
  state_.is_at_start = false;
  return is_reusable ? std::move(value) : Tensor();
}

}  // namespace headrace
