#include "ops/control/iteration.h"

#include "base/elements.h"
#include "base/memory_budget.h"
#include "base/strings.h"
#include "lowering/emit/conversion.h"
#include "lowering/emit/nested_call.h"
#include "lowering/lower.h"
#include "ops/sequence/join.h"

namespace headrace {
namespace {

using Role = Iteration::Role;

std::int64_t only_element(const Tensor& tensor, std::string_view what) {
  if (!tensor.is_array() || tensor.element_count() != 1) {
    fail<InputError>("{} must have one element", what);
  }
  return read_integers(tensor).front();
}

std::int64_t item_count(const Tensor& tensor) {
  if (!tensor.is_sequence() && tensor.shape().empty()) {
    fail<InputError>("a scalar cannot be scanned");
  }
  return tensor.is_sequence() ? std::ssize(tensor.items()) : tensor.shape()[0];
}

Tensor item_of(const Tensor& tensor, std::int64_t index) {
  return tensor.is_sequence() ? tensor.items()[index]
                              : without_axis(part_of(tensor, 0, index, 1), 0);
}

/// One run of the node. The kernel's inputs are the program, the setup and the node's inputs, and
/// its outputs are the caller and the node's outputs.
class Trips {
 public:
  explicit Trips(const KernelContext& context)
      : context_(context),
        setup_(context.input<Iteration::Setup>(1)),
        caller_(context.output<Caller>(0)),
        collected_(setup_.empty_results.size()) {}

  void run() {
    Call call = *context_.call;
    call.text = &text_;
    KernelContext of_body = context_;
    of_body.call = &call;

    start();
    for (; trip_ < most_trips_ && (goes_on_ || !obeys_condition_); ++trip_) {
      pass_inputs();
      caller_.call(of_body);
      take_outputs();
      drop_dead_text();
    }
    finish();
  }

 private:
  const Tensor& input(std::size_t index) const { return context_.input<Tensor>(2 + index); }

  Tensor& output(std::size_t index) const { return context_.output<Tensor>(1 + index); }

  /// The body's strings have a pool of their own. Each time that it has doubled, those that are
  /// carried move to a new one. Else a string that grows would take the square of its length.
  void drop_dead_text() {
    constexpr std::size_t fewest_bytes = 64 << 10;
    if (text_.held_bytes() < 2 * live_bytes_ + fewest_bytes) {
      return;
    }

    TextPool old;
    old.swap(text_);
    for (std::size_t index = 0; index < setup_.carried_count; ++index) {
      old.move_text(output(index), &text_);
    }
    live_bytes_ = text_.held_bytes();
  }

  void start() {
    std::optional<std::int64_t> items;
    std::size_t carried = 0;

    for (std::size_t index = 0; index < setup_.roles.size(); ++index) {
      const Role role = setup_.roles[index];
      if (role == Role::counter && input(index)) {
        most_trips_ = only_element(input(index), "the trip count");
        obeys_condition_ = false;
      } else if (role == Role::condition && input(index)) {
        goes_on_ = only_element(input(index), "the condition") != 0;
        obeys_condition_ = true;
      } else if (role == Role::carried) {
        output(carried++) = input(index);
      } else if (role == Role::kept) {
        kept_.push_back(owned(input(index)));
      } else if (role == Role::item) {
        most_trips_ = item_count(input(index));
        require_equal(items.value_or(most_trips_), most_trips_, "the lengths of the inputs");
        items = most_trips_;
      }
    }
  }

  void pass_inputs() {
    std::size_t carried = 0;
    std::size_t kept = 0;

    for (std::size_t index = 0; index < setup_.roles.size(); ++index) {
      Tensor& argument = caller_.inputs()[index];
      switch (setup_.roles[index]) {
        case Role::counter:
          argument = Tensor::view(&trip_, setup_.counter_shape);
          break;
        case Role::condition:
          argument = Tensor::view(&goes_on_, setup_.condition_shape);
          break;
        case Role::carried:
          argument = output(carried++);
          break;
        case Role::item:
          argument = item_of(input(index), trip_);
          break;
        case Role::whole:
          argument = input(index);
          break;
        case Role::kept:
          argument = kept_[kept++];
          break;
      }
    }
  }

  void take_outputs() {
    std::size_t next = setup_.first_carried_output;
    for (std::size_t index = 0; index < setup_.carried_count; ++index) {
      output(index) = caller_.take_output(next++);
    }
    for (std::vector<Tensor>& items : collected_) {
      // Items may all share one array, and then nothing else bounds their number.
      MemoryBudget::require_room(std::ssize(items), sizeof(Tensor));
      text_.move_text(items.emplace_back(caller_.take_output(next++)), context_.call->text);
    }

    if (setup_.first_carried_output > 0) {
      goes_on_ = only_element(caller_.take_output(0), "the condition") != 0;
    }
  }

  void finish() {
    for (std::size_t index = 0; index < setup_.carried_count; ++index) {
      output(index) = owned(output(index));
      text_.move_text(output(index), context_.call->text);
    }

    for (std::size_t index = 0; index < collected_.size(); ++index) {
      const Tensor& empty = setup_.empty_results[index];
      Tensor& result = output(setup_.carried_count + index);

      if (collected_[index].empty()) {
        result = empty;
      } else if (setup_.collection == Iteration::Collection::stack) {
        result = stack(std::move(collected_[index]), 0);
      } else {
        result = Tensor::sequence(empty.dtype(), std::move(collected_[index]));
      }
    }
  }

  const KernelContext& context_;
  const Iteration::Setup& setup_;
  Caller& caller_;
  std::vector<std::vector<Tensor>> collected_;
  std::vector<Tensor> kept_;

  TextPool text_;
  std::size_t live_bytes_ = 0;

  std::int64_t trip_ = 0;
  std::int64_t most_trips_ = std::numeric_limits<std::int64_t>::max();
  bool goes_on_ = true;

  /// ONNX has the body's condition ignored in a loop that is given only a trip count.
  bool obeys_condition_ = true;
};

}  // namespace

void Iteration::infer(Inference& rule) const {
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    rule.set_facts(outputs_[index], index);
  }
}

void Iteration::convert(Conversion& node, Emitter& emit) const {
  const KernelFunction run = [](const KernelContext& context) { Trips(context).run(); };
  Target target = emit.target();
  target.passes_values_on = true;
  const Handle<NestedProgram> body = emit_load(emit, lower(GraphPart::whole(*body_), target));

  node.set_lowered_outputs(
      emit_dynamic(emit,
                   {.kernel = {"loop", run, &create_callers<1>, nullptr, has_effect_},
                    .inputs = {body.id, emit.constant(setup_).id},
                    .results = {Result::of<Caller>()}},
                   node.lowered_inputs(), node.output_count()));
}

}  // namespace headrace
