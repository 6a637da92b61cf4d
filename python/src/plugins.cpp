#include "plugins.h"

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>

#include "arrays.h"
#include "callbacks.h"
#include "headrace/elements.h"

// The other half of a Python operator is in _operator.py.

namespace headrace::python {
namespace {

using extension::Size;

nb::object item_to_python(const std::string& text) {
  return to_python(text);
}

nb::object item_to_python(const Tensor& tensor) {
  return to_numpy(clone(tensor));
}

nb::object item_to_python(Size size) {
  return size.is_known() ? nb::int_(size.value()) : nb::cast(size);
}

template <class Number>

  requires std::is_arithmetic_v<Number>
nb::object item_to_python(Number number) {
  return nb::cast(number);
}

template <std::ranges::range Items>
nb::object item_to_python(const Items& items) {
  nb::list list;
  for (const auto& item : items) {
    list.append(item_to_python(item));
  }
  return nb::tuple(list);
}

nb::dict attributes_of(const extension::Node& node) {
  nb::dict attributes;
  for (const auto& [name, attribute] : node.attributes) {
    attributes[to_python(name)] =
        std::visit([](const auto& value) { return item_to_python(value); }, attribute);
  }
  return attributes;
}

std::vector<DataType> find_types(nb::handle definition, const extension::Node& node) {
  nb::list input_types;
  for (const DataType dtype : node.input_types) {
    input_types.append(dtype == DataType::undefined ? nb::none() : to_numpy(dtype));
  }

  std::vector<DataType> types;
  for (const nb::handle dtype : definition.attr("_types")(input_types, node.output_count)) {
    types.push_back(to_data_type(dtype));
  }
  return types;
}

std::vector<extension::Sizes> find_shapes(nb::handle definition, const extension::Node& node,
                                          const std::vector<extension::RuleInput>& inputs) {
  nb::list given;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const auto& [shape, elements] = inputs[index];
    const bool is_left_out = node.input_types[index] == DataType::undefined;
    given.append(is_left_out ? nb::object(nb::none())
                             : nb::make_tuple(item_to_python(shape), item_to_python(elements)));
  }

  std::vector<extension::Sizes> shapes;
  for (const nb::handle shape : definition.attr("_shapes")(given, attributes_of(node))) {
    extension::Sizes& sizes = shapes.emplace_back();
    for (const nb::handle size : shape) {
      sizes.push_back(nb::isinstance<Size>(size) ? nb::cast<Size>(size)
                                                 : Size(nb::cast<std::int64_t>(size)));
    }
  }
  return shapes;
}

Tensor view_of(const extension::Array& array) {
  return Tensor::view(array.dtype, array.shape, array.data);
}

/// The function gets copies, since it may keep an array, if only in the traceback of an exception.
void compute(nb::handle definition, const extension::Launch& launch) {
  nb::list inputs;
  for (std::size_t index = 0; index < launch.input_count(); ++index) {
    const extension::Array input = launch.input(index);
    inputs.append(input.dtype == DataType::undefined ? nb::none() : item_to_python(view_of(input)));
  }

  nb::list expected;
  for (std::size_t index = 0; index < launch.output_count(); ++index) {
    const extension::Array output = launch.output(index);
    expected.append(nb::make_tuple(to_numpy(output.dtype), item_to_python(output.shape)));
  }

  const nb::object results =
      definition.attr("_compute")(inputs, attributes_of(launch.node()), expected);

  for (std::size_t index = 0; index < launch.output_count(); ++index) {
    const extension::Array output = launch.output(index);
    nb::object result = results[index];
    const Tensor view = view_input(result, {.dtype = output.dtype});
    const Tensor dense = view.is_on_host() && view.is_contiguous() ? view : clone(view);
    std::copy_n(static_cast<const std::byte*>(dense.data()),
                dense.element_count() * size_of(dense.dtype()),
                static_cast<std::byte*>(output.data));
  }
}

/// Binds a function's first parameter to the operator, and takes the GIL for each call.
template <auto Function>
auto bound_to(const SharedObject& definition) {
  return [definition](const auto&... arguments) {
    return call_back([&] { return Function(*definition, arguments...); });
  };
}

Plugin to_plugin(nb::handle definition) {
  const SharedObject shared(definition);

  extension::Operator result{
      .domain = to_name(definition.attr("domain")),
      .type = to_name(definition.attr("name")),
      .types = bound_to<&find_types>(shared),
      .converter = extension::one_kernel({"python", bound_to<&compute>(shared)}),
      .has_effect = true};

  if (!definition.attr("_shape").is_none()) {
    result.shapes = bound_to<&find_shapes>(shared);
  }
  for (const nb::handle index : definition.attr("_shape_inputs")) {
    result.shape_inputs.push_back(nb::cast<std::size_t>(index));
  }
  return [result](extension::Registry& registry) { registry.add_operator(result); };
}

bool is_a(nb::handle value, const char* class_name) {
  return nb::isinstance(value, nb::module_::import_("headrace").attr(class_name));
}

}  // namespace

std::variant<bool, Mock> to_mock(nb::handle mock) {
  if (nb::isinstance<nb::bool_>(mock)) {
    return nb::cast<bool>(mock);
  }
  if (!is_a(mock, "Mock")) {
    throw InputError(
        fmt::format("mock must be True, False or a Mock, but is {}", nb::repr(mock).c_str()));
  }

  return Mock{.override = static_cast<bool>(nb::bool_(mock.attr("override"))),
              .except_ops = to_names(mock.attr("except_ops"), "except_ops"),
              .except_nodes = to_names(mock.attr("except_nodes"), "except_nodes")};
}

std::vector<Plugin> to_plugins(nb::handle plugins) {
  if (nb::isinstance<nb::str>(plugins) || !nb::isinstance<nb::iterable>(plugins)) {
    throw InputError(fmt::format("plugins must be a list, but is {}", nb::repr(plugins).c_str()));
  }

  std::vector<Plugin> result;
  for (const nb::handle plugin : plugins) {
    if (std::filesystem::path path; nb::try_cast(plugin, path)) {
      result.emplace_back(std::move(path));
    } else if (is_a(plugin, "Operator")) {
      result.push_back(to_plugin(plugin));
    } else {
      throw InputError(
          fmt::format("a plugin must be a library's path or made by headrace.operator, but is {}",
                      nb::repr(plugin).c_str()));
    }
  }
  return result;
}

void define_plugins(nb::module_& module) {
  nb::class_<Size> open_size(module, "OpenSize", "A size that only a call will tell.");
  open_size.def("__repr__", [](Size /*self*/) { return "?"; });

  for (const char* name : {"__add__", "__radd__", "__sub__", "__rsub__", "__mul__", "__rmul__",
                           "__floordiv__", "__rfloordiv__", "__truediv__", "__rtruediv__",
                           "__mod__", "__rmod__", "__neg__", "__ceil__", "__floor__"}) {
    open_size.def(name, [](Size /*self*/, const nb::args& /*other*/) { return Size::open(); });
  }

  // Python has answers to these for any object, and they might be false. It refuses the rest.
  for (const char* name : {"__eq__", "__ne__", "__bool__", "__hash__"}) {
    open_size.def(name, [](Size /*self*/, const nb::args& /*other*/) {
      throw nb::type_error("the size is still open");
    });
  }
}

}  // namespace headrace::python
