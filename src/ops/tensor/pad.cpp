#include "ops/tensor/pad.h"

#include <cstdlib>
#include <cstring>
#include <numeric>

#include "base/data_types.h"
#include "base/elements.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

namespace headrace {
namespace {

enum class Mode : std::uint8_t { constant, reflect, edge, wrap };

/// What happens along one axis. Negative pads crop first, and what is left is then padded.
struct Margin {
  std::int64_t cropped = 0;
  std::int64_t kept = 0;
  std::int64_t added = 0;
};

struct PadParameters {
  Mode mode = Mode::constant;
  PerAxis<Margin> margins;
};

/// Inputs: the data, dense, and the value to pad with.
class PadKernel {
 public:
  PadKernel(const PadParameters& parameters, const Operands& operands)
      : parameters_(parameters),
        input_strides_(operands.input(0).strides),
        output_(operands.output()),
        element_bytes_(static_cast<std::int64_t>(size_of(output_.dtype))),
        padded_rank_(output_.rank()) {
    const auto is_whole = [&](std::size_t axis) {
      const std::int64_t kept = parameters.margins[axis].kept;
      return kept == output_.shape[axis] && kept == operands.input(0).shape[axis];
    };
    for (; padded_rank_ > 0 && is_whole(padded_rank_ - 1); --padded_rank_) {
      block_bytes_ *= output_.shape[padded_rank_ - 1];
    }
  }

  void launch(const Launch& launch) const {
    if (output_.element_count() > 0) {
      write(0, launch.input(0), launch.output(), launch.input(1));
    }
  }

 private:
  /// The index among the kept elements that an index outside them reads.
  std::int64_t fold(std::int64_t index, std::int64_t size) const {
    if (parameters_.mode == Mode::edge || size == 1) {
      return std::clamp<std::int64_t>(index, 0, size - 1);
    }
    const std::int64_t period = parameters_.mode == Mode::wrap ? size : 2 * (size - 1);

    // Most margins lie within one period, and need no division.
    std::int64_t phase = std::abs(index) < period ? index : index % period;
    phase += phase < 0 ? period : 0;
    return phase < size ? phase : period - phase;
  }

  /// Doubles what is written at each step.
  void fill(std::byte* target, std::int64_t bytes, const std::byte* value) const {
    std::memcpy(target, value, element_bytes_);
    for (std::int64_t done = element_bytes_; done < bytes; done *= 2) {
      std::memcpy(target + done, target, std::min(done, bytes - done));
    }
  }

  void write(std::size_t axis, const std::byte* source, std::byte* target,
             const std::byte* value) const {
    if (axis == padded_rank_) {
      std::memcpy(target, source, block_bytes_);
      return;
    }

    const auto [cropped, kept, added] = parameters_.margins[axis];
    const std::int64_t size = output_.shape[axis];
    const std::int64_t source_step = input_strides_[axis] * element_bytes_;
    const std::int64_t step = output_.strides[axis] * element_bytes_;
    source += cropped * source_step;

    for (std::int64_t index = 0; index < size;) {
      const bool is_kept = index >= added && index < added + kept;
      const std::int64_t run = (index < added ? added : is_kept ? added + kept : size) - index;

      if (is_kept && axis + 1 == padded_rank_) {
        std::memcpy(target + index * step, source, run * step);
        index += run;
      } else if (!is_kept && parameters_.mode == Mode::constant) {
        fill(target + index * step, run * step, value);
        index += run;
      } else {
        const std::int64_t from = is_kept ? index - added : fold(index - added, kept);
        write(axis + 1, source + from * source_step, target + index * step, value);
        ++index;
      }
    }
  }

  PadParameters parameters_;
  Strides input_strides_;
  Layout output_;
  std::int64_t element_bytes_;

  /// The axes from this one on stay as they are, and so move as one block.
  std::size_t padded_rank_;
  std::int64_t block_bytes_ = element_bytes_;
};

/// Inputs: the data, the pads, the value, and optionally the axes.
class Pad final : public Operation {
 public:
  explicit Pad(const Definition& definition)
      : mode_(
            static_cast<Mode>(definition.choice("mode", {"constant", "reflect", "edge", "wrap"}))) {
  }

  Mode mode() const { return mode_; }

  bool reads_elements(std::size_t input) const override { return input == 1 || input == 3; }

  void infer(Inference& rule) const override {
    rule.require_same_type(0, 2);
    rule.require_one_element(2);
    rule.set_type(rule.dtype(0));
    rule.mark_moved(0);
    rule.mark_moved(2);
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    const auto [before, after] = read_pads(rule);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = shape[axis] + before[axis] + after[axis];
      if (before[axis] == 0 && after[axis] == 0) {
        rule.link_axis(0, axis, axis);
      }
    }
    rule.set_shape(shape);
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<PadKernel>("pad", node.evaluate<&Pad::parameters>("margins"), {0, 2});
  }

