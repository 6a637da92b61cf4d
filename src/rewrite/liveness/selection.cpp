#include <limits>

#include "base/elements.h"
#include "ops/shape/axes.h"
#include "rewrite/liveness/liveness.h"
#include "rewrite/matching/replacement.h"

namespace headrace {
namespace {

Term sliced_like_numpy(Insertion& added, Term term, std::int64_t axis, indexing::Slice slice) {
  constexpr std::int64_t no_end = std::numeric_limits<std::int64_t>::max();

  // ONNX clamps the start of a backward slice in another way, but goes forward as NumPy does.
  if (slice.step < 0) {
    const auto mirrored = [](std::optional<std::int64_t> index) {
      return index ? std::optional(~*index) : std::nullopt;
    };
    term = reverse_axis(term, axis);
    slice = {mirrored(slice.start), mirrored(slice.stop), -std::max(slice.step, -no_end)};
  }

  if (takes_all(slice)) {
    return term;
  }

  const auto list = [&](std::int64_t number) { return added.sizes(Dims{number}); };
  return term.apply("Slice", {list(slice.start.value_or(0)), list(slice.stop.value_or(no_end)),
                              list(axis), list(slice.step)});
}

Term selected(Insertion& added, Term term, const Selection& selection) {
  const std::int64_t count = std::ssize(selection);
  const std::int64_t ellipsis = std::ranges::find_if(selection, is_ellipsis) - selection.begin();
  const std::int64_t axes = count - (ellipsis < count ? 1 : 0);

  if (const std::optional<Dims>& shape = term.facts().shape; shape && axes > std::ssize(*shape)) {
    fail<InputError>("it indexes {} axes, but the output has {}", axes, shape->size());
  }

  const auto take = [&](const indexing::Item& item, std::int64_t axis) {
    if (const auto* index = std::get_if<std::int64_t>(&item)) {
      term = take_along(term, axis, added.constant(make_tensor(DataType::int64, {}, {*index})));
    } else {
      term = sliced_like_numpy(added, term, axis, std::get<indexing::Slice>(item));
    }
  };

  // Outwards from the ellipsis, so that an axis which is dropped moves none that is still to come.
  for (std::int64_t index = ellipsis; index-- > 0;) {
    take(selection[index], index);
  }
  for (std::int64_t index = ellipsis + 1; index < count; ++index) {
    take(selection[index], index - count);
  }
  return term;
}

}  // namespace

FlatSet<const Origin*> select_from_outputs(Graph& graph, const Target& target,
                                           const std::map<std::size_t, Selection>& selections) {
  FlatSet<const Origin*> origins;

  for (const auto& [index, selection] : selections) {
    const auto [name, value] = graph.outputs()[index];
    const Origin* origin = graph.add_origin({name, "select"});
    origins.insert(origin);

    try {
      if (!value->facts.is_array()) {
        fail<InputError>("the output is no plain tensor");
      }
      Insertion added(graph, nullptr, {origin}, target);
      graph.set_output(index, selected(added, added.term(value), selection));
    } catch (Error& error) {
      add_context(error, fmt::format("the selection of '{}'", name));
      throw;
    }
  }
  return origins;
}

}  // namespace headrace
