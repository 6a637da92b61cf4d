#include "python_model.h"

#include <fmt/format.h>

#include <array>
#include <deque>
#include <memory_resource>

#include "arrays.h"
#include "headrace/text.h"
#include "loans.h"
#include "maps.h"
#include "observers.h"
#include "regions.h"
#include "sessions.h"
#include "streams.h"

namespace headrace::python {
namespace {

using namespace nb::literals;

/// Stack room for references to a call's arrays: 128 of them. More go to the heap.
constexpr std::size_t call_room_bytes = 1024;

std::vector<nb::object> interned_names(const std::vector<ValueInfo>& values) {
  std::vector<nb::object> names;
  for (const ValueInfo& value : values) {
    PyObject* name = to_python(value.name).release().ptr();
    PyUnicode_InternInPlace(&name);
    names.push_back(nb::steal(name));
  }
  return names;
}

nb::object size_to_python(std::int64_t size) {
  return nb::int_(size);
}

nb::object size_to_python(const Dimension& dimension) {
  if (const auto* size = std::get_if<std::int64_t>(&dimension)) {
    return size_to_python(*size);
  }
  const auto* name = std::get_if<std::string>(&dimension);
  return name != nullptr ? to_python(*name) : nb::none();
}

template <class Sizes>
nb::object shape_to_python(const std::optional<Sizes>& shape) {
  if (!shape) {
    return nb::none();
  }

  nb::list sizes;
  for (const auto& size : *shape) {
    sizes.append(size_to_python(size));
  }
  return nb::tuple(sizes);
}

nb::list describe(const std::vector<ValueInfo>& values) {
  nb::list list;
  for (const ValueInfo& value : values) {
    list.append(record("ValueInfo")(
        "name"_a = to_python(value.name), "dtype"_a = to_numpy(value.dtype),
        "shape"_a = shape_to_python(value.shape), "is_sequence"_a = value.is_sequence,
        "is_optional"_a = value.is_optional,
        "key_type"_a =
            value.key_type == DataType::undefined ? nb::none() : to_numpy(value.key_type)));
  }
  return list;
}

Shape to_shape(nb::handle sizes, const ValueInfo& input) {
  Shape shape;
  for (const nb::handle item : sizes) {
    std::int64_t size = 0;
    if (shape.size() == max_rank || PyIndex_Check(item.ptr()) == 0 || !nb::try_cast(item, size)) {
      throw InputError(fmt::format("the shape of input '{}' must be up to {} integers, but is {}",
                                   input.name, max_rank, nb::repr(sizes).c_str()));
    }
    shape.push_back(size);
  }
  return shape;
}

/// As `view_input`, for a list of arrays, a dict and None too. The view is valid while `value`
/// lives.
Tensor view_value(nb::object& value, const ValueInfo& input) {
  if (input.is_optional && value.is_none()) {
    return Tensor::none();
  }
  if (input.key_type != DataType::undefined) {
    return to_map(value, input);
  }
  if (!input.is_sequence) {
    return view_input(value, input);
  }
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    throw InputError(
        fmt::format("input '{}' is a sequence, and must be a list of arrays", input.name));
  }

  nb::list arrays;
  std::vector<Tensor> items;
  for (const nb::handle item : value) {
    nb::object array = nb::borrow(item);
    items.push_back(view_input(array, input));
    arrays.append(array);

    if (items.back().dtype() != input.dtype) {
      throw InputError(fmt::format("input '{}': expected a sequence of {}, but it holds {}",
                                   input.name, name_of(input.dtype),
                                   name_of(items.back().dtype())));
    }
  }
  value = arrays;
  return Tensor::sequence(input.dtype, std::move(items));
}

/// A tuple, since converting an item may run code that changes a list.
nb::tuple to_items(nb::handle items, std::string_view name, std::string_view kind) {
  if (!nb::isinstance<nb::list>(items) && !nb::isinstance<nb::tuple>(items)) {
    throw InputError(fmt::format("{} must be a list of {}, but is {}", name, kind,
                                 nb::inst_name(items).c_str()));
  }
  return nb::tuple(items);
}

nb::object value_to_python(const Tensor& tensor) {
  if (!tensor.is_on_host()) {
    return nb::cast(tensor, nb::rv_policy::copy);
  }
  if (tensor.is_map()) {
    return map_to_python(tensor);
  }
  if (!tensor.is_sequence()) {
    return tensor.is_none() ? nb::none() : to_numpy(tensor);
  }

  nb::list arrays;
  for (const Tensor& item : tensor.items()) {
    arrays.append(to_numpy(item));
  }
  return arrays;
}

}  // namespace

