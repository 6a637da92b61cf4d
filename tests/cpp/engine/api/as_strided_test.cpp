#include <complex>
#include <limits>
#include <numeric>
#include <thread>

#include "graphs.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;

Tensor counting(const Shape& shape, std::int64_t first = 0) {
  Tensor tensor = Tensor::empty(DataType::int64, shape);
  const std::span<std::int64_t> values = tensor.values<std::int64_t>();
  std::ranges::iota(values, first);
  return tensor;
}

Tensor part_of(const Tensor& memory, const Shape& shape, const Strides& strides,
               std::int64_t offset = 0) {
  return {memory.dtype(), shape, strides, &memory.values<std::int64_t>()[offset], memory.owner()};
}

Ints ints_of(const Tensor& tensor) {
  return values_of<std::int64_t>(tensor);
}

TEST(AsStrided, TakesZeroNegativeAndOverlappingStrides) {
  const Tensor x = counting({6});
  EXPECT_THAT(ints_of(as_strided(x, {2, 3}, {1, 1}, 2)), ElementsAre(2, 3, 4, 3, 4, 5));
  EXPECT_THAT(ints_of(as_strided(x, {2, 3}, {0, -2}, 5)), ElementsAre(5, 3, 1, 5, 3, 1));
  EXPECT_THAT(ints_of(as_strided(x, {}, {}, 4)), ElementsAre(4));
  EXPECT_EQ(as_strided(x, {0, 3}, {100, 100}, 100).shape(), (Shape{0, 3}));
}

TEST(AsStrided, CopiesComplexNumbers) {
  using Complex = std::complex<double>;
  static_assert(data_type_of<std::complex<float>> == DataType::complex64);

  const Tensor x = Tensor::from(std::vector<Complex>{{1, 2}, {3, 4}}, {2});
  EXPECT_THAT(values_of<Complex>(as_strided(x, {2}, {-1}, 1)),
              ElementsAre(Complex(3, 4), Complex(1, 2)));
}

TEST(AsStrided, NeedsAWorkspaceOnlyForAnUnevenSource) {
  const Tensor memory = counting({12});
  EXPECT_EQ(AsStrided(memory, {2}, {3}).workspace_bytes(), 0U);

  const Tensor backward = part_of(memory, {2, 3}, {-6, -2}, 11);
  EXPECT_EQ(AsStrided(backward, {2}, {3}, 1).workspace_bytes(), 0U);
  EXPECT_THAT(ints_of(as_strided(backward, {2}, {3}, 1)), ElementsAre(9, 3));

  // The view touches two of its four rows.
  const Tensor transposed = part_of(memory, {4, 3}, {1, 4});
  EXPECT_EQ(AsStrided(transposed, {3}, {1}, 4).workspace_bytes(), 6 * sizeof(std::int64_t));
  EXPECT_THAT(ints_of(as_strided(transposed, {3}, {1}, 4)), ElementsAre(5, 9, 2));
}

TEST(AsStrided, IsPreparedOnceAndLaunchedFromManyThreads) {
  // Transposing a transposed source gives back its memory.
  const Tensor pattern(DataType::int64, {500, 300}, {1, 500}, nullptr);
  const AsStrided copy(pattern, {300, 500}, {1, 300});

  std::vector<std::jthread> threads(4);
  std::int64_t first = 0;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&, first = ++first] {
      const Tensor memory = counting({300, 500}, first);
      const Tensor out = Tensor::empty(DataType::int64, {300, 500});
      std::vector<std::byte> workspace(copy.workspace_bytes() + 1);

      copy.launch(part_of(memory, pattern.shape(), pattern.strides()), out,
                  std::span(workspace).subspan(1));
      EXPECT_TRUE(ints_of(out) == ints_of(memory));
    });
  }
}

TEST(AsStrided, RefusesABadViewWhenPrepared) {
  const auto refuses = [](const std::string& text, const Shape& shape, const Strides& strides,
                          std::int64_t offset = 0) {
    EXPECT_THAT([&] { return AsStrided(counting({6}), shape, strides, offset); },
                fails_with<InputError>(text));
  };

  refuses("reaches element 6, outside a source of 6 elements", {2, 3}, {3, 1}, 1);
  refuses("reaches element -1", {2}, {-1});
  refuses("overflows", {3}, {std::numeric_limits<std::int64_t>::min()});
  refuses("too large", {1 << 30, 1 << 30}, {0, 0});
  refuses("negative size", {-1}, {1});
  refuses("one stride for each axis", {2, 3}, {1});
  EXPECT_THAT([] { return AsStrided(Tensor(), {}, {}); }, fails_with<InputError>("an array"));
}

TEST(AsStrided, RefusesABadLaunchBeforeItWrites) {
  const Tensor memory = counting({24});
  const Tensor source = part_of(memory, {3, 2}, {1, 3});
  const Tensor out = part_of(memory, {6}, {1}, 6);
  const auto six_at = [&](std::size_t first) {
    return std::as_writable_bytes(memory.values<std::int64_t>().subspan(first, 6));
  };

  const AsStrided copy(source, {6}, {1});
  const auto refuses = [&](const std::string& text, const Tensor& from, const Tensor& to,
                           std::span<std::byte> workspace) {
    EXPECT_THAT([&] { copy.launch(from, to, workspace); }, fails_with<InputError>(text));
    EXPECT_EQ(ints_of(memory), ints_of(counting({24})));
  };

  refuses("must have 48 bytes, but has 47", source, out, six_at(12).first(47));
  refuses("the workspace overlaps out", source, out, six_at(11));
  refuses("the workspace overlaps the source", source, out, six_at(0));
  refuses("out overlaps", source, part_of(memory, {6}, {1}, 5), six_at(12));
  refuses("out must be contiguous", source, part_of(memory, {6}, {2}, 6), six_at(18));
  refuses("out must be int64[6], but is int64[5]", source, counting({5}), six_at(12));
  refuses("but is float32[6]", source, random_floats({6}), six_at(12));
  refuses("out must be an array", source, Tensor(), six_at(12));
  refuses("out has no memory", source, Tensor::view(DataType::int64, {6}, nullptr), six_at(12));
  refuses("the source was prepared as", counting({3, 2}), out, six_at(12));

  copy.launch(source, out, six_at(12));
  EXPECT_THAT(ints_of(out), ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST(AsStrided, IsAnOperatorOfGraphBuilder) {
  GraphBuilder graph;
  graph.output(
      "y", graph.apply("headrace.AsStrided",
                       {graph.input("x", DataType::int64, {"length"}),
                        graph.constant(int_vector({2, 3})), graph.constant(int_vector({1, 1}))}));

  const Model model = Model::load(graph);
  EXPECT_THAT(ints_of(model.run({{"x", counting({4})}}).at("y")), ElementsAre(0, 1, 2, 1, 2, 3));
  EXPECT_THAT([&] { model.run({{"x", counting({3})}}); }, fails_with<InputError>("element 3"));
}

TEST(AsStrided, BringsNoComplexTensorsIntoModels) {
  GraphBuilder graph;
  const Tensor number = Tensor::from(std::vector<std::complex<float>>(1), {1});
  const auto is_refused = fails_with<UnsupportedError>("complex64");

  EXPECT_THAT([&] { graph.input("x", DataType::complex64, {1}); }, is_refused);
  EXPECT_THAT([&] { graph.constant(number); }, is_refused);
  EXPECT_THAT([&] { graph.apply("Constant", {}, {{"value", number}}); }, is_refused);
}

}  // namespace
}  // namespace headrace::testing
