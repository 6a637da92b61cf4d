#include "base/data_types.h"
#include "base/elements.h"
#include "ops/host_operation.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// Returns the end of what it read.
template <class T>
const T* add_tap(const Window& window, const T* input, const Shape& tap, T* image) {
  for_each_index(sizes_of(window, &WindowAxis::output), [&](const Shape& position) {
    const T value = *input++;
    std::int64_t offset = 0;

    for (std::size_t axis = 0; axis < window.size(); ++axis) {
      const std::int64_t place = window[axis].locate(position[axis], tap[axis]);
      if (place < 0 || place >= window[axis].input) {
        return;
      }
      offset = offset * window[axis].input + place;
    }
    image[offset] = static_cast<T>(image[offset] + value);
  });
  return input;
}

/// The first input is [batch, channels * taps, positions], and the output is the window's input.
class Col2Im final : public HostOperation {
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

 private:
  static Dims sizes_in(const Inference& rule, std::size_t input) {
    const Contents contents = rule.contents(input).value();
    const Dims sizes(contents.begin(), contents.end());
    if (are_numbers(sizes)) {
      check_sizes(to_shape(sizes));
    }
    return sizes;
  }

  std::string_view kernel_name() const override { return "col2im"; }

  void compute(const HostLaunch& launch) const override {
    const Layout& output = launch.output_layout();
    std::fill_n(launch.output(), output.byte_count(), std::byte());

    const Shape taps = launch.integers(2);
    const Window window =
        geometry_.resolve({output.shape.begin() + 2, output.shape.end()}, to_dims(taps));

    visit_native_type(output.dtype, [&]<class T>(T /*type*/) {
      const T* input = launch.input<T>(0);
      for_each_index({output.shape[0], output.shape[1]}, [&](const Shape& plane) {
        T* image = launch.output<T>() + offset_of(plane, output.strides);
        for_each_index(taps, [&](const Shape& tap) { input = add_tap(window, input, tap, image); });
      });
    });
  }

  WindowGeometry geometry_;
};

}  // namespace

void register_col2im(Registrar& registrar) {
  registrar.add<Col2Im>("Col2Im", 18);
}

}  // namespace headrace
