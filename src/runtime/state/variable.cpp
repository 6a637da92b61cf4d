#include "runtime/state/variable.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "base/memory.h"
#include "runtime/device/device_tensors.h"

namespace headrace {
namespace {

/// Each is a row-major tensor or a corner of one, so their elements lie in long runs.
void copy_runs(const Tensor& source, const Tensor& destination) {
  if (source.element_count() == 0) {
    return;
  }

  Shape outer = source.shape();
  std::int64_t run = 1;
  for (std::size_t axis = outer.size(); axis-- > 0;) {
    if (outer[axis] != 1 && (source.strides()[axis] != run || destination.strides()[axis] != run)) {
      break;
    }
    run *= std::exchange(outer[axis], 1);
  }

  const auto size = static_cast<std::int64_t>(size_of(source.dtype()));
  const auto* from = static_cast<const std::byte*>(source.data());
  auto* to = static_cast<std::byte*>(destination.data());

  for_each_index(outer, [&](const Shape& index) {
    std::copy_n(from + offset_of(index, source.strides()) * size, run * size,
                to + offset_of(index, destination.strides()) * size);
  });
}

}  // namespace

Variable Variable::starting_at(const Tensor& start, bool is_default) {
  return Variable({.value = start, .start = start, .has_default_start = is_default});
}

Variable::Snapshot Variable::snapshot() const {
  Snapshot snapshot = state_;
  if (value()) {
    snapshot.value = Tensor::empty(value().dtype(), value().shape());
    copy_runs(to_host(value()), snapshot.value);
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
  copy_runs(to_host(value()), moved);

  state_.value = std::move(moved);
  capacity_ = capacity;
  return true;
}

void Variable::extend(const Shape& shape) noexcept {
  state_.value = {value().dtype(), shape, value().strides(), value().data(), value().owner()};
  state_.is_at_start = false;
}

Tensor Variable::replace(Tensor value) noexcept {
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
