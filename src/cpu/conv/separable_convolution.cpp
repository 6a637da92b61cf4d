#include "cpu/conv/separable_convolution.h"

#include "cpu/threads/task_memory.h"

namespace headrace::cpu {
namespace {

/// Of a layer's result, whose spatial sizes are the window's inputs or its outputs.
Layout layer_result(const SeparableParameters& parameters, const Operands& operands,
                    std::int64_t WindowAxis::* sizes, std::int64_t channels) {
  Shape shape = {operands.input(0).shape[0]};
  for (const WindowAxis& axis : parameters.depthwise.window) {
    shape.push_back(axis.*sizes);
  }
  shape.push_back(channels);
  return Layout::dense(DataType::float32, shape);
}

/// Along the axes that an `NhwcWindow` takes for its height and its width.
Extent pool_extent(const SeparableParameters& parameters) {
  Extent extent{1, 1};
  for (std::size_t axis = 0; axis < parameters.pool.size(); ++axis) {
    if (!parameters.depthwise.window[axis].is_idle()) {
      extent = {extent.columns, parameters.pool[axis]};
    }
  }
  return extent;
}

/// The positions of the input from under one output's first tap to under another's last.
Range inputs_between(const WindowAxis& axis, std::int64_t first, std::int64_t last) {
  const auto inside = [&](std::int64_t position) {
    return std::clamp<std::int64_t>(position, 0, axis.input);
  };
  const std::int64_t start = inside(axis.locate(first, 0));
  return {start, inside(axis.locate(last, axis.taps - 1) + 1) - start};
}

}  // namespace

/// One band of one strip.
class SeparableConvolutionKernel::Task {
 public:
  /// Of the expansion, the depthwise layer and the projection.
  using AllPostOps = std::array<simd::PostOps, 3>;

  Task(const SeparableConvolutionKernel& kernel, const Launch& launch, const AllPostOps& post_ops,
       Range columns, float* workspace)
      : kernel_(kernel),
        launch_(launch),
        post_ops_(post_ops),
        window_(kernel.sums_.window()),
        columns_(columns),
        input_columns_(inputs_between(window_.width, columns.first, columns.end() - 1)),
        workspace_(workspace) {}

  void run(Range band) {
    const std::int64_t width = window_.width.output;
    const Tile output = float_tile(launch_.output<float>(), kernel_.filters());

    for (Range rows{band.first, 0}; rows.end() < band.end(); is_warm_ = true) {
      rows = {rows.end(), std::min(kernel_.blocking_.step_rows(), band.end() - rows.end())};
      if (kernel_.expansion_) {
        expand_under(rows);
      }

      if (kernel_.pool_) {
        float* unpooled = workspace_ + kernel_.unpooled_offset_;
        convolve(rows, {unpooled, kernel_.blocking_.strip_columns(), /*is_output=*/false});
        pool(rows, unpooled);
      } else {
        convolve(rows, {output.row<float>(rows.first * width + columns_.first), width, true});
      }
    }
  }

 private:
  /// Where a layer puts a step's pixels.
  struct Target {
    float* first;

    /// From one row to the next.
    std::int64_t row_pixels;
    bool is_output;
  };

  /// Brings the input's rows that these see into the ring, unless they are there.
  void expand_under(Range rows) {
    const NhwcWindow& source = kernel_.source_;
    const auto seen_by = [&](std::int64_t row) {
      const std::int64_t within = row % source.height.output;
      const Range seen = inputs_between(source.height, within, within);
      return Range{row / source.height.output * source.height.input + seen.first, seen.count};
    };

    const std::int64_t end = seen_by(rows.end() - 1).end();
    const std::int64_t row_step =
        source.height.input == 1 ? source.sample_step : source.height.step;
    const bool joins_rows = input_columns_.count == source.width.input &&
                            row_step == source.width.input * source.width.step;
    const bool joins_samples = joins_rows && source.sample_step == source.height.input * row_step;

    expanded_ = std::max(expanded_, seen_by(rows.first).first);
    while (expanded_ < end && input_columns_.count > 0) {
      const std::int64_t place = expanded_ % window_.ring_rows;
      const std::int64_t row = expanded_ % source.height.input;
      const std::int64_t together = joins_samples ? end
                                    : joins_rows  ? source.height.input - row
                                                  : 1;
      const std::int64_t count = std::min({end - expanded_, window_.ring_rows - place, together});

      const float* first = launch_.input<float>(0) + input_columns_.first * source.width.step +
                           source.line_offset(expanded_ / source.height.input, 0, row);
      const Range pixels{0, count * input_columns_.count};
      const bool has_next = expanded_ + 2 * count <= source.batch * source.height.input &&
                            source.width.step <= 2 * kernel_.expansion_->channels;
      const simd::Prefetch next{
          reinterpret_cast<const std::byte*>(first + count * row_step),
          kernel_.prefetches_ && has_next ? pixels.count * source.width.step * float_bytes : 0};

      multiply(*kernel_.expansion_, post_ops_[0], pixels,
               {LeftRows::of(first, source.width.step), next},
               workspace_ + place * window_.height.step, std::nullopt);
      expanded_ += count;
    }
  }