/// A call, and the arrays that its tensors are views of. Without the GIL, another thread may empty
/// the caller's dicts, so it holds them itself.
struct PythonModel::Arguments {
  explicit Arguments(const Model& model) : call(model) {}

  BoundCall call;

  std::array<std::byte, call_room_bytes> room;
  std::pmr::monotonic_buffer_resource memory{room.data(), room.size()};
  std::pmr::vector<nb::object> input_arrays{&memory};

  /// Empty, or one for each accepted output. It is invalid where the caller gave no buffer.
  std::pmr::vector<nb::object> buffers{&memory};
};

PythonModel::PythonModel(Model model)
    : model_(std::move(model)),
      input_names_(interned_names(model_.accepted_inputs())),
      output_names_(interned_names(model_.accepted_outputs())) {}

nb::list PythonModel::inputs() const {
  return describe(model_.inputs());
}

nb::list PythonModel::outputs() const {
  return describe(model_.outputs());
}

nb::dict PythonModel::metadata() const {
  nb::dict metadata;
  for (const auto& [key, value] : model_.metadata()) {
    metadata[to_python(key)] = to_python(value);
  }
  return metadata;
}

nb::list PythonModel::warnings() const {
  nb::list warnings;
  for (const std::string& warning : model_.warnings()) {
    warnings.append(to_python(printable(warning)));
  }
  return warnings;
}

nb::list PythonModel::accepted_inputs() const {
  return describe(model_.accepted_inputs());
}

nb::dict PythonModel::describe_provenance() const {
  const Provenance& provenance = model_.provenance();

  nb::dict fields;
  fields["producer_name"] = to_python(provenance.producer_name);
  fields["domain"] = to_python(provenance.domain);
  fields["description"] = to_python(provenance.description);
  fields["graph_name"] = to_python(provenance.graph_name);
  fields["graph_description"] = to_python(provenance.graph_description);
  fields["version"] = provenance.version ? nb::cast(*provenance.version) : nb::none();
  fields["checksum"] = to_python(provenance.checksum);
  return fields;
}

nb::object PythonModel::session() {
  if (!session_.is_valid()) {
    session_ = session_to_python(model_.session());
  }
  return session_;
}

nb::dict PythonModel::run(nb::handle inputs, nb::handle outputs, nb::handle out, nb::handle session,
                          std::optional<double> timeout, nb::handle observer) const {
  const RunOptions options{.session = to_session(session),
                           .timeout = to_timeout(timeout),
                           .observer = to_observer(observer)};
  return run_with(&BoundCall::run, inputs, outputs, out, options);
}

nb::dict PythonModel::run_with(Run method, nb::handle inputs, nb::handle outputs, nb::handle out,
                               const RunOptions& options) const {
  Arguments arguments(model_);
  view_arguments(inputs, outputs, out, /*is_queued=*/false, arguments);

  interruptibly([&] { (arguments.call.*method)(options); });
  return results_of(arguments);
}

nb::list PythonModel::run_many(nb::handle inputs, nb::handle outputs, nb::handle sessions,
                               std::optional<double> timeout) const {
  RunManyOptions options{.outputs = to_names(outputs, "outputs"), .timeout = to_timeout(timeout)};
  std::deque<Arguments> arguments;
  std::vector<BoundCall*> calls;

  for (const nb::handle given : to_items(inputs, "inputs", "mappings")) {
    try {
      view_inputs(to_dict(given, "inputs"), arguments.emplace_back(model_));
    } catch (const InputError& error) {
      throw InputError(fmt::format("call {}: {}", calls.size(), error.what()));
    }
    calls.push_back(&arguments.back().call);
  }

  if (!sessions.is_none()) {
    for (const nb::handle session : to_items(sessions, "sessions", "sessions")) {
      const std::optional<Session> chosen = to_session(session);
      options.sessions.push_back(chosen ? *chosen : model_.session());
    }
  }
  interruptibly([&] { BoundCall::run_many(calls, options); });

  nb::list results;
  for (const Arguments& finished : arguments) {
    results.append(results_of(finished));
  }
  return results;
}

nb::dict PythonModel::results_of(const Arguments& arguments) const {
  nb::dict results;
  for (std::size_t index = 0; index < output_names_.size(); ++index) {
    if (const Tensor* result = arguments.call.result(index)) {
      const bool has_buffer = !arguments.buffers.empty() && arguments.buffers[index].is_valid();
      results[output_names_[index]] =
          has_buffer ? arguments.buffers[index] : value_to_python(*result);
    }
  }
  return results;
}

