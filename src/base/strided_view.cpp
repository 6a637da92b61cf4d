#include "base/strided_view.h"

#include "base/errors.h"
#include "base/layout.h"

namespace headrace {
namespace {

std::string describe(const StridedView& view) {
  return fmt::format("the view of shape {}, strides {} and offset {}", to_string(view.shape),
                     to_string(view.strides), view.offset);
}

}  // namespace

Reach StridedView::reach() const {
  if (strides.size() != shape.size()) {
    fail<InputError>("{} needs one stride for each axis", describe(*this));
  }
  check_sizes(shape);
  if (element_count(shape) == 0) {
    return {};
  }

  Reach reach{.first = offset};
  bool overflows = __builtin_add_overflow(offset, 1, &reach.end);

  for (std::size_t axis = 0; axis < shape.size() && !overflows; ++axis) {
    std::int64_t& side = strides[axis] < 0 ? reach.first : reach.end;
    std::int64_t distance = 0;
    overflows = __builtin_mul_overflow(shape[axis] - 1, strides[axis], &distance) ||
                __builtin_add_overflow(side, distance, &side);
  }

  if (overflows) {
    fail<InputError>("{} overflows 64 bits", describe(*this));
  }
  return reach;
}

StridedView StridedView::checked(std::int64_t element_count) const {
  const Reach positions = reach();
  if (positions.first < 0 || positions.end > element_count) {
    fail<InputError>("{} reaches element {}, outside a source of {} elements", describe(*this),
                     positions.first < 0 ? positions.first : positions.end - 1, element_count);
  }

  StridedView view = *this;
  view.offset = positions.is_empty() ? 0 : offset;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (positions.is_empty() || shape[axis] == 1) {
      view.strides[axis] = 0;
    }
  }
  return view;
}

PerAxis<std::int64_t> to_axes(std::span<const std::int64_t> numbers, std::string_view role) {
  if (numbers.size() > max_rank) {
    fail<InputError>("there are {} axes in {}, but the limit is {}", numbers.size(), role,
                     max_rank);
  }
  return {numbers.begin(), numbers.end()};
}

}  // namespace headrace
