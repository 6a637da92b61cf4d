#include "as_strided.h"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "headrace/as_strided.h"
#include "loans.h"
#include "streams.h"

namespace headrace::python {
namespace {

using namespace nb::literals;
using Integers = std::vector<std::int64_t>;

Shape to_axes(std::span<const std::int64_t> numbers, std::string_view role) {
  if (numbers.size() > max_rank) {
    throw InputError(fmt::format("there are {} axes in {}, but the limit is {}", numbers.size(),
                                 role, max_rank));
  }
  return {numbers.begin(), numbers.end()};
}

/// `x` is a NumPy array. `out` is None, or a writable, contiguous one of its type and that shape.
nb::object as_strided(nb::handle x, const Integers& shape, const Integers& strides,
                      std::int64_t offset, nb::handle out, const Stream* stream,
                      std::optional<int> threads) {
  const RawArray source = raw_array(x);
  const Shape sizes = to_axes(shape, "the shape");
  const Strides steps = to_axes(strides, "the strides");
  const UntypedAsStrided copy({source.data, source.element_bytes, to_axes(source.shape, "x"),
                               to_axes(source.byte_strides, "x")},
                              sizes, steps, offset, {.threads = threads});

  nb::object result = out.is_none() ? empty_like(x, sizes) : nb::borrow(out);
  std::byte* target = raw_array(result).data;

  if (stream == nullptr) {
    const ReleasedGil released;
    copy.launch(target);
  } else {
    const std::shared_ptr<void> source_loan = lend(x);
    const std::shared_ptr<void> result_loan = lend(result);
    queuing_on(stream, [&] { copy.launch(target, *stream, source_loan, result_loan); });
  }
  return result;
}

}  // namespace

void define_as_strided(nb::module_& module) {
  module.def("as_strided", &as_strided, "x"_a, "shape"_a, "strides"_a, "offset"_a, "out"_a.none(),
             "stream"_a.none(), "threads"_a.none());
}

}  // namespace headrace::python