  /// The depthwise layer and the projection.
  void convolve(Range rows, const Target& target) const {
    if (!kernel_.projection_) {
      sum(rows, target);
      return;
    }

    const PointwiseLayer& projection = *kernel_.projection_;
    float* sums = workspace_ + kernel_.sums_offset_;
    sum(rows, {sums, columns_.count, /*is_output=*/false});

    // The pixels of whole rows follow each other.
    const std::int64_t width = window_.width.output;
    const std::int64_t joined = columns_.count == width ? rows.count : 1;

    for (std::int64_t row = 0; row < rows.count; row += joined) {
      const Range pixels{(rows.first + row) * width + columns_.first, joined * columns_.count};

      // What the next step needs is prefetched during the product.
      const std::int64_t lead = rows.count * width;
      const bool has_next = kernel_.prefetches_ && pixels.end() + lead <= window_.output_pixels();
      const simd::Prefetch next =
          has_next && !kernel_.expansion_
              ? window_.inputs_after({pixels.first + lead - pixels.count, pixels.count},
                                     launch_.input(0))
              : simd::Prefetch();

      const float* left = sums + row * columns_.count * projection.channels;
      multiply(projection, post_ops_[2], pixels, {LeftRows::of(left, projection.channels), next},
               target.first + row * target.row_pixels * projection.filters,
               has_next && target.is_output ? std::optional(lead) : std::nullopt);
    }
  }

  void sum(Range rows, const Target& target) const {
    const Layer& layer = kernel_.depthwise_;
    const std::int64_t width = window_.width.output;

    // The ring's rows begin with the first column that this strip sees.
    const auto* ring =
        reinterpret_cast<const std::byte*>(workspace_ - input_columns_.first * layer.filters);

    const auto finish = [&](const NhwcWindow::Run& run) {
      if (layer.epilogue.has_rest()) {
        const std::int64_t row = run.pixel / width;
        const std::int64_t shift =
            (row - rows.first) * target.row_pixels - row * width - columns_.first;
        auto* whole = reinterpret_cast<std::byte*>(target.first + shift * layer.filters);
        layer.epilogue.run_rest(layer.part_of(launch_, whole), {run.pixel, run.columns.count},
                                {0, layer.filters});
      }
    };

    kernel_.sums_.combine({.row_floats = target.row_pixels * layer.filters,
                           .input = kernel_.expansion_ ? ring : launch_.input(0),
                           .output = target.first,
                           .weights = launch_.input<float>(layer.filters_input),
                           .post_ops = post_ops_[1],
                           .prefetches_output = target.is_output && kernel_.prefetches_},
                          rows, columns_, finish);
  }

  void multiply(const PointwiseLayer& layer, const simd::PostOps& post_ops, Range pixels,
                const GemmRows& rows, float* result, std::optional<std::int64_t> lead) const {
    using Prefetching = GemmBlock::Prefetching;
    const bool has_weights = is_warm_ && layer.stays_in_cache;

    layer.product.multiply(
        {.rows = pixels.count,
         .panels = layer.product.all_panels(),
         .result = float_tile(result, layer.filters),
         .post_ops = post_ops.from(pixels.first, 0),
         .scratch = reinterpret_cast<std::byte*>(workspace_ + kernel_.product_offset_),
         .prefetching = has_weights ? Prefetching::rows : Prefetching::weights,
         .result_lead = lead},
        launch_.input(layer.filters_input), [&](Range depth) {
          return GemmRows{rows.rows.from(0, depth.first * float_bytes), rows.upcoming};
        });

    auto* whole = reinterpret_cast<std::byte*>(result - pixels.first * layer.filters);
    layer.epilogue.run_rest(layer.part_of(launch_, whole), pixels, {0, layer.filters});
  }

