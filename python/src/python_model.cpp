#include "python_model.h"

#include <array>
#include <memory_resource>

#include "arrays.h"
#include "base/errors.h"
#include "base/text.h"
#include "loans.h"
#include "observers.h"
#include "regions.h"
#include "sessions.h"
#include "streams.h"

namespace headrace::python {
namespace {

using namespace nb::literals;

/// Stack room for the arguments of a call: about 30 inputs and outputs. More go to the heap.
constexpr std::size_t call_room_bytes = 8192;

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
        "is_optional"_a = value.is_optional));
  }
  return list;
}

Shape to_shape(nb::handle sizes, const ValueInfo& input) {
  Shape shape;
  for (const nb::handle item : sizes) {
    std::int64_t size = 0;
    if (shape.size() == max_rank || PyIndex_Check(item.ptr()) == 0 || !nb::try_cast(item, size)) {
      fail<InputError>("the shape of input '{}' must be up to {} integers, but is {}", input.name,
                       max_rank, nb::repr(sizes).c_str());
    }
    shape.push_back(size);
  }
  return shape;
}

/// As `view_input`, for a list of arrays and None too. The view is valid while `value` lives.
Tensor view_value(nb::object& value, const ValueInfo& input) {
  if (input.is_optional && value.is_none()) {
    return Tensor::none();
  }
  if (!input.is_sequence) {
    return view_input(value, input);
  }
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    fail<InputError>("input '{}' is a sequence, and must be a list of arrays", input.name);
  }

  nb::list arrays;
  std::vector<Tensor> items;
  for (const nb::handle item : value) {
    nb::object array = nb::borrow(item);
    items.push_back(view_input(array, input));
    arrays.append(array);

    if (items.back().dtype() != input.dtype) {
      fail<InputError>("input '{}': expected a sequence of {}, but it holds {}", input.name,
                       input.dtype, items.back().dtype());
    }
  }
  value = arrays;
  return Tensor::sequence(input.dtype, std::move(items));
}

nb::object value_to_python(const Tensor& tensor) {
  if (!tensor.is_on_host()) {
    return nb::cast(tensor, nb::rv_policy::copy);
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

nb::dict results_to_python(std::span<const nb::object> names, std::span<const CallOutput> outputs,
                           std::span<const nb::object> buffers) {
  nb::dict results;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].requested) {
      results[names[index]] =
          buffers[index].is_valid() ? buffers[index] : value_to_python(outputs[index].tensor);
    }
  }
  return results;
}

}  // namespace

struct PythonModel::Arguments {
  Arguments() {}  // NOLINT(modernize-use-equals-default): that would fill the room with zeros

  std::array<std::byte, call_room_bytes> room;
  std::pmr::monotonic_buffer_resource memory{room.data(), room.size()};

  std::pmr::vector<Tensor> inputs{&memory};
  std::pmr::vector<CallOutput> outputs{&memory};

  /// Without the GIL, another thread may empty the caller's dicts, so the call holds its arrays.
  std::pmr::vector<nb::object> input_arrays{&memory};
  std::pmr::vector<nb::object> buffers{&memory};
};

PythonModel::PythonModel(std::shared_ptr<const Engine> engine)
    : engine_(std::move(engine)),
      input_names_(interned_names(engine_->accepted_inputs())),
      output_names_(interned_names(engine_->accepted_outputs())) {}

nb::list PythonModel::inputs() const {
  return describe(engine_->inputs());
}

nb::list PythonModel::outputs() const {
  return describe(engine_->outputs());
}

nb::dict PythonModel::metadata() const {
  nb::dict metadata;
  for (const auto& [key, value] : engine_->metadata()) {
    metadata[to_python(key)] = to_python(value);
  }
  return metadata;
}

nb::list PythonModel::warnings() const {
  nb::list warnings;
  for (const std::string& warning : engine_->warnings()) {
    warnings.append(to_python(printable(warning)));
  }
  return warnings;
}

nb::list PythonModel::accepted_inputs() const {
  return describe(engine_->accepted_inputs());
}

nb::dict PythonModel::describe_provenance() const {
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
    session_ = session_to_python(engine_->session());
  }
  return session_;
}

nb::dict PythonModel::run(nb::handle inputs, nb::handle outputs, nb::handle out, nb::handle session,
                          std::optional<double> timeout, nb::handle observer) const {
  Interruption interruption(to_deadline(timeout), &poll_signals);
  Arguments arguments;
  view_arguments(inputs, outputs, out, arguments);

  const Session* chosen = to_session(session);
  const std::shared_ptr<Observer> watching = to_observer(observer);
  {
    const ReleasedGil released;
    engine_->run(arguments.inputs, arguments.outputs,
                 {.interruption = &interruption, .observer = watching.get()}, chosen);
  }
  return results_to_python(output_names_, arguments.outputs, arguments.buffers);
}

