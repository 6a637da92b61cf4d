#include <limits>

#include "base/checkpoint.h"
#include "base/elements.h"
#include "ops/host_operation.h"
#include "ops/image/stencil.h"
#include "ops/registrar.h"

// Pools over regions of interest, each of which is cut into a fixed number of bins.

namespace headrace {
namespace {

/// Bounds the work that one region can ask for.
constexpr float farthest_corner = 0x1p24F;

/// A plane of the first input, which is the images [batch, channels, height, width].
const float* plane_at(const HostLaunch& launch, double sample, std::int64_t channel) {
  const Shape& shape = launch.input_layout(0).shape;
  if (!(sample >= 0 && sample < static_cast<double>(shape[0]))) {
    fail<InputError>("a region lies in image {}, but there are {}", sample, shape[0]);
  }
  return launch.input<float>(0) +
         (static_cast<std::int64_t>(sample) * shape[1] + channel) * shape[2] * shape[3];
}

float scaled_corner(float corner, float scale) {
  if (!(std::abs(corner * scale) <= farthest_corner)) {
    fail<InputError>("a region has a corner at {}", corner);
  }
  return corner * scale;
}

/// Inputs: the images, and a row of `columns` numbers for each region.
void infer_bins(Inference& rule, std::int64_t columns, std::int64_t height, std::int64_t width) {
  rule.require_float32(0);
  rule.require_same_type(0, 1);
  if (height < 1 || width < 1) {
    fail<ModelError>("a region cannot be cut into {} by {} bins", height, width);
  }

  rule.set_type(DataType::float32);
  if (!rule.has_ranks()) {
    rule.set_rank(4);
    return;
  }

  require_rank(rule.shape(0), 4, "the input");
  require_rank(rule.shape(1), 2, "the regions");
  require_equal(rule.shape(1)[1], columns, "the numbers given and needed for a region");
  rule.set_shape({rule.shape(1)[0], rule.shape(0)[1], height, width});
  rule.link_axis(0, 1, 1);
  rule.link_axis(1, 0, 0);
}

/// Calls `visit(bin, slot)` with the output's index of each bin's first channel.
template <class Visitor>
void for_each_bin(const HostLaunch& launch, double cycles_per_channel, const Visitor& visit) {
  Shape bins = launch.output_layout().shape;
  const double cycles = work_of(cycles_per_channel, std::exchange(bins[1], 1) + 10);

  launch.threads.share(element_count(bins), cycles, [&](Range some, int slot) {
    for (std::int64_t bin = some.first; bin < some.end(); ++bin) {
      checkpoint();
      visit(index_at(bin, bins), slot);
    }
  });
}

class RoiAlign final : public HostOperation {
 public:
  explicit RoiAlign(const Definition& definition)
      : samples_(definition.integer("sampling_ratio", 0)),
        scale_(definition.number("spatial_scale", 1)),
        takes_maximum_(definition.choice("mode", {"avg", "max"}) == 1),
        shifts_half_pixel_(definition.opset >= 16 &&
                           definition.choice("coordinate_transformation_mode",
                                             {"half_pixel", "output_half_pixel"}) == 0),
        height_(definition.integer("output_height", 1)),
        width_(definition.integer("output_width", 1)) {}

  void infer(Inference& rule) const override {
    rule.require_type(2, {DataType::int64});
    infer_bins(rule, 4, height_, width_);

    if (rule.has_ranks()) {
      require_rank(rule.shape(2), 1, "the batch indices");
      require_equal(rule.shape(1)[0], rule.shape(2)[0], "the counts of regions and batch indices");
      rule.link_axis(2, 0, 0);
    }
  }

 private:
  /// Nothing else bounds the time that a bin takes.
  static constexpr std::int64_t most_samples = 1 << 14;

  /// Places spread evenly along one axis of a bin.
  struct Samples {
    float start;
    float length;
    std::int64_t count;

    /// Up to one element outside the image, the edge repeats.
    void add_to(LinearStencil& stencil, std::int64_t index, std::int64_t size) const {
      const float place =
          start + (static_cast<float>(index) + 0.5F) * length / static_cast<float>(count);
      const auto end = static_cast<float>(size);
      stencil.add_linear_axis(
          place < -1 || place > end ? place : std::min(std::max(place, 0.0F), end - 1), size);
    }
  };

  Samples samples_of(float from, float to, std::int64_t bin, std::int64_t bins) const {
    const float shift = shifts_half_pixel_ ? 0.5F : 0;
    const float start = scaled_corner(from, scale_) - shift;
    const float extent = scaled_corner(to, scale_) - shift - start;
    const float length =
        (shifts_half_pixel_ ? extent : std::max(extent, 1.0F)) / static_cast<float>(bins);

    const auto needed = static_cast<std::int64_t>(std::ceil(std::max(length, 0.0F)));
    const std::int64_t count = samples_ > 0 ? samples_ : needed;
    if (count > most_samples) {
      fail<InputError>("a bin may have {} samples along an axis, but would have {}", most_samples,
                       count);
    }
    return {start + static_cast<float>(bin) * length, length, count};
  }

  /// As the standard's tests have it, the maximum is over the weighted neighbours one by one.
  static float greatest_term(const LinearStencil& stencil, const float* plane) {
    float greatest = stencil.taps().size() < 4 ? 0 : -std::numeric_limits<float>::infinity();
    for (const StencilTap& tap : stencil.taps()) {
      greatest = std::max(greatest, tap.weight * plane[tap.index]);
    }
    return greatest;
  }

