#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "base/layout.h"
#include "primitives/pointwise.h"

namespace headrace::cpu::testing {

inline constexpr DataType float32 = DataType::float32;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The distance from 1 to the next float32.
inline constexpr double epsilon = std::numeric_limits<float>::epsilon();

/// Memory with guard bytes before it and a forbidden page right after, so that a stray write fails
/// the test and a read past the end stops it. It starts out as NaN.
std::shared_ptr<std::byte> guarded_memory(std::size_t bytes);

/// A view of guarded memory.
struct Array {
  Layout layout;
  std::shared_ptr<std::byte> memory;

  static Array blank(const Shape& shape, DataType dtype = DataType::float32);

  /// Seeded, and uniform in `[-limit, limit]`.
  static Array random(const Shape& shape, double limit = 1, DataType dtype = DataType::float32);

  template <class T>
  static Array of(const std::vector<T>& values, DataType dtype = data_type_of<T>) {
    Array array = blank({std::ssize(values)}, dtype);
    std::copy(values.begin(), values.end(), reinterpret_cast<T*>(array.data()));
    return array;
  }

  const Shape& shape() const { return layout.shape; }

  std::byte* data() const { return memory.get() + layout.byte_offset; }

  /// The index may have more axes than the array, which then broadcasts.
  std::byte* address(const Shape& index) const;
  double at(const Shape& index) const;
  void set(const Shape& index, double value) const;

  Array reshape(const Shape& shape) const;
  Array permute(const Shape& order) const;
  Array expand(const Shape& shape) const;
  Array slice(std::size_t axis, std::int64_t first, std::int64_t count,
              std::int64_t step = 1) const;

  /// The elements in row-major order.
  std::vector<std::byte> bytes() const;

  template <class T>
  std::vector<T> values() const {
    const std::vector<std::byte> all = bytes();
    const auto* first = reinterpret_cast<const T*>(all.data());
    return std::vector<T>(first, first + layout.element_count());
  }
};

/// Uniform over all of the type.
inline Array bytes_of(const Shape& shape, DataType dtype) {
  Array bytes = Array::random(shape, 256, DataType::uint8);
  bytes.layout.dtype = dtype;
  return bytes;
}

/// Prepares a kernel and launches it into `output`.
template <class Kernel, class Parameters>
void run_into(const Array& output, const Parameters& parameters, const std::vector<Array>& inputs,
              int threads = 1, LiveShare share = {}) {
  std::vector<const Layout*> layouts;
  std::vector<const std::byte*> addresses;
  for (const Array& input : inputs) {
    layouts.push_back(&input.layout);
    addresses.push_back(input.data());
  }

  const Layout* output_layout = &output.layout;
  const Kernel kernel(parameters, {layouts, {&output_layout, 1}, threads});

  std::shared_ptr<std::byte> workspace;
  if constexpr (requires { kernel.workspace_bytes(); }) {
    workspace = guarded_memory(kernel.workspace_bytes());
  }

  std::byte* output_address = output.data();
  kernel.launch({addresses, {&output_address, 1}, workspace.get(), nullptr, share});
}

template <class Kernel, class Parameters>
Array run(const Parameters& parameters, const std::vector<Array>& inputs, const Shape& shape,
          int threads = 1, DataType dtype = DataType::float32) {
  Layout layout = Layout::dense(dtype, shape);
  if constexpr (requires { Kernel::stored_layout(layout); }) {
    layout = Kernel::stored_layout(layout);
  } else if constexpr (requires { Kernel::stored_layout(layout, parameters); }) {
    layout = Kernel::stored_layout(layout, parameters);
  }

  Array output{layout, guarded_memory(layout.byte_count())};
  run_into<Kernel>(output, parameters, inputs, threads);
  return output;
}

/// A dense copy in another type, by the pointwise kernel.
Array cast_to(DataType dtype, const Array& array);

/// The nearest float32 or bfloat16.
double rounded(double value, DataType dtype);

PointwiseProgram program_of(std::uint8_t input_count, const std::vector<Instruction>& instructions);

struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// Compares each element with `reference(index)`. Infinities and NaN must match exactly.
::testing::AssertionResult matches(const Array& actual,
                                   const std::function<double(const Shape&)>& reference,
                                   Tolerance tolerance = {});

::testing::AssertionResult same_bits(const Array& first, const Array& second);

/// `index` with other positions on its last two axes.
Shape with_last(Shape index, std::int64_t row, std::int64_t column);

/// A fixture whose tests run once on each instruction set that this machine has.
class OnEachTarget : public ::testing::TestWithParam<std::int64_t> {
 public:
  static std::vector<std::int64_t> targets();
  static std::string name(const ::testing::TestParamInfo<std::int64_t>& info);

 protected:
  void SetUp() override;
  void TearDown() override;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define SUITE_ON_EACH_TARGET(Suite) \
  using Suite = OnEachTarget;       \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, ::testing::ValuesIn(Suite::targets()), Suite::name)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace headrace::cpu::testing
