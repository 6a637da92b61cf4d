#include <algorithm>
#include <cmath>

#include "base/checkpoint.h"
#include "ops/host_operation.h"
#include "ops/math/total_order.h"
#include "ops/registrar.h"
#include "platform/wide_vectors.h"

namespace headrace {
namespace {

enum Input : std::uint8_t { boxes, scores, most_per_class, overlap_threshold, score_threshold };

/// The lower and upper bound along each of two axes.
struct Box {
  std::array<float, 2> lower;
  std::array<float, 2> upper;

  float area() const { return (upper[0] - lower[0]) * (upper[1] - lower[1]); }
};

/// The boxes that are chosen so far, in groups that a candidate is compared with in vectors.
class ChosenBoxes {
 public:
  static std::size_t room_bytes(std::int64_t most) {
    return divide_up(most, group_size) * sizeof(Group);
  }

  explicit ChosenBoxes(std::byte* room) : groups_(reinterpret_cast<Group*>(room)) {}

  std::int64_t count() const { return count_; }

  void add(const Box& box) {
    Group& group = groups_[count_ / group_size];
    const std::int64_t member = count_++ % group_size;

    // Empty boxes fill the rest, and overlap nothing.
    if (member == 0) {
      group = {};
    }
    for (std::size_t axis = 0; axis < 2; ++axis) {
      group.lower[axis][member] = box.lower[axis];
      group.upper[axis][member] = box.upper[axis];
    }
    group.areas[member] = box.area();
  }

  /// Whether the intersection over the union with any of them is more than `threshold`.
  bool overlap(const Box& box, float threshold) const {
    for (std::int64_t first = 0; first < count_; first += group_size) {
      const Group& group = groups_[first / group_size];
      int overlaps = 0;

      for (int member = 0; member < group_size; ++member) {
        const auto side = [&](std::size_t axis) {
          const float upper = group.upper[axis][member];
          const float lower = group.lower[axis][member];
          return (upper < box.upper[axis] ? upper : box.upper[axis]) -
                 (lower > box.lower[axis] ? lower : box.lower[axis]);
        };
        const float shared = side(0) * side(1);
        const float ratio = shared / (box.area() + group.areas[member] - shared);
        overlaps |= int{side(0) > 0} & int{side(1) > 0} & int{ratio > threshold};
      }
      if (overlaps != 0) {
        return true;
      }
    }
    return false;
  }

 private:
  static constexpr std::int64_t group_size = 32;

  struct Group {
    using Numbers = std::array<float, group_size>;

    std::array<Numbers, 2> lower;
    std::array<Numbers, 2> upper;
    Numbers areas;
  };

  Group* groups_;
  std::int64_t count_ = 0;
};

using Candidate = RankedIndex<std::uint64_t>;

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

  /// A list is one class of one sample.
  static std::int64_t lists_in(const Layout& merits) { return merits.shape[0] * merits.shape[1]; }

  /// How many each list has chosen.
  std::size_t workspace_bytes(const Operands& operands) const override {
    return lists_in(operands.input(scores)) * sizeof(std::int64_t);
  }

  static std::int64_t rows_of_each(std::int64_t lists, const Layout& output) {
    return lists == 0 ? 0 : output.shape[0] / lists;
  }

  /// The candidates, and then the chosen boxes.
  Scratch scratch(const Operands& operands) const override {
    const std::int64_t count = operands.input(scores).shape[2];
    const std::int64_t lists = lists_in(operands.input(scores));
    if (count > std::numeric_limits<std::uint32_t>::max()) {
      fail<UnsupportedError>("it takes fewer than 2^32 boxes, but has {}", count);
    }

    const std::int64_t most = rows_of_each(lists, operands.output());
    return {count * sizeof(std::uint64_t) + ChosenBoxes::room_bytes(most), lists};
  }

  void compute(const HostLaunch& launch) const override {
    const float threshold = *launch.input<float>(overlap_threshold);
    if (!(threshold >= 0 && threshold <= 1)) {
      fail<InputError>("'iou_threshold' must be from 0 to 1, but is {}", threshold);
    }

    const Layout& merits = launch.input_layout(scores);
    const std::int64_t lists = lists_in(merits);
    const std::int64_t most = rows_of_each(lists, launch.output_layout());
    auto* counts = reinterpret_cast<std::int64_t*>(launch.workspace);
    auto* rows = launch.output<std::int64_t>(0);

    // Each list writes to its own share of the rows, and the gaps are closed afterwards.
    launch.threads.for_each(
        lists, work_of(2, merits.shape[2] + 100), [&](std::int64_t list, int slot) {
          counts[list] = choose(launch, list, launch.scratch(slot),
                                {rows + 3 * most * list, rows + 3 * most * (list + 1)});
        });

    std::int64_t total = 0;
    for (std::int64_t list = 0; list < lists; total += counts[list++]) {
      if (total < most * list) {
        const std::int64_t* own = rows + 3 * most * list;
        std::copy(own, own + 3 * counts[list], rows + 3 * total);
      }
    }
    *launch.output<std::int64_t>(1) = total;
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

  /// The boxes that score enough, in any order. A score of NaN never does.
  static std::span<std::uint64_t> find_candidates(const HostLaunch& launch, std::int64_t list,
                                                  std::uint64_t* room) {
    const std::int64_t count = launch.input_layout(scores).shape[2];
    const float* merits = launch.input<float>(scores) + list * count;
    const auto* given = launch.optional_input<float>(score_threshold);
    const float threshold = given != nullptr ? *given : 0;

    std::size_t found = 0;
    for (std::int64_t box = 0; box < count; ++box) {
      if (given != nullptr ? merits[box] > threshold : !std::isnan(merits[box])) {
        room[found++] = Candidate::of(order_key(merits[box]), box);
      }
    }
    return {room, found};
  }

  /// Fills the first of `rows`, and returns how many.
  std::int64_t choose(const HostLaunch& launch, std::int64_t list, std::byte* scratch,
                      std::span<std::int64_t> rows) const {
    const Shape& shape = launch.input_layout(scores).shape;
    const std::int64_t sample = list / shape[1];
    const float* corners = launch.input<float>(boxes) + sample * shape[2] * 4;
    const float threshold = *launch.input<float>(overlap_threshold);

    // Often only the best few are looked at, so they are not sorted.
    std::span heap = find_candidates(launch, list, reinterpret_cast<std::uint64_t*>(scratch));
    std::ranges::make_heap(heap);

    ChosenBoxes chosen(scratch + shape[2] * sizeof(std::uint64_t));
    Pacer pacer;
    for (; !heap.empty() && !rows.empty(); heap = heap.first(heap.size() - 1)) {
      pacer.advance(16 + chosen.count());
      std::ranges::pop_heap(heap);
      const std::int64_t index = Candidate::index_in(heap.back());
      const Box box = box_at(corners + 4 * index);

      bool is_suppressed = false;
      with_wide_vectors([&] { is_suppressed = chosen.overlap(box, threshold); });
      if (!is_suppressed) {
        chosen.add(box);
        std::ranges::copy(std::array{sample, list % shape[1], index}, rows.begin());
        rows = rows.subspan(3);
      }
    }
    return chosen.count();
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
