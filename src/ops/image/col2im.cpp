#include "base/data_types.h"
#include "base/elements.h"
#include "ops/host_operation.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"
#include "platform/wide_vectors.h"

namespace headrace {
namespace {

/// One tap of a window, along one axis.
struct TapReach {
  /// The positions at which it lies in the image, and where it does at the first of those.
  Range positions;
  std::int64_t place;

  /// Between neighbouring positions, in the input and in the image.
  std::int64_t input_stride;
  std::int64_t image_stride;
};

PerAxis<TapReach> reach_of_tap(const Window& window, const Shape& tap) {
  const Strides input_strides = dense_strides(sizes_of(window, &WindowAxis::output));
  const Strides image_strides = dense_strides(sizes_of(window, &WindowAxis::input));

  PerAxis<TapReach> reach;
  for (std::size_t index = 0; index < window.size(); ++index) {
    const WindowAxis& axis = window[index];
    const Range inside = outputs_seeing(axis, tap[index]);
    const std::int64_t place = inside.count == 0 ? 0 : axis.locate(inside.first, tap[index]);
    reach.push_back({inside, place * image_strides[index], input_strides[index],
                     (inside.count > 1 ? axis.stride : 0) * image_strides[index]});
  }
  return reach;
}

/// Adds what a tap has to an image, along these axes.
template <class T>
void add_tap(std::span<const TapReach> axes, const T* input, T* image) {
  const TapReach outer = axes.size() > 1 ? axes[0] : TapReach{{0, 1}, 0, 0, 0};
  const TapReach inner = axes.back();
  input += outer.positions.first * outer.input_stride;
  image += outer.place;

  if (axes.size() > 2) {
    for (std::int64_t row = 0; row < outer.positions.count; ++row) {
      add_tap(axes.subspan(1), input + row * outer.input_stride, image + row * outer.image_stride);
    }
    return;
  }

  with_wide_vectors([=] {
    for (std::int64_t row = 0; row < outer.positions.count; ++row) {
      const T* from = input + row * outer.input_stride + inner.positions.first;
      T* to = image + row * outer.image_stride + inner.place;

      HEADRACE_INDEPENDENT_ROUNDS
      for (std::int64_t column = 0; column < inner.positions.count; ++column) {
        to[column * inner.image_stride] =
            static_cast<T>(to[column * inner.image_stride] + from[column]);
      }
    }
  });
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
    const Shape taps = launch.integers(2);
    const Window window =
        geometry_.resolve({output.shape.begin() + 2, output.shape.end()}, to_dims(taps));

    const std::int64_t plane_size = element_count({output.shape.begin() + 2, output.shape.end()});
    const std::int64_t planes = plane_size == 0 ? 0 : output.shape[0] * output.shape[1];
    const std::int64_t positions = launch.input_layout(0).shape[2];
    const std::int64_t tap_count = element_count(taps);

    // So many planes stay in the cache while each tap is worked out once, and added to them all.
    const std::int64_t together = 1 + (std::int64_t{4} << 10) / (plane_size + 1);

    const auto add_planes = [&]<class T>(T /*type*/, Range some) {
      T* images = launch.output<T>() + some.first * plane_size;
      const T* input = launch.input<T>(0) + some.first * tap_count * positions;
      std::fill_n(images, some.count * plane_size, T());

      for_each_index(taps, [&](const Shape& tap) {
        const PerAxis<TapReach> reach = reach_of_tap(window, tap);
        for (std::int64_t plane = 0; plane < some.count; ++plane) {
          add_tap({reach.begin(), reach.end()}, input + plane * tap_count * positions,
                  images + plane * plane_size);
        }
        input += positions;
      });
    };

    launch.threads.for_each(
        divide_up(planes, together), work_of(together, tap_count, 100 + positions) / 2,
        [&](std::int64_t group, int /*slot*/) {
          const Range some{group * together, std::min(together, planes - group * together)};
          visit_native_type(output.dtype, [&](auto type) { add_planes(type, some); });
        });
  }

  WindowGeometry geometry_;
};

}  // namespace

void register_col2im(Registrar& registrar) {
  registrar.add<Col2Im>("Col2Im", 18);
}

}  // namespace headrace
