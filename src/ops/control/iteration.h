#pragma once

#include "graph/source.h"
#include "lowering/emit/registries.h"

namespace headrace {

/// Runs a body again and again. Loop, Scan and SequenceMap are all this.
///
/// The node has one input per input of the body. The body gives the condition if it takes one, then
/// the carried values, then values to collect. The node gives the last two groups.
class Iteration final : public Operation {
 public:
  /// What an input of the body is at each trip, and what the node's input in that place is.
  enum class Role : std::uint8_t {
    /// The trip's number; the most trips, which may be left out.
    counter,

    /// Whether to go on; its first value, which may be left out.
    condition,

    /// What the last trip gave; its first value.
    carried,

    /// The next item; a sequence, or a tensor that is taken along its first axis.
    item,

    /// The same at each trip.
    whole,

    /// The same, for one that the body gives as a carried value. It is copied once, not each time.
    kept,
  };

  struct Input {
    Role role = Role::whole;
    Value* value = nullptr;
  };

  /// What becomes of the collected values.
  enum class Collection : std::uint8_t { stack, sequence };

  /// Adds such a node, and returns its outputs.
  static std::vector<Value*> add(Expansion& node, const GraphSource& body,
                                 std::vector<Input> inputs, Collection collection);

  /// All that the kernel needs.
  struct Setup {
    std::vector<Role> roles;
    Collection collection = Collection::stack;
    std::size_t first_carried_output = 0;
    std::size_t carried_count = 0;

    /// A body may declare each as a scalar, or as a vector of one element.
    Shape counter_shape{};
    Shape condition_shape{};

    /// What each collected output is after no trip.
    std::vector<Tensor> empty_results;
  };

  Iteration(std::shared_ptr<Graph> body, Setup setup, std::vector<Facts> outputs)
      : body_(std::move(body)),
        setup_(std::move(setup)),
        outputs_(std::move(outputs)),
        has_effect_(body_->has_effect()) {}

  bool is_dynamic() const override { return true; }

  bool has_effect() const override { return has_effect_; }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  std::shared_ptr<Graph> body_;
  Setup setup_;
  std::vector<Facts> outputs_;
  bool has_effect_;
};

}  // namespace headrace
