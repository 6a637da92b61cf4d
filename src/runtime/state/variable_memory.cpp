#include "runtime/state/variable_memory.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/elements.h"
#include "base/memory.h"
#include "runtime/device/device_tensors.h"

namespace headrace {
namespace {

std::int64_t bytes_along(const Tensor& tensor, std::size_t axis) {
  return tensor.strides()[axis] * static_cast<std::int64_t>(size_of(tensor.dtype()));
}

Tensor positions_of(const Tensor& tensor, std::size_t axis, Range positions) {
  Shape shape = tensor.shape();
  shape[axis] = positions.count;
  std::byte* start =
      static_cast<std::byte*>(tensor.data()) + positions.first * bytes_along(tensor, axis);
  return on_device(device_of(tensor),
                   {tensor.dtype(), shape, tensor.strides(), start, tensor.owner()});
}

/// Whether it is row-major, with no gaps but for spare room along that axis.
bool is_dense_around(const Tensor& tensor, std::size_t axis) {
  if (!tensor.is_on_host() || tensor.element_count() == 0 || tensor.strides()[axis] <= 0) {
    return false;
  }

  Shape capacity = tensor.shape();
  if (axis > 0) {
    capacity[axis] = tensor.strides()[axis - 1] / tensor.strides()[axis];
  }
  return tensor.strides() == dense_strides(capacity);
}

}  // namespace

Tensor VariableMemory::gather() const {
  if (blocks_.empty()) {
    return deep_copy(to_host(value_));
  }

  Tensor whole = Tensor::empty(value_.dtype(), value_.shape());
  copy_positions({0, end_of(value_)}, whole);
  return whole;
}

bool VariableMemory::reserve(const Shape& shape, std::size_t axis) {
  // Blocks along another axis are of no use.
  if (axis != axis_ && !blocks_.empty()) {
    *this = VariableMemory(gather());
  }
  axis_ = axis;

  if (capacity_ && value_.is_on_host() &&
      std::ranges::equal(shape, *capacity_, std::less_equal())) {
    return false;
  }

  // Half as much again keeps the copying to two moves of each element, however long it grows.
  Shape capacity = shape;
  capacity[axis] += shape[axis] / 2 + 1;

  const Layout layout = Layout::dense(value_.dtype(), capacity);
  const std::shared_ptr<void> memory = allocate_sparse(layout.byte_count());
  Tensor moved(layout.dtype, value_.shape(), layout.strides, memory.get(), memory);

  // What others may read stays where it is.
  const std::int64_t length = end_of(value_);
  const bool can_stay = !capacity_ && is_dense_around(value_, axis);
  const std::int64_t shared = can_stay ? length - length % block_multiple : shared_length();

  copy_positions(Range::between(shared, length), moved);
  if (shared > shared_length()) {
    blocks_.push_back(positions_of(value_, axis, {0, shared}));
  }

  value_ = std::move(moved);
  capacity_ = capacity;
  return true;
}

void VariableMemory::extend(const Shape& shape) noexcept {
  value_ = {value_.dtype(), shape, value_.strides(), value_.data(), value_.owner()};
}

void VariableMemory::truncate(std::size_t axis, std::int64_t length) noexcept {
  // The block that holds the last position takes the place of its own memory.
  while (axis == axis_ && length < shared_length()) {
    value_ = std::move(blocks_.back());
    blocks_.pop_back();
    capacity_.reset();
  }

  value_ = positions_of(value_, axis, {0, length});
  for (Tensor& block : blocks_) {
    block = positions_of(block, axis, {0, std::min(length, block.shape()[axis])});
  }
}

Tensor VariableMemory::replace(Tensor value) noexcept {
  const bool is_reusable = capacity_ == value.shape() && value_.shape() == value.shape() &&
                           value_.dtype() == value.dtype() && device_of(value_) == device_of(value);

  // A tensor that passes for contiguous may have any stride along an axis of size 1.
  capacity_ = value.shape();
  value = on_device(device_of(value), {value.dtype(), value.shape(), dense_strides(value.shape()),
                                       value.data(), value.owner()});

  std::swap(value_, value);
  blocks_.clear();
  return is_reusable ? std::move(value) : Tensor();
}

void VariableMemory::unshare() {
  if (!blocks_.empty()) {
    reserve(value_.shape(), axis_);
    copy_positions({0, shared_length()}, value_);
    blocks_.clear();
  }
}

bool VariableMemory::has_positions_along(const Layout& view, std::size_t axis) const {
  const auto element_bytes = static_cast<std::int64_t>(size_of(value_.dtype()));
  const std::int64_t period = period_of(value_);
  std::int64_t reach = view.byte_offset % period;

  for (std::size_t other = 0; other < view.rank(); ++other) {
    const std::int64_t stride = view.strides[other] * element_bytes;
    const bool skips_periods = other + 1 < view.rank() && stride % period == 0;

    if (other != axis && !skips_periods) {
      reach += (view.shape[other] - 1) * (stride < 0 ? bytes_along(value_, axis_) : stride);
    }
  }

  return view.dtype == value_.dtype() && view.strides[axis] == value_.strides()[axis_] &&
         view.shape[axis] <= (*capacity_)[axis_] && reach < bytes_along(value_, axis_);
}

bool VariableMemory::begins_at(const std::byte* address) const {
  const std::int64_t offset =
      reinterpret_cast<std::intptr_t>(address) - reinterpret_cast<std::intptr_t>(value_.data());
  return offset >= 0 && offset < (*capacity_)[0] * bytes_along(value_, 0) &&
         offset % period_of(value_) < bytes_along(value_, axis_);
}

std::int64_t VariableMemory::period_of(const Tensor& memory) const {
  return axis_ == 0 ? std::numeric_limits<std::int64_t>::max() : bytes_along(memory, axis_ - 1);
}

const std::byte* VariableMemory::counterpart_of(const std::byte* address,
                                                const Tensor& block) const {
  const std::int64_t offset = address - static_cast<const std::byte*>(value_.data());
  const std::int64_t period = period_of(value_);
  return static_cast<const std::byte*>(block.data()) +
         (offset / period * period_of(block) + offset % period);
}

void VariableMemory::copy_positions(Range positions, const Tensor& target) const {
  const auto copy_from = [&](const Tensor& source) {
    if (const std::int64_t end = std::min(end_of(source), positions.end()); end > positions.first) {
      const Range part = Range::between(positions.first, end);
      copy_elements(positions_of(source, axis_, part),
                    static_cast<std::byte*>(positions_of(target, axis_, part).data()),
                    target.strides());
      positions = Range::between(end, positions.end());
    }
  };

  std::ranges::for_each(blocks_, copy_from);
  copy_from(to_host(value_));
}

}  // namespace headrace