  void pool(Range rows, const float* unpooled) const {
    const Extent taps = kernel_.pool_taps_;
    const std::int64_t filters = kernel_.filters();
    const std::int64_t width = window_.width.output / taps.columns;
    const std::int64_t first = rows.first / taps.rows * width + columns_.first / taps.columns;

    kernel_.pool_->combine({.row_floats = width * filters,
                            .input = reinterpret_cast<const std::byte*>(unpooled),
                            .output = launch_.output<float>() + first * filters,
                            .prefetches_output = kernel_.prefetches_},
                           {0, rows.count / taps.rows}, {0, columns_.count / taps.columns},
                           [](const NhwcWindow::Run& /*run*/) {});
  }

  const SeparableConvolutionKernel& kernel_;
  const Launch& launch_;
  const AllPostOps& post_ops_;
  const NhwcWindow& window_;

  Range columns_;
  Range input_columns_;
  float* workspace_;

  /// The input's rows before this one, counted through the batch, have passed through the ring.
  std::int64_t expanded_ = 0;

  /// Whether a step has used the weights.
  bool is_warm_ = false;
};

SeparableConvolutionKernel::Layer::Layer(const PointwiseProgram& program, const Operands& operands,
                                         std::size_t first_input, const Layout& result)
    : filters_input(first_input),
      end_input(std::min(first_input + 1 + program.input_count, operands.inputs.size())),
      filters(result.shape.back()),
      epilogue(program, {operands.inputs.first(end_input), std::array{&result}}, first_input + 1) {}

SeparableConvolutionKernel::PointwiseLayer::PointwiseLayer(const PointwiseProgram& program,
                                                           const Operands& operands,
                                                           std::size_t first_input,
                                                           std::int64_t channels,
                                                           const Layout& result)
    : Layer(program, operands, first_input, result),
      channels(channels),
      product(FloatGemmFormat(
          Panels(channels, filters, simd::micro_kernel_for(operands.input(first_input).dtype)))),
      stays_in_cache(product.blocking().packed_bytes <= second_level_cache_bytes() / 8) {}

double SeparableConvolutionKernel::PointwiseLayer::cycles_per_pixel() const {
  return product.blocking().cycles_per_row +
         static_cast<double>(filters) * epilogue.cycles_per_element();
}

SeparableConvolutionKernel::SeparableConvolutionKernel(const SeparableParameters& parameters,
                                                       const Operands& operands)
    : SeparableConvolutionKernel(
          parameters, operands,
          parameters.expansion
              ? layer_result(parameters, operands, &WindowAxis::input, parameters.depthwise.groups)
              : operands.input(0)) {}

SeparableConvolutionKernel::SeparableConvolutionKernel(const SeparableParameters& parameters,
                                                       const Operands& operands,
                                                       const Layout& expanded)
    : source_(parameters.depthwise.window, operands.input(0)),
      pool_taps_(pool_extent(parameters)),
      expansion_(parameters.expansion
                     ? std::optional(PointwiseLayer(*parameters.expansion, operands, 1,
                                                    operands.input(0).shape.back(), expanded))
                     : std::nullopt),
      depthwise_(parameters.depthwise.epilogue, operands, expansion_ ? expansion_->end_input : 1,
                 layer_result(parameters, operands, &WindowAxis::output, expanded.shape.back())),
      projection_(
          parameters.projection
              ? std::optional(PointwiseLayer(*parameters.projection, operands, depthwise_.end_input,
                                             depthwise_.filters,
                                             layer_result(parameters, operands, &WindowAxis::output,
                                                          operands.output().shape.back())))
              : std::nullopt),
      sums_(simd::Combination::weighted_sum, parameters.depthwise.window,
            {std::array{&expanded}, operands.outputs}),
      blocking_(source_, describe_layers(), operands.threads),
      prefetches_((operands.input(0).element_count() + operands.output().element_count()) *
                      float_bytes >
                  second_level_cache_bytes() / 2) {
  if (expansion_ || projection_) {
    sums_.leave_prefetching_to_caller();
  }
  if (pool_taps_.rows * pool_taps_.columns > 1) {
    prepare_pool();
  }
  lay_out_workspace();
}

void SeparableConvolutionKernel::prepare_pool() {
  const auto tiling = [](std::int64_t input, std::int64_t taps) {
    return WindowAxis{.input = input, .output = input / taps, .taps = taps, .stride = taps};
  };
  const Extent step{blocking_.step_rows(), blocking_.strip_columns()};
  const Layout unpooled = Layout::dense(DataType::float32, {1, step.rows, step.columns, filters()});

  pool_.emplace(
      simd::Combination::maximum,
      Window{tiling(step.rows, pool_taps_.rows), tiling(step.columns, pool_taps_.columns)},
      Operands{.inputs = std::array{&unpooled}}, /*extra_cycles_per_element=*/0, simd::Group(),
      NhwcWindow::IdleAxes::kept);
  pool_->leave_prefetching_to_caller();
}

SeparableBlocking::Layers SeparableConvolutionKernel::describe_layers() const {
  const auto inputs = static_cast<double>(source_.width.stride * source_.height.stride);
  const double cycles =
      (expansion_ ? inputs * expansion_->cycles_per_pixel() : 0) + sums_.cycles_per_pixel() +
      static_cast<double>(depthwise_.filters) * depthwise_.epilogue.cycles_per_element() +
      (projection_ ? projection_->cycles_per_pixel() : 0);

  return {.expands = expansion_.has_value(),
          .pool = pool_taps_,
          .tile_rows = sums_.tile_rows(),
          .channels = depthwise_.filters,
          .filters = filters(),
          .cycles = cycles};
}

void SeparableConvolutionKernel::lay_out_workspace() {
  const std::int64_t channels = depthwise_.filters;
  const Extent input = blocking_.step_input();
  const std::int64_t step_pixels = blocking_.step_rows() * blocking_.strip_columns();
  std::int64_t product_bytes = 0;

  if (expansion_) {
    sums_.read_from_ring(std::max<std::int64_t>(input.rows, 1), input.columns * channels);
    sums_offset_ = whole_lines((input.rows * input.columns + sums_.overhang()) * channels);
    product_bytes = expansion_->product.scratch_bytes(input.rows * input.columns);
  }

  if (projection_) {
    product_bytes = std::max(product_bytes, projection_->product.scratch_bytes(step_pixels));
  }

  unpooled_offset_ = sums_offset_ + (projection_ ? whole_lines(step_pixels * channels) : 0);
  product_offset_ = unpooled_offset_ + (pool_ ? whole_lines(step_pixels * filters()) : 0);
  slot_floats_ = product_offset_ + product_bytes / float_bytes;
}

double SeparableConvolutionKernel::flops() const {
  const std::int64_t inputs = source_.batch * source_.height.input * source_.width.input;
  const std::int64_t expanded = expansion_ ? inputs * expansion_->channels : 0;
  const std::int64_t convolved =
      source_.output_pixels() * (source_.taps() + (projection_ ? projection_->filters : 0));
  return 2 * static_cast<double>(depthwise_.filters) * static_cast<double>(expanded + convolved);
}

void SeparableConvolutionKernel::launch(const Launch& launch) const {
  const std::array<const Layer*, 3> layers = {expansion_ ? &*expansion_ : nullptr, &depthwise_,
                                              projection_ ? &*projection_ : nullptr};
  std::array<Epilogue::PostOpStorage, 3> storage;
  Task::AllPostOps post_ops;

  for (std::size_t index = 0; index < layers.size(); ++index) {
    if (layers[index] != nullptr) {
      post_ops[index] = layers[index]->epilogue.post_ops(launch, storage[index]);
    }
  }

  const auto is_tiled = [](const std::optional<PointwiseLayer>& layer) {
    return layer && layer->product.blocking().uses_matrix_unit;
  };
  blocking_.run([&](Range rows, Range columns, int slot) {
    const MatrixUnit matrix_unit(is_tiled(expansion_) || is_tiled(projection_));
    const TaskMemory memory(launch, slot, slot_floats_ * float_bytes);
    Task(*this, launch, post_ops, columns, memory.floats()).run(rows);
  });
}

}  // namespace headrace::cpu
