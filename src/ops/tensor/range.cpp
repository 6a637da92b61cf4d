#include <cmath>

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/host_operation.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

class Progression final : public HostOperation {
 public:
  explicit Progression(const Definition& definition) {
    // Each element is computed in float64 and from the start, so no error accumulates.
    definition.ignore({"stash_type"});
  }

  bool reads_elements(std::size_t /*input*/) const override { return true; }

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::int16, DataType::int32, DataType::int64, DataType::float32,
                          DataType::float64});
    for (std::size_t index = 0; index < 3; ++index) {
      rule.require_same_type(0, index);
      rule.require_one_element(index);
    }

    rule.set_type(rule.dtype(0));
    rule.set_shape({is_integer(rule.dtype(0)) ? integer_count(rule) : float_count(rule)});
  }

 private:
  std::string_view kernel_name() const override { return "range"; }

  void compute(const HostLaunch& launch) const override {
    visit_native_type(launch.output_layout().dtype, [&]<class T>(T /*type*/) {
      using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
      const auto start = static_cast<Wide>(+*launch.input<T>(0));
      const auto step = static_cast<Wide>(+*launch.input<T>(2));

      const std::span output = launch.output_elements<T>();
      for (std::int64_t index = 0; index < std::ssize(output); ++index) {
        output[index] = static_cast<T>(start + static_cast<Wide>(index) * step);
      }
    });
  }

  static Dim integer_count(const Inference& rule) {
    const Dim step = rule.scalar(2);
    if (step == 0) {
      fail<InputError>("a range's step cannot be 0");
    }

    const Dim count = 0 - floor_divide(rule.scalar(0) - rule.scalar(1), step);
    if (count.is_number()) {
      return std::max<std::int64_t>(count.value(), 0);
    }
    return count.is_non_negative() ? count : Dim::unknown();
  }

  static Dim float_count(const Inference& rule) {
    std::array<double, 3> numbers{};
    for (std::size_t index = 0; index < numbers.size(); ++index) {
      if (!rule.input(index).elements) {
        return Dim::unknown();
      }
      numbers[index] = read_numbers(rule.input(index).elements).front();
    }

    // The distance is rounded to the range's own type, as NumPy's arange rounds it.
    const auto [start, limit, step] = numbers;
    const double distance =
        rule.dtype(0) == DataType::float32 ? static_cast<float>(limit - start) : limit - start;
    const double count = std::ceil(distance / step);

    if (step == 0 || !(count < 0x1p62)) {
      fail<InputError>("the range from {} to {} by {} has no end", start, limit, step);
    }
    return static_cast<std::int64_t>(std::max(count, 0.0));
  }
};

}  // namespace

void register_range(Registrar& registrar) {
  registrar.add<Progression>("Range", 11);
}

}  // namespace headrace
