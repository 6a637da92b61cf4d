#include "api/output_requests.h"

#include "api/calls/arguments.h"
#include "base/errors.h"

namespace headrace {
namespace {

void check_selection(const Selection& selection, const std::string& name) {
  if (std::ranges::count_if(selection, is_ellipsis) > 1) {
    fail<InputError>("the selection of '{}' has more than one ellipsis", name);
  }

  for (const indexing::Item& item : selection) {
    if (const auto* slice = std::get_if<indexing::Slice>(&item);
        slice != nullptr && slice->step == 0) {
      fail<InputError>("the selection of '{}' has a step of 0", name);
    }
  }
}

/// Axes that are taken whole keep their sizes or names.
std::vector<Dimension> selected_shape(const std::vector<Dimension>& shape,
                                      const Selection& selection) {
  std::vector<Dimension> result;
  auto next = shape.begin();

  for (auto item = selection.begin(); item != selection.end() && next != shape.end(); ++item) {
    if (is_ellipsis(*item)) {
      while (shape.end() - next >= selection.end() - item) {
        result.push_back(*next++);
      }
      continue;
    }

    if (const auto* slice = std::get_if<indexing::Slice>(&*item)) {
      result.push_back(takes_all(*slice) ? *next : Dimension());
    }
    ++next;
  }

  result.insert(result.end(), next, shape.end());
  return result;
}

}  // namespace

OutputRequests request_outputs(const LoadOptions& options, std::span<ValueInfo> outputs) {
  if (options.skip_padding && !options.optimize) {
    fail<InputError>("skip_padding needs the rewrites, which find the mask, but optimize is off");
  }

  OutputRequests requests{.count = outputs.size(), .skips_padding = options.skip_padding};
  const NameIndex names(outputs, "output");

  for (const auto& [name, selection] : options.select) {
    check_selection(selection, name);

    const std::size_t index = names.at(name);
    requests.selections[index] = selection;
    if (auto& shape = outputs[index].shape) {
      shape = selected_shape(*shape, selection);
    }
  }
  return requests;
}

}  // namespace headrace
