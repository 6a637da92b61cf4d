#include "base/data_types.h"
#include "ops/host_operation.h"
#include "ops/math/lines.h"
#include "ops/math/selection.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

struct RankingParameters {
  std::int64_t axis = 0;
  bool wants_largest = true;

  /// Among equals, whether the last comes first. It is only for a ranking of one.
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
    rule.require_type(0, {DataType::float32, DataType::float64, DataType::int32, DataType::int64,
                          DataType::uint64});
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

  /// For keys or indices of more than 32 bits.
  using LongEntry = unsigned __int128;

  enum class Method : std::uint8_t { one, lanes, many };

  Method method_for(const Lines& lines, std::int64_t chosen) const {
    // Along a dense line, few elements are among the best so far, and the rest cost less.
    const std::int64_t longest_for_lanes = chosen == 1 ? 24 : 16 * chosen;

    const bool fits_lanes = chosen <= LaneSelection<float>::most_chosen &&
                            lines.length <= LaneSelection<float>::longest_line;
    if (fits_lanes && (lines.stride == 1 ? lines.length <= longest_for_lanes && lines.outer >= 8
                                         : lines.stride >= 4)) {
      return Method::lanes;
    }
    return chosen == 1 && lines.stride == 1 ? Method::one : Method::many;
  }

  static bool needs_long_entries(DataType dtype, const Lines& lines) {
    return size_of(dtype) > 4 || lines.length > std::numeric_limits<std::uint32_t>::max();
  }

  Scratch scratch(const Operands& operands) const override {
    const Lines lines(operands.input(0).shape, parameters_.axis);
    const std::int64_t chosen = Lines(operands.output().shape, parameters_.axis).length;
    if (chosen == 0 || method_for(lines, chosen) != Method::many) {
      return {};
    }

    const std::size_t entry_bytes = needs_long_entries(operands.input(0).dtype, lines) ? 16 : 8;
    return {selection_room(lines.length, chosen) * entry_bytes, lines.count()};
  }

  void compute(const HostLaunch& launch) const override {
    switch (launch.input_layout(0).dtype) {
      case DataType::float32:
        return rank<float>(launch);
      case DataType::float64:
        return rank<double>(launch);
      case DataType::int32:
        return rank<std::int32_t>(launch);
      case DataType::int64:
        return rank<std::int64_t>(launch);
      default:
        return rank<std::uint64_t>(launch);
    }
  }

  /// What all the methods need.
  template <class T>
  struct Job {
    Lines lines;
    std::int64_t chosen;
    RankingKeys<T> keys;
    const T* input;
    std::int64_t* output;

    const T* line(std::int64_t index) const { return input + lines.offset(index, lines.length); }

    std::int64_t* results(std::int64_t index) const { return output + lines.offset(index, chosen); }
  };

  template <class T>
  void rank(const HostLaunch& launch) const {
    const bool flips = !parameters_.wants_largest;
    const Job<T> job{{launch.input_layout(0).shape, parameters_.axis},
                     launch.integers(1)[0],
                     {flips ? -1 : 0, flips && parameters_.prefers_nan ? -1 : 0},
                     launch.input<T>(0),
                     launch.output<std::int64_t>()};
    const Lines& lines = job.lines;
    const Method method = method_for(lines, job.chosen);
    const double cycles =
        work_of(lines.length) + work_of(job.chosen, method == Method::many ? 100 : 4);

    launch.threads.share(job.chosen == 0 ? 0 : lines.count(), cycles, [&](Range some, int slot) {
      if (method == Method::one) {
        rank_one(job, some);
      } else if (method == Method::lanes) {
        rank_in_lanes(job, some);
      } else if (needs_long_entries(data_type_of<T>, lines)) {
        rank_many(job, some, launch.scratch<LongEntry>(slot));
      } else if constexpr (sizeof(T) <= 4) {
        rank_many(job, some, launch.scratch<std::uint64_t>(slot));
      }
    });
  }

