#include "headrace/as_strided.h"

#include "api/calls/task_queue.h"
#include "api/views/view_copy.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/memory.h"

namespace headrace {
namespace {

Layout layout_of(const Tensor& tensor, std::string_view role) {
  if (!tensor.is_array()) {
    fail<InputError>("{} must be an array", role);
  }
  if (tensor.dtype() == DataType::string) {
    fail<UnsupportedError>("strided views of strings are not supported");
  }
  return {tensor.dtype(), tensor.shape(), tensor.strides()};
}

/// Strides that select nothing are zero, so that two tensors laid out alike compare equal.
Layout source_layout(const Tensor& tensor) {
  Layout layout = layout_of(tensor, "the source");
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] == 1 || tensor.element_count() == 0) {
      layout.strides[axis] = 0;
    }
  }
  return layout;
}

ViewCopy::Source in_bytes(const Layout& source) {
  ViewCopy::Source result{.element_bytes = static_cast<std::int64_t>(size_of(source.dtype)),
                          .shape = source.shape,
                          .byte_strides = {}};
  for (const std::int64_t stride : source.strides) {
    result.byte_strides.push_back(stride * result.element_bytes);
  }
  return result;
}

struct Workspace {
  explicit Workspace(std::size_t size)
      : memory(size == 0 ? nullptr : allocate_heap(size)),
        bytes(static_cast<std::byte*>(memory.get()), size) {}

  std::shared_ptr<void> memory;
  std::span<std::byte> bytes;
};

/// All the memory that the array lies in, by which a stream knows what a task reads.
Tensor spanned_bytes(const UntypedAsStrided::Source& array, std::shared_ptr<void> owner) {
  const Reach reach = StridedView{array.shape, array.byte_strides}.reach();

  // The reach ends one byte into the last element.
  const std::int64_t bytes =
      reach.is_empty() ? 0 : reach.end - reach.first + array.element_bytes - 1;
  auto* start = static_cast<std::byte*>(const_cast<void*>(array.data)) + reach.first;
  return {DataType::uint8, {bytes}, {1}, start, std::move(owner)};
}

}  // namespace

class AsStrided::Prepared {
 public:
  Prepared(const Tensor& source, const StridedView& view, const AsStridedOptions& options)
      : source_(source_layout(source)),
        copy_(in_bytes(source_), view, options.threads),
        result_(Layout::dense(source_.dtype, view.shape)) {}

  const ViewCopy& copy() const { return copy_; }

  /// All the checks of a launch. The copy cannot fail on the addresses that this returns.
  ViewCopy::Addresses check(const Tensor& source, const Tensor& out,
                            std::span<std::byte> workspace) const {
    require_on_host(source);
    require_on_host(out);

    if (const Layout given = source_layout(source); given != source_) {
      fail<InputError>("the source was prepared as {} with strides {}, but is {} with strides {}",
                       to_string(source_), to_string(source_.strides), to_string(given),
                       to_string(given.strides));
    }

    const Layout target = layout_of(out, "out");
    if (target.dtype != result_.dtype || target.shape != result_.shape) {
      fail<InputError>("out must be {}, but is {}", to_string(result_), to_string(target));
    }
    if (!target.is_dense()) {
      fail<InputError>("out must be contiguous");
    }
    return copy_.check(source.data(), out.data(), workspace);
  }

 private:
  Layout source_;
  ViewCopy copy_;
  Layout result_;
};

AsStrided::AsStrided(const Tensor& source, const Shape& shape, const Strides& strides,
                     std::int64_t offset, const AsStridedOptions& options)
    : prepared_(
          std::make_shared<const Prepared>(source, StridedView{shape, strides, offset}, options)) {}

std::size_t AsStrided::workspace_bytes() const {
  return prepared_->copy().workspace_bytes();
}

void AsStrided::launch(const Tensor& source, const Tensor& out,
                       std::span<std::byte> workspace) const {
  prepared_->copy().run(prepared_->check(source, out, workspace));
}

void AsStrided::launch(const Tensor& source, const Tensor& out, std::span<std::byte> workspace,
                       const Stream& stream) const {
  const ViewCopy::Addresses addresses = prepared_->check(source, out, workspace);
  const auto body = [prepared = prepared_, addresses](auto&&... /*call*/) {
    prepared->copy().run(addresses);
  };

  queue_of(stream)->push(
      std::make_shared<Task>(body, std::vector{source}, std::vector{CallOutput{.tensor = out}}));
}

Tensor as_strided(const Tensor& source, const Shape& shape, const Strides& strides,
                  std::int64_t offset, const AsStridedOptions& options) {
  const AsStrided copy(source, shape, strides, offset, options);
  const Workspace workspace(copy.workspace_bytes());

  Tensor out = Tensor::empty(source.dtype(), shape);
  copy.launch(source, out, workspace.bytes);
  return out;
}

UntypedAsStrided::UntypedAsStrided(const Source& source, const Shape& shape, const Strides& strides,
                                   std::int64_t offset, const AsStridedOptions& options)
    : source_(source),
      copy_(std::make_shared<const ViewCopy>(source, StridedView{shape, strides, offset},
                                             options.threads)) {}

void UntypedAsStrided::launch(void* out) const {
  const Workspace workspace(copy_->workspace_bytes());
  copy_->run(copy_->check(source_.data, out, workspace.bytes));
}

void UntypedAsStrided::launch(void* out, const Stream& stream, std::shared_ptr<void> source_owner,
                              std::shared_ptr<void> out_owner) const {
  const Workspace workspace(copy_->workspace_bytes());
  const ViewCopy::Addresses addresses = copy_->check(source_.data, out, workspace.bytes);
  const auto body = [copy = copy_, addresses, workspace](auto&&... /*call*/) {
    copy->run(addresses);
  };

  const Tensor written(DataType::uint8, {static_cast<std::int64_t>(copy_->out_bytes())}, {1}, out,
                       std::move(out_owner));
  queue_of(stream)->push(
      std::make_shared<Task>(body, std::vector{spanned_bytes(source_, std::move(source_owner))},
                             std::vector{CallOutput{.tensor = written}}));
}

}  // namespace headrace
