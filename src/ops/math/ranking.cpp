#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>

#include "base/checkpoint.h"
#include "base/data_types.h"
#include "ops/host_operation.h"
#include "ops/math/lines.h"
#include "ops/math/total_order.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

using scalar::is_nan;

struct RankingParameters {
  std::int64_t axis = 0;
  bool wants_largest = true;

  /// Among equals, whether the last comes first.
  bool prefers_last = false;

  /// Whether NaN comes first among the smallest too, as in NumPy's argmin.
  bool prefers_nan = false;

  auto operator<=>(const RankingParameters&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// The indices of the best elements along an axis, best first. Inputs: the data, and how many.
class Ranking final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "Ranking";

  explicit Ranking(const RankingParameters& parameters) : parameters_(parameters) {}

  auto identity() const { return std::tie(parameters_); }

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    visit_native_type(rule.dtype(0), [](auto /*type*/) {});
    rule.set_type(DataType::int64);
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    const std::size_t axis = resolve_axis(parameters_.axis, shape.size());
    const Dim count = rule.scalar(1);
    if (const Dim rest = shape[axis] - count; rest.is_number() && rest.value() < 0) {
      fail<InputError>("{} elements cannot be taken from an axis of size {}", to_string(count),
                       to_string(shape[axis]));
    }

    shape[axis] = count;
    rule.set_shape(shape);
    rule.link_axes_but(0, axis);
  }

 private:
  std::string_view kernel_name() const override { return "rank"; }

  std::size_t workspace_bytes(const Operands& operands) const override {
    return Lines(operands.output().shape, parameters_.axis).length * sizeof(std::int64_t);
  }

  void compute(const HostLaunch& launch) const override {
    const Lines lines(launch.input_layout(0).shape, parameters_.axis);
    const std::span best(reinterpret_cast<std::int64_t*>(launch.workspace), launch.integers(1)[0]);

    visit_native_type(launch.input_layout(0).dtype, [&]<class T>(T /*type*/) {
      lines.for_each(std::ssize(best), [&](std::int64_t from, std::int64_t to) {
        const T* line = launch.input<T>(0) + from;
        auto* output = launch.output<std::int64_t>() + to;
        if (parameters_.wants_largest) {
          rank(lines, line, std::greater<T>(), best, output);
        } else {
          rank(lines, line, std::less<T>(), best, output);
        }
      });
    });
  }

  template <class T>
  bool precedes(T first, T second, std::int64_t left, std::int64_t right) const {
    if (first == second || (is_nan(first) && is_nan(second))) {
      return parameters_.prefers_last ? left > right : left < right;
    }
    const bool is_descending =
        parameters_.wants_largest || (parameters_.prefers_nan && (is_nan(first) || is_nan(second)));
    return ranks_below(first, second) != is_descending;
  }

  /// The first of the best, or nothing if there is a NaN. It has no branch on each new best, which
  /// in a short line would often be guessed wrong.
  template <class T, class Beats>
  static std::optional<std::int64_t> find_best_number(Lines lines, const T* line, Beats beats) {
    std::int64_t best = 0;
    T extreme = *line;

    for (std::int64_t index = 0; index < lines.length; ++index) {
      const T value = line[index * lines.stride];
      if (is_nan(value)) {
        return std::nullopt;
      }
      best = std::max(best, index * beats(value, extreme));
      extreme = std::min(extreme, value, beats);
    }
    return best;
  }

  /// Keeps the best so far in a heap, whose top is the last of them. `beats` decides between most
  /// numbers, and leaves ties and NaN to `precedes`.
  template <class T, class Beats>
  void rank(Lines lines, const T* line, Beats beats, std::span<std::int64_t> best,
            std::int64_t* output) const {
    // Past this length, new bests are rare enough for a branch to be faster.
    constexpr std::int64_t longest_short_line = 256;

    if (best.size() == 1 && lines.length <= longest_short_line && !parameters_.prefers_last) {
      if (const std::optional index = find_best_number(lines, line, beats)) {
        *output = *index;
        return;
      }
    }

    Pacer pacer;
    const auto comes_first = [&](std::int64_t left, std::int64_t right) {
      pacer.advance(1);
      const T first = line[left * lines.stride];
      const T second = line[right * lines.stride];
      return beats(first, second) ||
             (!beats(second, first) && precedes(first, second, left, right));
    };

    std::iota(best.begin(), best.end(), 0);
    std::ranges::make_heap(best, comes_first);

    const auto [outer, length, stride] = lines;
    T last = line[best.front() * stride];
    for (std::int64_t index = std::ssize(best); index < length; ++index) {
      if (beats(last, line[index * stride]) || !comes_first(index, best.front())) {
        continue;
      }

      std::ranges::pop_heap(best, comes_first);
      best.back() = index;
      std::ranges::push_heap(best, comes_first);
      last = line[best.front() * stride];
    }

    std::ranges::sort(best, comes_first);
    for (std::int64_t index = 0; index < std::ssize(best); ++index) {
      output[index * stride] = best[index];
    }
  }

  RankingParameters parameters_;
};

void expand_top_k(Expansion& node) {
  const Definition& definition = node.definition();
  const std::int64_t axis = definition.integer("axis", -1);
  Value* count = definition.opset < 10 ? node.integers({definition.required<std::int64_t>("k")})
                                       : node.input(1);

  // Sorted results serve where any order will do.
  definition.ignore({"sorted"});

  Value* indices =
      node.apply(Ranking({axis, definition.flag("largest", true)}), {node.input(0), count});
  node.set_outputs(
      {node.apply("GatherElements", {node.input(0), indices}, {{"axis", axis}}), indices});
}

void expand_arg_extreme(Expansion& node) {
  const Definition& definition = node.definition();
  const std::int64_t axis = definition.integer("axis", 0);
  const Ranking best(
      {axis, definition.type == "ArgMax", definition.flag("select_last_index"), true});

  Value* index = node.apply(best, {node.input(0), node.integers({1})});
  const bool keeps_axis = definition.flag("keepdims", true);
  node.set_output(keeps_axis ? index : node.apply("Squeeze", {index, node.integers({axis})}));
}

}  // namespace

void register_ranking(Registrar& registrar) {
  registrar.discontinuous().add_expansion("ArgMax", 1, &expand_arg_extreme);
  registrar.discontinuous().add_expansion("ArgMin", 1, &expand_arg_extreme);
  registrar.discontinuous().add_expansion("TopK", 1, &expand_top_k);
}

}  // namespace headrace
