#include "regions.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"

namespace headrace::python {
namespace {

using namespace nb::literals;

PythonCode slicing_record(const char* name) {
  return {"headrace._slicing", name};
}

nb::tuple tuple_of(const Shape& sizes) {
  return nb::tuple(nb::cast(std::vector(sizes.begin(), sizes.end())));
}

template <class Item, class Convert>
nb::list list_of(const std::vector<Item>& items, const Convert& convert) {
  nb::list list;
  for (const Item& item : items) {
    list.append(convert(item));
  }
  return list;
}

nb::object name_to_python(const std::string& name) {
  return to_python(name);
}

nb::object operand_to_python(const Plan::Region::Operand& operand) {
  return slicing_record("Operand")(tuple_of(operand.shape), tuple_of(operand.strides));
}

nb::object node_to_python(const Plan::Region::Node& node) {
  return slicing_record("SlicedNode")(to_python(node.name), list_of(node.inputs, operand_to_python),
                                      list_of(node.outputs, operand_to_python));
}

nb::object slices_to_python(const Plan::Region::Slices& slices) {
  return slicing_record("Slices")(slices.origins, list_of(slices.nodes, node_to_python));
}

nb::object region_to_python(const Plan::Region& region) {
  return slicing_record("Region")(
      "kind"_a = region.kind, "is_inner"_a = region.is_inner,
      "nodes"_a = list_of(region.nodes, name_to_python), "axis"_a = region.axis,
      "extent"_a = region.extent, "bytes_per_index"_a = region.bytes_per_index,
      "shared_bytes"_a = region.shared_bytes, "slice_size"_a = region.slice_size,
      "slice_count"_a = region.slice_count, "window"_a = region.window,
      "slices"_a = list_of(region.slices, slices_to_python));
}

}  // namespace

nb::list regions_to_python(const std::vector<Plan::Region>& regions) {
  return list_of(regions, region_to_python);
}

}  // namespace headrace::python