 private:
  static std::pair<Dims, Dims> read_pads(const Inference& rule) {
    const std::size_t rank = rule.shape(0).size();
    Contents all_axes;
    while (all_axes.size() < rank) {
      all_axes.emplace_back(std::ssize(all_axes));
    }

    const std::optional<Contents> pads = rule.contents(1);
    const std::optional<Contents> axes = rule.has_input(3) ? rule.numbers(3) : all_axes;
    Dims before;
    before.resize(rank, pads && axes ? 0 : Dim::unknown());
    Dims after = before;

    if (pads && axes) {
      require_equal(std::ssize(*pads), 2 * std::ssize(*axes),
                    "the number of pads and twice that of axes");
      mark_axes(*axes, rank);
      for (std::size_t index = 0; index < axes->size(); ++index) {
        const std::size_t axis = resolve_axis((*axes)[index].value(), rank);
        before[axis] = (*pads)[index];
        after[axis] = (*pads)[axes->size() + index];
      }
    }
    return {before, after};
  }

  PadParameters parameters(const Inference& rule) const {
    const auto [before, after] = read_pads(rule);
    PadParameters result{mode_};

    for (std::size_t axis = 0; axis < before.size(); ++axis) {
      const std::int64_t size = rule.shape(0)[axis].value();
      const std::int64_t padded = (*rule.output().shape)[axis].value();
      const std::int64_t cropped = -std::clamp<std::int64_t>(before[axis].value(), -size, 0);
      const std::int64_t added = std::clamp<std::int64_t>(before[axis].value(), 0, padded);
      const std::int64_t kept = std::min(
          size - cropped + std::clamp<std::int64_t>(after[axis].value(), cropped - size, 0),
          padded - added);

      if (mode_ != Mode::constant && kept == 0 && padded > 0) {
        fail<InputError>("axis {} is empty, so only a constant can pad it", axis);
      }
      result.margins.push_back({cropped, kept, added});
    }
    return result;
  }

  Mode mode_;
};

void expand_pad(Expansion& node) {
  Value* input = node.input(0);
  Value* value = node.optional_input(2);
  if (value == nullptr) {
    value = cast(
        node, node.constant(make_scalar(DataType::float32, node.definition().number("value", 0))),
        input->facts.dtype);
  }
  node.keep_as<Pad>({input, node.input_or_attribute(1, "pads"), value, node.optional_input(3)});
}

void expand_center_crop_pad(Expansion& node) {
  Value* input = node.input(0);
  Value* axes = node.input_or_attribute(2, "axes");
  Value* sizes = sizes_of(node, input);
  if (axes != nullptr) {
    sizes = node.apply("Gather", {sizes, axes});
  }

  // Division truncates, so an odd element is added or cropped at the end.
  const Term growth = Term(node, node.input(1)).to(DataType::int64) - sizes;
  const Term before = growth / 2;
  node.set_output(
      node.apply("Pad", {input, size_list(node, {before, growth - before}), nullptr, axes}));
}

}  // namespace

std::optional<std::vector<std::int64_t>> added_zeros(const Node& node) {
  const auto* pad = node.as<Pad>();
  const auto is_fixed = [](const Value* input) { return input == nullptr || input->is_constant(); };
  if (pad == nullptr || pad->mode() != Mode::constant || !node.inputs[0]->facts.shape ||
      !is_floating(node.inputs[0]->facts.dtype) ||
      !std::ranges::all_of(std::span(node.inputs).subspan(1), is_fixed) ||
      read_numbers(node.inputs[2]->facts.elements)[0] != 0) {
    return std::nullopt;
  }

  // The rule has checked these lists.
  const std::size_t rank = node.inputs[0]->facts.shape->size();
  const std::vector<double> pads = read_numbers(node.inputs[1]->facts.elements);
  const std::size_t count = pads.size() / 2;

  std::vector<double> axes(count);
  std::ranges::iota(axes, 0);
  if (node.inputs.size() > 3 && node.inputs[3] != nullptr) {
    axes = read_numbers(node.inputs[3]->facts.elements);
  }

  std::vector<std::int64_t> zeros(2 * rank);
  for (std::size_t index = 0; index < pads.size(); ++index) {
    if (pads[index] < 0 || pads[index] > std::numeric_limits<std::int32_t>::max()) {
      return std::nullopt;
    }
    zeros[index / count * rank + resolve_axis(static_cast<std::int64_t>(axes[index % count]),
                                              rank)] = static_cast<std::int64_t>(pads[index]);
  }
  return zeros;
}

void register_pad(Registrar& registrar) {
  registrar.add_expansion("Pad", 2, &expand_pad);
  registrar.add_expansion("CenterCropPad", 18, &expand_center_crop_pad);
}

}  // namespace headrace
