#include "headrace/bound_call.h"

#include <utility>

#include "api/calls/task_queue.h"
#include "api/engine.h"
#include "base/elements.h"
#include "base/errors.h"
#include "headrace/embedding.h"

namespace headrace {
namespace {

/// A call's list starts with the ordinary inputs or outputs, since a model may accept hundreds
/// more. This lengthens it to all that are accepted, for an index beyond those.
template <class Item>
void extend_for(std::size_t index, std::pmr::vector<Item>& items, std::size_t accepted,
                const Item& filler, std::string_view kind) {
  if (index >= accepted) {
    fail<InputError>("there is no {} at index {}; the model accepts {}", kind, index, accepted);
  }
  reporting_lack_of_memory([&] { items.resize(accepted, filler); });
}

const Session* session_of(const RunOptions& options) {
  return options.session ? &*options.session : nullptr;
}

std::vector<std::shared_ptr<TaskQueue>> choose_queues(const RunOptions& options,
                                                      std::size_t stream_count) {
  if (options.streams.empty()) {
    return options.stream ? std::vector{queue_of(*options.stream)}
                          : std::vector<std::shared_ptr<TaskQueue>>();
  }

  if (options.stream) {
    fail<InputError>("a call takes a stream or a list of streams, but not both");
  }
  if (options.streams.size() < stream_count) {
    fail<InputError>("the model uses {} streams, but the list has {}", stream_count,
                     options.streams.size());
  }

  std::vector<std::shared_ptr<TaskQueue>> queues;
  for (const Stream& stream : std::span(options.streams).first(stream_count)) {
    queues.push_back(queue_of(stream));
  }
  return queues;
}

}  // namespace

BoundCall::BoundCall(const Model& model)
    : engine_(*model.engine_),
      memory_(room_.data(), room_.size()),
      inputs_(&memory_),
      outputs_(&memory_) {
  reporting_lack_of_memory([&] {
    inputs_.resize(engine_.inputs().size());
    outputs_.resize(engine_.outputs().size());
  });
}

BoundCall::~BoundCall() = default;

void BoundCall::set_input(std::size_t index, Tensor tensor) {
  if (index >= inputs_.size()) {
    extend_for(index, inputs_, engine_.accepted_inputs().size(), Tensor(), "input");
  }
  inputs_[index] = std::move(tensor);
}

CallOutput& BoundCall::output(std::size_t index) {
  if (index >= outputs_.size()) {
    extend_for(index, outputs_, engine_.accepted_outputs().size(), {.requested = false}, "output");
  }
  return outputs_[index];
}

void BoundCall::request(std::size_t index) {
  CallOutput& chosen = output(index);
  if (!std::exchange(has_requests_, true)) {
    for (CallOutput& other : outputs_) {
      other.requested = false;
    }
  }
  chosen.requested = true;
}

void BoundCall::set_buffer(std::size_t index, Tensor buffer) {
  output(index).tensor = std::move(buffer);
}

void BoundCall::finish_binding(const RunOptions& options) {
  // A second run would take the first one's results for buffers.
  if (std::exchange(is_used_, true)) {
    fail<InputError>("a bound call runs only once");
  }

  for (const std::string& name : options.outputs) {
    request(engine_.output_names().at(name));
  }
  for (const auto& [name, buffer] : options.out) {
    set_buffer(engine_.output_names().at(name), buffer);
  }
}

void BoundCall::run(const RunOptions& options) {
  finish_binding(options);
  reporting_lack_of_memory([&] { run_as_bound(options); });
}

void BoundCall::run_allowing_overlaps(const RunOptions& options) {
  finish_binding(options);

  reporting_lack_of_memory([&] {
    std::vector<std::pair<std::size_t, Tensor>> detours;
    for (const std::size_t index : find_buffers_over_inputs(engine_.accepted_outputs(), outputs_,
                                                            engine_.updated_inputs(), inputs_)) {
      Tensor& buffer = outputs_[index].tensor;
      detours.emplace_back(index, buffer);
      buffer = Tensor::empty(buffer.dtype(), buffer.shape());
    }

    run_as_bound(options);
    for (const auto& [index, buffer] : detours) {
      copy_elements(std::exchange(outputs_[index].tensor, buffer),
                    static_cast<std::byte*>(buffer.data()));
    }
  });
}

void BoundCall::run_as_bound(const RunOptions& options) {
  if (options.stream || !options.streams.empty()) {
    // The queued call reads the caller's memory, so nothing may end this wait early.
    const PollScope unpolled(nullptr);
    const Future future = submit_as_bound(options);
    future.wait();
    std::ranges::copy(future.task_->outputs(), outputs_.begin());
    return;
  }

  Interruption interruption(deadline_after(options.timeout), PollScope::current());
  const std::stop_callback stopping(options.stop_token, [&] { interruption.cancel(); });
  engine_.run(inputs_, outputs_,
              {.interruption = &interruption, .observer = options.observer.get()},
              session_of(options));
}

void BoundCall::run_many(std::span<BoundCall* const> calls, const RunManyOptions& options) {
  reporting_lack_of_memory([&] {
    const RunOptions of_each{.outputs = options.outputs};
    for (BoundCall* call : calls) {
      call->finish_binding(of_each);
    }
    run_many_as_bound(calls, options);
  });
}

void BoundCall::run_many_as_bound(std::span<BoundCall* const> calls,
                                  const RunManyOptions& options) {
  const std::vector<Session>& sessions = options.sessions;
  if (!sessions.empty() && sessions.size() != calls.size()) {
    fail<InputError>("there are {} calls, but {} sessions", calls.size(), sessions.size());
  }

  std::vector<Engine::Arguments> arguments;
  arguments.reserve(calls.size());
  for (BoundCall* call : calls) {
    if (&call->engine_ != &calls.front()->engine_ ||
        std::ranges::any_of(call->outputs_, &Tensor::operator bool, & CallOutput::tensor)) {
      throw InputError("calls that run together must be of one model, and have no buffers");
    }
    arguments.push_back(
        {call->inputs_, call->outputs_, sessions.empty() ? nullptr : &sessions[arguments.size()]});
  }

  Interruption interruption(deadline_after(options.timeout), PollScope::current());
  const std::stop_callback stopping(options.stop_token, [&] { interruption.cancel(); });
  if (!calls.empty()) {
    calls.front()->engine_.run_many(arguments, interruption);
  }
}

Future BoundCall::submit(const RunOptions& options) {
  finish_binding(options);
  return submit_as_bound(options);
}

Future BoundCall::submit_as_bound(const RunOptions& options) {
  return reporting_lack_of_memory([&]() -> Future {
    std::vector<std::string> names(outputs_.size());
    for (std::size_t index = 0; index < names.size(); ++index) {
      names[index] = engine_.accepted_outputs()[index].name;
    }

    return {engine_.submit({inputs_.begin(), inputs_.end()}, {outputs_.begin(), outputs_.end()},
                           deadline_after(options.timeout),
                           choose_queues(options, engine_.summary().streams), session_of(options),
                           options.observer, options.stop_token),
            std::move(names)};
  });
}

const Tensor* BoundCall::result(std::size_t index) const {
  return index < outputs_.size() && outputs_[index].requested ? &outputs_[index].tensor : nullptr;
}

}  // namespace headrace
