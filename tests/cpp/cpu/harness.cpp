#include "harness.h"

#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/memory.h"
#include "cpu/pointwise/pointwise.h"
#include "primitives/scalar/narrow_float.h"

namespace headrace::cpu::testing {
namespace {

constexpr std::byte guard{0xff};

std::mt19937 generator;

}  // namespace

std::shared_ptr<std::byte> guarded_memory(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t usable = round_up(bytes + 256, page);

  auto* mapping = static_cast<std::byte*>(
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::fill_n(mapping, usable, guard);
  mprotect(mapping + usable, page, PROT_NONE);

  return {mapping + usable - bytes, [=](std::byte* start) {
            EXPECT_EQ(std::count(mapping, start, guard), start - mapping) << "a stray write";
            munmap(mapping, usable + page);
          }};
}

Array Array::blank(const Shape& shape, DataType dtype) {
  const Layout layout = Layout::dense(dtype, shape);
  return {layout, guarded_memory(layout.byte_count())};
}

Array Array::random(const Shape& shape, double limit, DataType dtype) {
  Array array = blank(shape, dtype);
  std::uniform_real_distribution<double> uniform(-limit, limit);

  visit_native_type(dtype, [&]<class T>(T /*zero*/) {
    std::generate_n(reinterpret_cast<T*>(array.data()), element_count(shape), [&] {
      const double value = uniform(generator);
      if constexpr (std::is_same_v<T, bool>) {
        return value > 0;
      } else {
        return static_cast<T>(std::is_signed_v<T> ? value : std::abs(value));
      }
    });
  });
  return array;
}

std::byte* Array::address(const Shape& index) const {
  const std::size_t extra = index.size() - layout.rank();
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    offset += layout.shape[axis] == 1 ? 0 : index[extra + axis] * layout.strides[axis];
  }
  return data() + offset * static_cast<std::int64_t>(size_of(layout.dtype));
}

double Array::at(const Shape& index) const {
  return visit_native_type(layout.dtype, [&]<class T>(T /*zero*/) {
    return static_cast<double>(*reinterpret_cast<const T*>(address(index)));
  });
}

void Array::set(const Shape& index, double value) const {
  visit_native_type(layout.dtype, [&]<class T>(T /*zero*/) {
    *reinterpret_cast<T*>(address(index)) = static_cast<T>(value);
  });
}

Array Array::reshape(const Shape& shape) const {
  return {reshaped(layout, shape).value(), memory};
}

Array Array::permute(const Shape& order) const {
  return {permuted(layout, order), memory};
}

Array Array::expand(const Shape& shape) const {
  return {broadcast_to(layout, shape), memory};
}

Array Array::slice(std::size_t axis, std::int64_t first, std::int64_t count,
                   std::int64_t step) const {
  Array view = *this;
  view.layout.byte_offset +=
      first * layout.strides[axis] * static_cast<std::int64_t>(size_of(layout.dtype));
  view.layout.shape[axis] = count;
  view.layout.strides[axis] *= step;
  return view;
}

std::vector<std::byte> Array::bytes() const {
  std::vector<std::byte> all;
  for_each_index(shape(), [&](const Shape& index) {
    all.insert(all.end(), address(index), address(index) + size_of(layout.dtype));
  });
  return all;
}

Array cast_to(DataType dtype, const Array& array) {
  return run<PointwiseKernel>(program_of(1, {{Function::cast, dtype, {0}}}), {array}, array.shape(),
                              1, dtype);
}

double rounded(double value, DataType dtype) {
  return dtype == DataType::bfloat16 ? static_cast<double>(BFloat16(value))
                                     : static_cast<float>(value);
}

PointwiseProgram program_of(std::uint8_t input_count,
                            const std::vector<Instruction>& instructions) {
  PointwiseProgram program{.input_count = input_count};
  for (const Instruction& instruction : instructions) {
    program.append(instruction);
  }
  return program;
}

::testing::AssertionResult matches(const Array& actual,
                                   const std::function<double(const Shape&)>& reference,
                                   Tolerance tolerance) {
  auto result = ::testing::AssertionSuccess();

  for_each_index(actual.shape(), [&](const Shape& index) {
    const double found = actual.at(index);
    const double expected = reference(index);
    const double allowed = tolerance.absolute + tolerance.relative * std::abs(expected);

    const bool agrees = std::isfinite(expected)
                            ? std::abs(found - expected) <= allowed
                            : found == expected || (std::isnan(found) && std::isnan(expected));
    if (result && !agrees) {
      result = ::testing::AssertionFailure()
               << "at " << to_string(index) << " of " << to_string(actual.layout) << ": " << found
               << " in place of " << expected;
    }
  });
  return result;
}

::testing::AssertionResult same_bits(const Array& first, const Array& second) {
  if (first.bytes() == second.bytes()) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "the bits of " << to_string(first.layout) << " differ";
}

Shape with_last(Shape index, std::int64_t row, std::int64_t column) {
  index[index.size() - 2] = row;
  index.back() = column;
  return index;
}

std::vector<std::int64_t> OnEachTarget::targets() {
  return hwy::SupportedAndGeneratedTargets();
}

std::string OnEachTarget::name(const ::testing::TestParamInfo<std::int64_t>& info) {
  return hwy::TargetName(info.param);
}

void OnEachTarget::SetUp() {
  generator.seed(1);
  hwy::SetSupportedTargetsForTest(GetParam());
}

void OnEachTarget::TearDown() {
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace headrace::cpu::testing