  /// `results` gets a number for each channel. In float32, the mean of a large bin would drift.
  void pool_bin(const float* image, const Shape& shape, const Samples& rows, const Samples& columns,
                std::span<double> results) const {
    const std::int64_t count = element_count({rows.count, columns.count});
    const double share = 1 / static_cast<double>(std::max<std::int64_t>(count, 1));
    std::ranges::fill(results, 0);

    Pacer pacer;
    StencilBlock<LinearStencil> block;
    for (std::int64_t first = 0; first < count; first += std::ssize(block)) {
      const std::span stencils(block.data(), std::min<std::int64_t>(block.size(), count - first));
      pacer.advance(4 * (shape[1] + 4) * std::ssize(stencils));

      for (std::int64_t sample = first; LinearStencil& stencil : stencils) {
        stencil.reset();
        rows.add_to(stencil, sample / columns.count, shape[2]);
        columns.add_to(stencil, sample++ % columns.count, shape[3]);
      }

      for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
        const float* plane = image + channel * shape[2] * shape[3];
        if (takes_maximum_) {
          double greatest = first == 0 ? greatest_term(stencils[0], plane) : results[channel];
          for (const LinearStencil& stencil : stencils) {
            greatest = std::max<double>(greatest, greatest_term(stencil, plane));
          }
          results[channel] = greatest;
        } else {
          double sum = 0;
          for (const LinearStencil& stencil : stencils) {
            sum += stencil.apply(plane);
          }
          results[channel] += sum * share;
        }
      }
    }
  }

  std::string_view kernel_name() const override { return "roi_align"; }

  Scratch scratch(const Operands& operands) const override {
    const Shape& shape = operands.output().shape;
    return {shape[1] * sizeof(double), element_count({shape[0], height_, width_})};
  }

  void compute(const HostLaunch& launch) const override {
    const Layout& output = launch.output_layout();
    const std::int64_t samples = samples_ > 0 ? samples_ : 2;

    for_each_bin(launch, work_of(samples, samples, 6), [&](const Shape& bin, int slot) {
      const std::span results(launch.scratch<double>(slot), output.shape[1]);
      const float* corners = launch.input<float>(1) + 4 * bin[0];
      const auto sample = static_cast<double>(launch.input<std::int64_t>(2)[bin[0]]);
      pool_bin(plane_at(launch, sample, 0), launch.input_layout(0).shape,
               samples_of(corners[1], corners[3], bin[2], height_),
               samples_of(corners[0], corners[2], bin[3], width_), results);

      float* first = launch.output<float>() + offset_of(bin, output.strides);
      for (std::int64_t channel = 0; channel < output.shape[1]; ++channel) {
        first[channel * output.strides[1]] = static_cast<float>(results[channel]);
      }
    });
  }

  /// Along each axis of a bin. With 0, about one for each element.
  std::int64_t samples_;

  float scale_;
  bool takes_maximum_;
  bool shifts_half_pixel_;
  std::int64_t height_;
  std::int64_t width_;
};

class MaxRoiPool final : public HostOperation {
 public:
  explicit MaxRoiPool(const Definition& definition)
      : scale_(definition.number("spatial_scale", 1)),
        bins_(definition.required<Integers>("pooled_shape")) {
    if (bins_.size() != 2) {
      fail<ModelError>("the attribute 'pooled_shape' must have 2 entries, but has {}",
                       bins_.size());
    }
  }

  void infer(Inference& rule) const override { infer_bins(rule, 5, bins_[0], bins_[1]); }

 private:
  std::string_view kernel_name() const override { return "max_roi_pool"; }

  void compute(const HostLaunch& launch) const override {
    const Shape& images = launch.input_layout(0).shape;
    const Layout& output = launch.output_layout();

    for_each_bin(launch, 20, [&](const Shape& bin, int /*slot*/) {
      const float* region = launch.input<float>(1) + 5 * bin[0];
      const float* plane = plane_at(launch, region[0], 0);
      const auto [top, bottom] = span(region[2], region[4], bin[2], bins_[0], images[2]);
      const auto [left, right] = span(region[1], region[3], bin[3], bins_[1], images[3]);
      const float least =
          top < bottom && left < right ? -std::numeric_limits<float>::infinity() : 0;
      float* result = launch.output<float>() + offset_of(bin, output.strides);

      for (std::int64_t channel = 0; channel < images[1]; ++channel) {
        float greatest = least;
        for (std::int64_t row = top; row < bottom; ++row) {
          for (std::int64_t column = left; column < right; ++column) {
            greatest = std::max(greatest, plane[row * images[3] + column]);
          }
        }
        result[channel * output.strides[1]] = greatest;
        plane += images[2] * images[3];
      }
    });
  }

  /// The first element that a bin touches along one axis, and the end of them.
  std::pair<std::int64_t, std::int64_t> span(float from, float to, std::int64_t bin,
                                             std::int64_t bins, std::int64_t size) const {
    const float start = std::round(scaled_corner(from, scale_));
    const float length = std::max(std::round(scaled_corner(to, scale_)) - start + 1, 1.0F) /
                         static_cast<float>(bins);

    const auto inside = [&](float offset) {
      return std::clamp<std::int64_t>(static_cast<std::int64_t>(start + offset), 0, size);
    };
    return {inside(std::floor(static_cast<float>(bin) * length)),
            inside(std::ceil(static_cast<float>(bin + 1) * length))};
  }

  float scale_;
  Integers bins_;
};

}  // namespace

void register_regions(Registrar& registrar) {
  registrar.add<RoiAlign>("RoiAlign", 10);
  registrar.add<MaxRoiPool>("MaxRoiPool", 1);
}

}  // namespace headrace
