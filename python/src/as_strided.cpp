#include "as_strided.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "api/views/view_copy.h"
#include "arrays.h"
#include "base/memory.h"
#include "loans.h"
#include "streams.h"

namespace headrace::python {
namespace {

using namespace nb::literals;
using Integers = std::vector<std::int64_t>;

/// The stretch of memory that an array of any type lies in, as a tensor that keeps it alive.
Tensor lent_bytes(nb::handle value) {
  const RawArray array = raw_array(value);
  const Reach reach =
      StridedView{to_axes(array.shape, "x"), to_axes(array.byte_strides, "x")}.reach();

  // The reach ends one byte into the last element.
  const std::int64_t bytes =
      reach.is_empty() ? 0 : reach.end - reach.first + array.element_bytes - 1;
  return {DataType::uint8, {bytes}, {1}, array.data + reach.first, lend(value)};
}

/// `x` is a NumPy array. `out` is None, or a writable, contiguous one of its type and that shape.
nb::object as_strided(nb::handle x, const Integers& shape, const Integers& strides,
                      std::int64_t offset, nb::handle out, const Stream* stream,
                      std::optional<int> threads) {
  const RawArray source = raw_array(x);
  const StridedView view{to_axes(shape, "the shape"), to_axes(strides, "the strides"), offset};
  const ViewCopy copy(
      {source.element_bytes, to_axes(source.shape, "x"), to_axes(source.byte_strides, "x")}, view,
      threads);

  const std::size_t bytes = copy.workspace_bytes();
  const std::shared_ptr<void> workspace = bytes == 0 ? nullptr : allocate_heap(bytes);
  nb::object result = out.is_none() ? empty_like(x, view.shape) : nb::borrow(out);

  const ViewCopy::Addresses addresses{
      source.data, raw_array(result).data, {static_cast<std::byte*>(workspace.get()), bytes}};
  copy.check(addresses);

  if (stream == nullptr) {
    const ReleasedGil released;
    copy.run(addresses);
  } else {
    const auto body = [copy, addresses, workspace](auto&&... /*call*/) { copy.run(addresses); };
    queue_of(*stream)->push(std::make_shared<Task>(
        body, std::vector{lent_bytes(x)}, std::vector{CallOutput{.tensor = lent_bytes(result)}}));
  }
  return result;
}

}  // namespace

void define_as_strided(nb::module_& module) {
  module.def("as_strided", &as_strided, "x"_a, "shape"_a, "strides"_a, "offset"_a, "out"_a.none(),
             "stream"_a.none(), "threads"_a.none());
}

}  // namespace headrace::python