nb::object PythonModel::submit(nb::handle inputs, nb::handle outputs, nb::handle out,
                               nb::handle session, std::optional<double> timeout,
                               const Stream* stream, nb::handle observer) const {
  const Deadline deadline = to_deadline(timeout);
  Arguments arguments;
  view_arguments(inputs, outputs, out, arguments);

  nb::list arrays;
  for (const nb::object& array : arguments.input_arrays) {
    arrays.append(array.is_valid() ? array : nb::none());
  }
  std::shared_ptr<void> input_loan = lend(arrays);

  std::vector<CallOutput> wanted(arguments.outputs.begin(), arguments.outputs.end());
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    if (wanted[index].tensor) {
      wanted[index].tensor = lent(wanted[index].tensor, arguments.buffers[index]);
    }
  }

  const std::shared_ptr<Task> task = engine_->submit(
      {arguments.inputs.begin(), arguments.inputs.end()}, std::move(wanted), deadline,
      stream == nullptr ? std::span<const std::shared_ptr<TaskQueue>>()
                        : std::span(&queue_of(*stream), 1),
      to_session(session), to_observer(observer));
  task->on_done([loan = std::move(input_loan)] {});

  return make_future(task, [names = output_names_, buffers = std::vector(arguments.buffers.begin(),
                                                                         arguments.buffers.end())](
                               std::span<const CallOutput> results) {
    return results_to_python(names, results, buffers);
  });
}

nb::object PythonModel::plan(nb::handle inputs, nb::handle session) const {
  std::map<std::string, PlanInput> plan_inputs;
  std::vector<nb::object> arrays;

  for (const auto& [name, value] : to_dict(inputs, "inputs")) {
    const ValueInfo& input = engine_->accepted_inputs()[engine_->input_index(to_name(name))];
    if (!input.is_sequence &&
        (nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value))) {
      plan_inputs.emplace(input.name, to_shape(value, input));
    } else {
      plan_inputs.emplace(input.name, view_value(arrays.emplace_back(nb::borrow(value)), input));
    }
  }

  const Plan plan = [&, chosen = to_session(session)] {
    const ReleasedGil released;
    return engine_->plan(plan_inputs, chosen);
  }();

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
                                 Arguments& arguments) const {
  // Most calls override no default, and a model may have hundreds.
  const nb::dict given = to_dict(inputs, "inputs");
  const std::size_t input_count =
      given.size() > engine_->inputs().size() ? input_names_.size() : engine_->inputs().size();

  arguments.inputs.resize(input_count);
  arguments.input_arrays.resize(input_count);
  view_inputs(given, arguments.inputs, arguments.input_arrays);

  const std::size_t output_count =
      outputs.is_none() && out.is_none() ? engine_->outputs().size() : output_names_.size();

  arguments.outputs.resize(output_count);
  arguments.buffers.resize(output_count);
  select_outputs(outputs, arguments.outputs);
  if (!out.is_none()) {
    view_buffers(to_dict(out, "out"), arguments.outputs, arguments.buffers);
  }
}

void PythonModel::view_inputs(const nb::dict& given, std::span<Tensor> tensors,
                              std::span<nb::object> arrays) const {
  std::size_t found = 0;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    arrays[index] = nb::borrow(PyDict_GetItem(given.ptr(), input_names_[index].ptr()));
    if (arrays[index].is_valid()) {
      tensors[index] = view_value(arrays[index], engine_->accepted_inputs()[index]);
      ++found;
    }
  }

  // The engine reports the name that it does not know.
  if (found < given.size()) {
    for (const auto& [name, value] : given) {
      engine_->input_index(to_name(name));
    }
  }
}

void PythonModel::select_outputs(nb::handle names, std::span<CallOutput> outputs) const {
  const std::vector<std::string> selected = to_names(names, "outputs");
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    outputs[index].requested = selected.empty() && index < engine_->outputs().size();
  }
  for (const std::string& name : selected) {
    outputs[engine_->output_index(name)].requested = true;
  }
}

void PythonModel::view_buffers(const nb::dict& given, std::span<CallOutput> outputs,
                               std::span<nb::object> arrays) const {
  for (const auto& [name, value] : given) {
    const std::size_t index = engine_->output_index(to_name(name));
    arrays[index] = nb::borrow(value);
    outputs[index].tensor = view_buffer(value, engine_->accepted_outputs()[index]);
  }
}

}  // namespace headrace::python
