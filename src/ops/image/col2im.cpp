#include "base/data_types.h"
#include "base/elements.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// Input: dense [batch, channels * taps, positions]. The output is the window's input.
class Col2ImKernel {
 public:
  Col2ImKernel(const Window& window, const Operands& operands)
      : window_(window), output_(operands.output()) {}

  void launch(const Launch& launch) const {
    std::fill_n(launch.output(), output_.byte_count(), std::byte());

    visit_native_type(output_.dtype, [&]<class T>(T /*type*/) {
      const T* input = launch.input<T>(0);
      for_each_index({output_.shape[0], output_.shape[1]}, [&](const Shape& plane) {
        T* image = launch.output<T>() + offset_of(plane, output_.strides);
        for_each_index(sizes_of(window_, &WindowAxis::taps),
                       [&](const Shape& tap) { input = add_tap(input, tap, image); });
      });
    });
  }

 private:
  /// Returns the end of what it read.
  template <class T>
  const T* add_tap(const T* input, const Shape& tap, T* image) const {
    for_each_index(sizes_of(window_, &WindowAxis::output), [&](const Shape& position) {
      const T value = *input++;
      std::int64_t offset = 0;

      for (std::size_t axis = 0; axis < window_.size(); ++axis) {
        const std::int64_t place = window_[axis].locate(position[axis], tap[axis]);
        if (place < 0 || place >= window_[axis].input) {
          return;
        }
        offset = offset * window_[axis].input + place;
      }
      image[offset] = static_cast<T>(image[offset] + value);
    });
    return input;
  }

  Window window_;
  Layout output_;
};

class Col2Im final : public Operation {
 public:
  explicit Col2Im(const Definition& definition) : geometry_(definition) {}

  bool reads_elements(std::size_t input) const override { return input > 0; }

  void infer(Inference& rule) const override {
    rule.set_type(rule.dtype(0));
    if (!rule.has_ranks() || !rule.contents(1) || !rule.contents(2)) {
      return;
    }

    const Dims& input = rule.shape(0);
    const Dims image = sizes_in(rule, 1);
    const Dims taps = sizes_in(rule, 2);
    require_rank(input, 3, "the input");
    require_equal(input[2], product(geometry_.output_sizes(image, taps)),
                  "the counts of blocks in the input and in the image");

    const Dim channels = floor_divide(input[1], product(taps));
    require_equal(input[1], channels * product(taps), "the input's rows and whole blocks' rows");
    rule.set_shape(with_spatial_sizes(input[0], channels, image));
    rule.link_axis(0, 0, 0);
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<Col2ImKernel>("col2im", node.evaluate<&Col2Im::window>("window"), {0});
  }

 private:
  static Dims sizes_in(const Inference& rule, std::size_t input) {
    const Contents contents = rule.contents(input).value();
    const Dims sizes(contents.begin(), contents.end());
    if (are_numbers(sizes)) {
      check_sizes(to_shape(sizes));
    }
    return sizes;
  }

  Window window(const Inference& rule) const {
    return geometry_.resolve(sizes_in(rule, 1), sizes_in(rule, 2));
  }

  WindowGeometry geometry_;
};

}  // namespace

void register_col2im(Registrar& registrar) {
  registrar.add<Col2Im>("Col2Im", 18);
}

}  // namespace headrace