  template <class T>
  void rank_one(const Job<T>& job, Range some) const {
    with_wide_vectors([&] {
      for (std::int64_t line = some.first; line < some.end(); ++line) {
        job.output[line] = select_one(std::span(job.line(line), job.lines.length), job.keys,
                                      parameters_.prefers_last);
      }
    });
  }

  template <class T>
  void rank_in_lanes(const Job<T>& job, Range some) const {
    const Lines& lines = job.lines;
    const std::int64_t line_stride = lines.stride == 1 ? lines.length : 1;
    const std::int64_t result_stride = lines.stride == 1 ? job.chosen : 1;

    for (std::int64_t first = some.first, count = 0; first < some.end(); first += count) {
      const std::int64_t in_a_row = lines.stride == 1 ? lines.outer : lines.stride;
      count =
          std::min({LaneSelection<T>::most_lines, some.end() - first, in_a_row - first % in_a_row});

      LaneSelection<T> selection(count, job.chosen);
      const T* input = job.line(first);
      std::int64_t* results = job.results(first);

      with_wide_vectors([&] {
        for (std::int64_t step = 0; step < lines.length; ++step) {
          const std::int64_t index = parameters_.prefers_last ? lines.length - 1 - step : step;
          selection.add(input + index * lines.stride, line_stride, job.keys,
                        static_cast<OrderKey<T>>(index));
        }
      });

      for (std::int64_t place = 0; place < job.chosen; ++place) {
        for (std::int64_t line = 0; line < count; ++line) {
          results[line * result_stride + place * lines.stride] = selection.index(line, place);
        }
      }
    }
  }

  template <class T, class Bits>
  void rank_many(const Job<T>& job, Range some, Bits* room) const {
    const std::int64_t length = job.lines.length;
    const std::int64_t stride = job.lines.stride;
    const std::span entries(room, selection_room(length, job.chosen));

    // Backwards, the last among equals is the earliest.
    const std::int64_t origin = parameters_.prefers_last ? length - 1 : 0;
    const std::int64_t direction = parameters_.prefers_last ? -1 : 1;

    for (std::int64_t line = some.first; line < some.end(); ++line) {
      with_wide_vectors([&] {
        select_many(job.line(line) + origin * stride, length, direction * stride, job.keys,
                    entries);
      });
      sort_best(entries, job.chosen);

      std::int64_t* results = job.results(line);
      for (std::int64_t place = 0; place < job.chosen; ++place) {
        results[place * stride] = origin + direction * RankedIndex<Bits>::index_in(entries[place]);
      }
    }
  }

  RankingParameters parameters_;
};

/// The first input, in a type that is ranked.
Value* ranked_input(Expansion& node) {
  Value* input = node.input(0);
  const DataType dtype = input->facts.dtype;
  visit_native_type(dtype, [](auto /*type*/) {});

  if (size_of(dtype) < 4) {
    return cast(node, input, DataType::int32);
  }
  return dtype == DataType::uint32 ? cast(node, input, DataType::int64) : input;
}

void expand_top_k(Expansion& node) {
  const Definition& definition = node.definition();
  const std::int64_t axis = definition.integer("axis", -1);
  Value* count = definition.opset < 10 ? node.integers({definition.required<std::int64_t>("k")})
                                       : node.input(1);

  // Sorted results serve where any order will do.
  definition.ignore({"sorted"});

  Value* indices =
      node.apply(Ranking({axis, definition.flag("largest", true)}), {ranked_input(node), count});
  node.set_outputs(
      {node.apply("GatherElements", {node.input(0), indices}, {{"axis", axis}}), indices});
}

void expand_arg_extreme(Expansion& node) {
  const Definition& definition = node.definition();
  const std::int64_t axis = definition.integer("axis", 0);
  const Ranking best(
      {axis, definition.type == "ArgMax", definition.flag("select_last_index"), true});

  Value* index = node.apply(best, {ranked_input(node), node.integers({1})});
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