nb::object PythonModel::submit(nb::handle inputs, nb::handle outputs, nb::handle out,
                               nb::handle session, std::optional<double> timeout,
                               const Stream* stream, nb::handle observer) const {
  Arguments arguments(model_);
  view_arguments(inputs, outputs, out, /*is_queued=*/true, arguments);

  nb::list arrays;
  for (const nb::object& array : arguments.input_arrays) {
    arrays.append(array);
  }
  std::shared_ptr<void> input_loan = lend(arrays);

  nb::dict buffers;
  for (std::size_t index = 0; index < arguments.buffers.size(); ++index) {
    if (arguments.buffers[index].is_valid()) {
      buffers[output_names_[index]] = arguments.buffers[index];
    }
  }

  const RunOptions options{.session = to_session(session),
                           .timeout = to_timeout(timeout),
                           .stream = stream == nullptr ? std::nullopt : std::optional(*stream),
                           .observer = to_observer(observer)};
  const Future future = queuing_on(stream, [&] { return arguments.call.submit(options); });
  future.on_done([loan = std::move(input_loan)] {});

  return make_future(future, timeout.has_value(), [buffers](const TensorMap& tensors) {
    nb::dict results;
    for (const auto& [name, tensor] : tensors) {
      const nb::object key = to_python(name);
      results[key] = buffers.contains(key) ? nb::object(buffers[key]) : value_to_python(tensor);
    }
    return results;
  });
}

nb::object PythonModel::plan(nb::handle inputs, nb::handle session) const {
  std::map<std::string, PlanInput> plan_inputs;
  std::vector<nb::object> arrays;

  for (const auto& [name, value] : to_dict(inputs, "inputs")) {
    const ValueInfo& input = model_.accepted_inputs()[model_.input_index(to_name(name))];
    if (!input.is_sequence &&
        (nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value))) {
      plan_inputs.emplace(input.name, to_shape(value, input));
    } else {
      plan_inputs.emplace(input.name, view_value(arrays.emplace_back(nb::borrow(value)), input));
    }
  }

  const Plan plan =
      interruptibly([&, chosen = to_session(session)] { return model_.plan(plan_inputs, chosen); });

  nb::dict shapes;
  for (const Plan::Output& output : plan.outputs) {
    shapes[to_python(output.name)] = shape_to_python(output.shape);
  }

  nb::list mocked;
  for (const MockedNode& node : plan.mocked) {
    mocked.append(record("MockedNode")(to_python(node.name), to_python(node.type),
                                       to_python(node.shaped_by)));
  }
  return record("Plan")("outputs"_a = shapes, "arena_bytes"_a = plan.arena_bytes,
                        "mocked"_a = mocked, "regions"_a = regions_to_python(plan.regions));
}

void PythonModel::view_arguments(nb::handle inputs, nb::handle outputs, nb::handle out,
                                 bool is_queued, Arguments& arguments) const {
  view_inputs(to_dict(inputs, "inputs"), arguments);

  for (const std::string& name : to_names(outputs, "outputs")) {
    arguments.call.request(model_.output_index(name));
  }
  if (out.is_none()) {
    return;
  }

  arguments.buffers.resize(output_names_.size());
  for (const auto& [name, array] : to_dict(out, "out")) {
    const std::size_t index = model_.output_index(to_name(name));
    arguments.buffers[index] = nb::borrow(array);

    const ValueInfo& output = model_.accepted_outputs()[index];
    arguments.call.set_buffer(
        index, is_queued ? lent(view_buffer(array, output), array) : view_buffer(array, output));
  }
}

/// It looks up the model's names in the dict, which is quicker than decoding the dict's own.
void PythonModel::view_inputs(const nb::dict& given, Arguments& arguments) const {
  const std::vector<ValueInfo>& accepted = model_.accepted_inputs();
  const std::size_t count = given.size();
  std::pmr::vector<nb::object>& arrays = arguments.input_arrays;
  arrays.reserve(count);

  for (std::size_t index = 0; index < accepted.size() && arrays.size() < count; ++index) {
    if (PyObject* value = PyDict_GetItem(given.ptr(), input_names_[index].ptr())) {
      arguments.call.set_input(index,
                               view_value(arrays.emplace_back(nb::borrow(value)), accepted[index]));
    }
  }

  // The model reports the name that it does not know.
  if (arrays.size() < count) {
    for (const auto& [name, value] : given) {
      model_.input_index(to_name(name));
    }
  }
}

}  // namespace headrace::python
