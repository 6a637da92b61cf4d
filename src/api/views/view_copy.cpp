#include "api/views/view_copy.h"

#include "api/devices/builtins.h"
#include "base/errors.h"
#include "platform/machine.h"

namespace headrace {
namespace {

std::int64_t bytes_in(const Shape& shape, std::int64_t element_bytes) {
  check_sizes(shape);

  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(element_count(shape), element_bytes, &bytes)) {
    fail<InputError>("the shape {} is too large", to_string(shape));
  }
  return bytes;
}

StridedView scaled(StridedView view, std::int64_t step) {
  view.offset *= step;
  for (std::int64_t& stride : view.strides) {
    stride *= step;
  }
  return view;
}

int threads_for(std::int64_t bytes, std::optional<int> requested) {
  // Finding the processors reads the system's files, which takes as long as copying this much.
  constexpr std::int64_t least_shared_bytes = 1 << 20;

  if (bytes < least_shared_bytes || requested == 1) {
    return 1;
  }
  const int available = available_threads();
  return std::min(requested.value_or(available), available);
}

/// Cuts `part` down to the slices along its first long axis that hold those of its elements.
/// Returns the number of elements dropped from its start.
std::int64_t trim(StridedView& part, const Reach& elements) {
  const std::int64_t* longer = std::ranges::find_if(part.shape, [](auto size) { return size > 1; });
  const auto axis = static_cast<std::size_t>(longer - part.shape.begin());

  const std::int64_t slice = element_count(part.shape) / part.shape[axis];
  const std::int64_t first = elements.first / slice;

  part.shape[axis] = divide_up(elements.end, slice) - first;
  part.offset = first * part.strides[axis];
  return first * slice;
}

bool overlap(std::span<const std::byte> left, std::span<const std::byte> right) {
  const std::less<> is_before;
  return !left.empty() && !right.empty() && is_before(left.data(), right.data() + right.size()) &&
         is_before(right.data(), left.data() + left.size());
}

}  // namespace

ViewCopy::Pass::Pass(const StridedView& view, std::int64_t element_bytes, int threads)
    : copy(host_device().prepare_copy(view.shape, view.strides, element_bytes, threads)),
      offset(view.offset),
      reach(view.reach()) {
  reach.end += element_bytes - 1;
}

ViewCopy::ViewCopy(const Source& source, const StridedView& view, std::optional<int> threads) {
  if (threads && *threads < 1) {
    fail<InputError>("threads must be at least 1, but is {}", *threads);
  }

  StridedView selection = view.checked(element_count(source.shape));
  const std::int64_t out_bytes = bytes_in(view.shape, source.element_bytes);
  if (out_bytes == 0) {
    return;
  }

  // As bytes, so that the strides count bytes.
  const std::optional<Layout> row =
      reshaped({DataType::uint8, source.shape, source.byte_strides}, {element_count(source.shape)});
  const std::int64_t step = row ? row->strides[0] : source.element_bytes;

  if (!row) {
    StridedView part{source.shape, source.byte_strides};
    selection.offset -= trim(part, selection.reach());

    const std::int64_t part_bytes = bytes_in(part.shape, source.element_bytes);
    gather_.emplace(part, source.element_bytes, threads_for(part_bytes, threads));
    workspace_bytes_ = part_bytes;
  }

  select_.emplace(scaled(selection, step), source.element_bytes, threads_for(out_bytes, threads));
  out_bytes_ = out_bytes;
}

ViewCopy::Addresses ViewCopy::check(const void* source, void* out,
                                    std::span<std::byte> workspace) const {
  if (workspace.size() < workspace_bytes_) {
    fail<InputError>("the workspace must have {} bytes, but has {}", workspace_bytes_,
                     workspace.size());
  }
  if (!select_) {
    return {};
  }
  if (source == nullptr || out == nullptr) {
    fail<InputError>("{} has no memory", source == nullptr ? "the source" : "out");
  }

  const auto* first = static_cast<const std::byte*>(source);
  const Reach& reach = gather_ ? gather_->reach : select_->reach;
  const std::span read(first + reach.first, first + reach.end);
  const std::span written(static_cast<std::byte*>(out), out_bytes_);
  workspace = workspace.first(workspace_bytes_);

  if (overlap(written, read)) {
    fail<InputError>("out overlaps the memory that the view reads");
  }
  if (overlap(workspace, read) || overlap(workspace, written)) {
    fail<InputError>("the workspace overlaps {}",
                     overlap(workspace, written) ? "out" : "the source");
  }
  return {first, written.data(), workspace};
}

void ViewCopy::run(const Addresses& addresses) const {
  const std::byte* row = addresses.source;
  if (gather_) {
    gather_->copy(addresses.source + gather_->offset, addresses.workspace.data());
    row = addresses.workspace.data();
  }
  if (select_) {
    select_->copy(row + select_->offset, addresses.out);
  }
}

}  // namespace headrace
