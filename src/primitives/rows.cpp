#include "primitives/rows.h"

#include <limits>

namespace headrace {
namespace {

Range inside_input(const WindowAxis& axis, std::int64_t first, std::int64_t end) {
  return Range::between(std::max<std::int64_t>(first, 0), std::min(end, axis.input));
}

Range read_by(const WindowAxis& axis, Range outputs) {
  return inside_input(axis, axis.locate(outputs.first, 0),
                      axis.locate(outputs.end() - 1, axis.taps - 1) + 1);
}

WindowAxis narrowed(WindowAxis axis, Range outputs) {
  const Range inputs = read_by(axis, outputs);
  axis.padding_before = inputs.first - axis.locate(outputs.first, 0);
  axis.padding_after = inputs.end() == axis.input ? axis.padding_after : 0;
  axis.input = inputs.count;
  axis.output = outputs.count;
  return axis;
}

/// It never starts after the first output, which would take a negative padding.
Range read_by_transposed(const WindowAxis& axis, Range outputs) {
  const std::int64_t start = outputs.first + axis.padding_before;
  const std::int64_t first =
      divide_up(std::max<std::int64_t>(start - axis.reach(), 0), axis.stride);
  return inside_input(axis, std::min(first, start / axis.stride),
                      (start + outputs.count - 1) / axis.stride + 1);
}

WindowAxis narrowed_transposed(WindowAxis axis, Range outputs) {
  const Range inputs = read_by_transposed(axis, outputs);
  axis.padding_before = outputs.first - axis.locate(inputs.first, 0);
  axis.input = inputs.count;
  axis.output = outputs.count;
  axis.padding_after =
      std::max<std::int64_t>(axis.locate(axis.input - 1, axis.taps - 1) + 1 - axis.output, 0);
  return axis;
}

Range before_pool(const SeparableParameters& parameters, Range pooled) {
  return {pooled.first * parameters.pool[0], pooled.count * parameters.pool[0]};
}

/// Calls `visit` with the place in the tables of each tap of those outputs, tap by tap.
template <class Visitor>
void for_each_entry(const ResampleAxis& axis, Range outputs, const Visitor& visit) {
  const std::int64_t size = std::ssize(axis.indices) / axis.taps;

  for (std::int64_t tap = 0; tap < axis.taps; ++tap) {
    for (std::int64_t output = outputs.first; output < outputs.end(); ++output) {
      visit(tap * size + output);
    }
  }
}

}  // namespace

Range rows_needed(const ConvolutionParameters& whole, Range computed) {
  return whole.is_transposed ? read_by_transposed(whole.window[0], computed)
                             : read_by(whole.window[0], computed);
}

ConvolutionParameters for_rows(const ConvolutionParameters& whole, Range computed) {
  const WindowAxis& rows = whole.window[0];

  ConvolutionParameters parameters = whole;
  parameters.part_of = whole.part_of.value_or(rows);
  parameters.window[0] =
      whole.is_transposed ? narrowed_transposed(rows, computed) : narrowed(rows, computed);
  return parameters;
}

Range rows_needed(const SeparableParameters& whole, Range computed) {
  return rows_needed(whole.depthwise, before_pool(whole, computed));
}

SeparableParameters for_rows(const SeparableParameters& whole, Range computed) {
  SeparableParameters parameters = whole;
  parameters.depthwise = for_rows(whole.depthwise, before_pool(whole, computed));
  return parameters;
}

Range rows_needed(const PoolParameters& whole, Range computed) {
  return read_by(whole.window[0], computed);
}

PoolParameters for_rows(const PoolParameters& whole, Range computed) {
  PoolParameters parameters = whole;
  parameters.window[0] = narrowed(whole.window[0], computed);
  return parameters;
}

Range rows_needed(const ResampleParameters& whole, Range computed) {
  const ResampleAxis& rows = whole.axes[row_axis];
  if (rows.taps == 0) {
    return computed;
  }

  std::int64_t first = std::numeric_limits<std::int64_t>::max();
  std::int64_t last = 0;
  for_each_entry(rows, computed, [&](std::int64_t entry) {
    first = std::min<std::int64_t>(first, rows.indices[entry]);
    last = std::max<std::int64_t>(last, rows.indices[entry]);
  });
  return Range::between(first, last + 1);
}

ResampleParameters for_rows(const ResampleParameters& whole, Range computed) {
  const ResampleAxis& rows = whole.axes[row_axis];
  if (rows.taps == 0) {
    return whole;
  }

  const auto within_part = [&](std::int64_t row) {
    return std::clamp<std::int64_t>(row - computed.first, 0, computed.count);
  };
  ResampleAxis part{.taps = rows.taps,
                    .first_inside = within_part(rows.first_inside),
                    .end_inside = within_part(rows.end_inside)};

  const auto origin = static_cast<std::int32_t>(rows_needed(whole, computed).first);
  for_each_entry(rows, computed, [&](std::int64_t entry) {
    part.indices.push_back(rows.indices[entry] - origin);
    if (whole.interpolates) {
      part.weights.push_back(rows.weights[entry]);
    }
  });

  ResampleParameters parameters = whole;
  parameters.axes[row_axis] = std::move(part);
  return parameters;
}

}  // namespace headrace
