// Loads the bytes as a model and calls it. The file's `model_version` seeds the options and the
// inputs, so that a finding is one ordinary ONNX file.

#include <bit>
#include <cstring>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/strings.h"
#include "extremes.h"
#include "headrace/headrace.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

namespace headrace::fuzzing {
namespace {

/// Small, since all memory that a model is granted takes time to fill.
constexpr std::int64_t memory_limit = 2 << 20;
constexpr double most_input_elements = 1 << 15;
constexpr Seconds call_timeout(0.05);

constexpr std::array<std::string_view, 8> sample_strings = {
    "", " ", "a", "-1.5", "7", "The naïve, the  ab--x y ", "東京🙂", "ẞİ"};

class Trial {
 public:
  explicit Trial(std::uint64_t seed) : is_plain_(seed == 0), random_(seed % 1'000'003 + 1) {
    random_.discard(3);
  }

  void run(std::span<const std::byte> bytes) {
    const Model model = Model::load(bytes, choose_options());

    for (int call = 0; call < 2; ++call) {
      TensorMap inputs;
      sizes_.clear();
      has_equal_sizes_ = call == 0;
      for (const ValueInfo& input : model.inputs()) {
        inputs.set(input.name, make_value(input));
      }

      try {
        for (const auto& [name, output] : model.run(inputs, {.timeout = call_timeout})) {
          require_utf8(deep_copy(output));
        }
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next call must still be safe
      }
    }
  }

 private:
  bool one_in(unsigned count) { return !is_plain_ && random_() % count == 0; }

  LoadOptions choose_options() {
    return {.threads = 1,
            .precision = one_in(6) ? "bf16" : "fp32",
            .optimize = !one_in(3),
            .streams = one_in(6) ? 2 : 1,
            .slicing = one_in(3) ? Slicing(1, 1) : Slicing(),
            .state = one_in(12) ? State("auto") : State(),
            .mock = one_in(12),
            .memory_limit = memory_limit};
  }

  std::int64_t choose_size(const Dimension& dimension) {
    if (const auto* size = std::get_if<std::int64_t>(&dimension)) {
      return *size;
    }

    const auto chosen = static_cast<std::int64_t>(one_in(6) ? 0 : 1 + random_() % 4);
    if (has_equal_sizes_) {
      return sizes_.try_emplace("", chosen).first->second;
    }

    const auto* name = std::get_if<std::string>(&dimension);
    return name == nullptr ? chosen : sizes_.try_emplace(*name, chosen).first->second;
  }

  Tensor make_value(const ValueInfo& input) {
    if (input.is_optional && one_in(2)) {
      return Tensor::none();
    }
    if (input.key_type != DataType::undefined) {
      const std::vector<Dimension> length = {static_cast<std::int64_t>(random_() % 4)};
      Tensor keys = make_array({.dtype = input.key_type, .shape = length});
      return Tensor::map(std::move(keys), make_array({.dtype = input.dtype, .shape = length}));
    }
    if (!input.is_sequence) {
      return make_array(input);
    }

    std::vector<Tensor> items(random_() % 4);
    std::ranges::generate(items, [&] { return make_array(input); });
    return Tensor::sequence(input.dtype, std::move(items));
  }

  Tensor make_array(const ValueInfo& input) {
    Shape shape;
    double count = 1;
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>(random_() % 5))) {
      shape.push_back(choose_size(dimension));
      count *= static_cast<double>(shape.back());
    }
    if (count > most_input_elements) {
      throw InputError("the input is too large to try");
    }

    Tensor tensor = Tensor::empty(input.dtype, shape);
    if (input.dtype == DataType::string) {
      std::ranges::generate(tensor.values<std::string_view>(),
                            [&] { return sample_strings[random_() % sample_strings.size()]; });
      return tensor;
    }

    const std::size_t size = size_of(input.dtype);
    const bool has_extremes = one_in(3);

    for (std::int64_t index = 0; index < tensor.element_count(); ++index) {
      const std::int64_t bits = make_element(input.dtype, has_extremes);
      std::memcpy(static_cast<std::byte*>(tensor.data()) + index * size, &bits, size);
    }
    return tensor;
  }

  std::int64_t make_element(DataType dtype, bool is_extreme) {
    const auto small = static_cast<std::int64_t>(random_() % 3);
    const float real = is_extreme ? telling_float(random_) : static_cast<float>(small) * 0.75F;

    switch (dtype) {
      case DataType::boolean:
        return small % 2;
      case DataType::float32:
        return std::bit_cast<std::int32_t>(real);
      case DataType::float64:
        return std::bit_cast<std::int64_t>(double{real});
      default:
        return is_extreme ? telling_integer(random_) : small;
    }
  }

  /// A file with no version gets the defaults.
  bool is_plain_;
  std::minstd_rand random_;

  /// By name. Open sizes that are all equal fit more operators than random ones.
  std::map<std::string, std::int64_t> sizes_;
  bool has_equal_sizes_ = false;
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::uint64_t seed = 0;
  try {
    const auto version = onnx::find_field({reinterpret_cast<const char*>(data), size},
                                          onnx::ModelField::model_version);
    seed = version ? version->integer() : 0;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the reader must refuse it too
  }

  try {
    Trial(seed).run(std::as_bytes(std::span(data, size)));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is right
  }
  return 0;
}

}  // namespace headrace::fuzzing
