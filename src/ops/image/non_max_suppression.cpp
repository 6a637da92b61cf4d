#include <algorithm>
#include <cmath>

#include "base/checkpoint.h"
#include "ops/host_operation.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

enum Input : std::uint8_t { boxes, scores, most_per_class, overlap_threshold, score_threshold };

/// The lower and upper bound along each of two axes.
struct Box {
  std::array<float, 2> lower;
  std::array<float, 2> upper;

  float area() const { return (upper[0] - lower[0]) * (upper[1] - lower[1]); }
};

/// The intersection over the union.
float overlap(const Box& first, const Box& second) {
  float shared = 1;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    shared *= std::max(std::min(first.upper[axis], second.upper[axis]) -
                           std::max(first.lower[axis], second.lower[axis]),
                       0.0F);
  }
  return shared > 0 ? shared / (first.area() + second.area() - shared) : 0;
}

/// Inputs: those of `Input`; the last is optional.
/// Outputs: a row of sample, class and box for as many as could be chosen, and how many were.
class Suppression final : public HostOperation {
 public:
  explicit Suppression(const Definition& definition)
      : is_centered_(definition.flag("center_point_box")) {}

  bool reads_elements(std::size_t input) const override { return input == most_per_class; }

  void infer(Inference& rule) const override {
    for (std::size_t input = 0; rule.has_input(input); ++input) {
      rule.require_type(input, {input == most_per_class ? DataType::int64 : DataType::float32});
      if (input >= most_per_class) {
        rule.require_one_element(input);
      }
    }

    rule.set_type(DataType::int64, 0);
    rule.set_type(DataType::int64, 1);
    rule.set_shape({rule.has_ranks() ? capacity(rule) : Dim::unknown(), 3}, 0);
    rule.set_shape({1}, 1);
  }

 private:
  static Dim capacity(const Inference& rule) {
    const Dims& corners = rule.shape(boxes);
    const Dims& merits = rule.shape(scores);
    require_rank(corners, 3, "the boxes");
    require_rank(merits, 3, "the scores");
    require_equal(corners[2], 4, "the numbers given and needed for a box");

    const Dim batch = require_equal(corners[0], merits[0], "the batch sizes");
    const Dim count = require_equal(corners[1], merits[2], "the counts of boxes and of scores");
    const Dim most = rule.scalar(most_per_class);
    return count.is_number() && most.is_number()
               ? batch * merits[1] * std::clamp<std::int64_t>(most.value(), 0, count.value())
               : Dim::unknown();
  }

  std::string_view kernel_name() const override { return "non_max_suppression"; }

  std::size_t workspace_bytes(const Operands& operands) const override {
    return operands.input(scores).shape[2] * sizeof(std::int64_t);
  }

  void compute(const HostLaunch& launch) const override {
    const Shape& shape = launch.input_layout(scores).shape;
    const float threshold = *launch.input<float>(overlap_threshold);
    if (!(threshold >= 0 && threshold <= 1)) {
      fail<InputError>("'iou_threshold' must be from 0 to 1, but is {}", threshold);
    }

    auto* row = launch.output<std::int64_t>(0);
    for (std::int64_t sample = 0; sample < shape[0]; ++sample) {
      for (std::int64_t label = 0; label < shape[1]; ++label) {
        checkpoint();
        for (const std::int64_t box : choose(launch, sample, label)) {
          row = std::ranges::copy(std::array{sample, label, box}, row).out;
        }
      }
    }
    *launch.output<std::int64_t>(1) = (row - launch.output<std::int64_t>(0)) / 3;
  }

  Box box_at(const float* numbers) const {
    Box box{};
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const float first = numbers[axis];
      const float second = numbers[axis + 2];
      box.lower[axis] = is_centered_ ? first - second / 2 : std::min(first, second);
      box.upper[axis] = is_centered_ ? first + second / 2 : std::max(first, second);
    }
    return box;
  }

  /// The boxes that score enough, best first, in the workspace. A score of NaN never does.
  static std::span<std::int64_t> rank(const HostLaunch& launch, const float* merits) {
    auto* order = reinterpret_cast<std::int64_t*>(launch.workspace);
    const auto* threshold = launch.optional_input<float>(score_threshold);

    std::size_t count = 0;
    for (std::int64_t box = 0; box < launch.input_layout(scores).shape[2]; ++box) {
      if (threshold != nullptr ? merits[box] > *threshold : !std::isnan(merits[box])) {
        order[count++] = box;
      }
    }

    std::sort(order, order + count, [&](std::int64_t left, std::int64_t right) {
      return merits[left] != merits[right] ? merits[left] > merits[right] : left < right;
    });
    return {order, count};
  }

  std::span<const std::int64_t> choose(const HostLaunch& launch, std::int64_t sample,
                                       std::int64_t label) const {
    const Shape& shape = launch.input_layout(scores).shape;
    const float* corners = launch.input<float>(boxes) + sample * shape[2] * 4;
    const std::span order =
        rank(launch, launch.input<float>(scores) + (sample * shape[1] + label) * shape[2]);

    // Those chosen gather at the front.
    std::int64_t count = 0;
    Pacer pacer;
    for (const std::int64_t candidate : order) {
      if (count >= *launch.input<std::int64_t>(most_per_class)) {
        break;
      }

      pacer.advance(count);
      const Box box = box_at(corners + 4 * candidate);
      const auto suppresses = [&](std::int64_t chosen) {
        return overlap(box, box_at(corners + 4 * chosen)) > *launch.input<float>(overlap_threshold);
      };
      if (std::ranges::none_of(order.first(count), suppresses)) {
        order[count++] = candidate;
      }
    }
    return order.first(count);
  }

  bool is_centered_;
};

void expand_non_max_suppression(Expansion& node) {
  const auto given_or = [&](Input input, Value* fallback) {
    return node.optional_input(input) != nullptr ? node.input(input) : fallback;
  };
  const std::vector inputs = {node.input(boxes), node.input(scores),
                              given_or(most_per_class, node.integers({0})),
                              given_or(overlap_threshold, node.scalar(node.input(scores), 0)),
                              node.optional_input(score_threshold)};

  const std::vector<Value*> padded =
      node.add_unique(std::make_shared<const Suppression>(node.definition()), inputs, 2);
  node.set_output(node.apply("Slice", {padded[0], node.integers({0}), padded[1]}));
}

}  // namespace

void register_non_max_suppression(Registrar& registrar) {
  registrar.add_expansion("NonMaxSuppression", 10, &expand_non_max_suppression);
}

}  // namespace headrace
