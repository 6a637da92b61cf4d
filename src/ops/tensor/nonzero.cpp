#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "ops/host_operation.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// How many elements of a boolean tensor are true.
class TrueCount final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "TrueCount";

  void infer(Inference& rule) const override {
    rule.set_type(DataType::int64);
    rule.set_shape({});
  }

 private:
  std::string_view kernel_name() const override { return "true_count"; }

  void compute(const HostLaunch& launch) const override {
    // A sum of so many fits a byte, and so fills the vectors.
    constexpr std::size_t block_size = 224;
    std::int64_t count = 0;

    for (std::span flags = launch.input_elements<std::uint8_t>(0); !flags.empty();) {
      const std::span block = flags.first(std::min(block_size, flags.size()));
      count += std::accumulate(block.begin(), block.end(), std::uint8_t{0},
                               [](std::uint8_t sum, std::uint8_t flag) -> std::uint8_t {
                                 return sum + std::min<std::uint8_t>(flag, 1);
                               });
      flags = flags.subspan(block.size());
    }
    *launch.output<std::int64_t>() = count;
  }
};

/// Writes the columns of a row's true flags, of which `room` are left in all. Returns their count.
std::int64_t find_true(const std::uint8_t* flags, std::int64_t length, std::int64_t room,
                       std::int64_t* columns) {
  constexpr std::int64_t word_flags = sizeof(std::uint64_t);
  std::int64_t found = 0;
  std::int64_t column = 0;

  // Each column is written, and kept only if its flag is set, since a branch would be a guess.
  for (; column + word_flags <= length && found + word_flags <= room; column += word_flags) {
    std::uint64_t word = 0;
    std::memcpy(&word, flags + column, word_flags);
    for (std::int64_t next = column; word != 0 && next < column + word_flags; ++next) {
      columns[found] = next;
      found += flags[next] != 0 ? 1 : 0;
    }
  }
  for (; column < length && found < room; ++column) {
    columns[found] = column;
    found += flags[column] != 0 ? 1 : 0;
  }
  return found;
}

/// Inputs: a boolean tensor, and how many of its elements are true. With the count as an input, the
/// shape depends on data in the same way as a Reshape's can.
class TrueIndices final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "TrueIndices";

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.set_type(DataType::int64);
    rule.set_shape(
        {rule.input(0).shape ? Dim(std::ssize(rule.shape(0))) : Dim::unknown(), rule.scalar(1)});
  }

 private:
  std::string_view kernel_name() const override { return "true_indices"; }

  void compute(const HostLaunch& launch) const override {
    if (launch.output_layout().element_count() == 0) {
      return;
    }

    const Shape& shape = launch.input_layout(0).shape;
    const std::int64_t count = launch.output_layout().shape[1];
    const auto* flags = launch.input<std::uint8_t>(0);
    std::int64_t done = 0;

    for_each_index({shape.begin(), shape.end() - 1}, [&](const Shape& row) {
      std::int64_t* first = launch.output<std::int64_t>() + done;
      const std::int64_t found =
          find_true(flags, shape.back(), count - done, first + std::ssize(row) * count);

      for (std::int64_t axis = 0; axis < std::ssize(row); ++axis) {
        std::fill_n(first + axis * count, found, row[axis]);
      }
      flags += shape.back();
      done += found;
    });
  }
};

void expand_nonzero(Expansion& node) {
  Value* is_nonzero = cast(node, node.input(0), DataType::boolean);
  node.set_output(node.apply(TrueIndices(), {is_nonzero, node.apply(TrueCount(), {is_nonzero})}));
}

}  // namespace

void register_nonzero(Registrar& registrar) {
  registrar.discontinuous().add_expansion("NonZero", 9, &expand_nonzero);
}

}  // namespace headrace
