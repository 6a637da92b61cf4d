#include "base/sequence.h"
#include "base/data_types.h"
#include "base/elements.h"
#include "base/memory_budget.h"
#include "ops/registrar.h"
#include "ops/sequence/join.h"
#include "ops/sequence/value_operation.h"

namespace headrace {
namespace {

using Arguments = ValueOperation::Arguments;

std::int64_t length(Arguments arguments) {
  return Sequence::of(arguments[0]).size();
}

/// The position that argument `index` gives, or else `last`, which is also the highest allowed.
std::int64_t position(Arguments arguments, std::size_t index, std::int64_t last) {
  const std::int64_t size = length(arguments);
  std::int64_t given = last;

  if (index < arguments.size() && arguments[index]) {
    if (!arguments[index].is_array() || arguments[index].element_count() != 1) {
      fail<InputError>("a position must have one element");
    }
    given = read_integers(arguments[index]).front();
  }

  if (given < -size || given > last) {
    fail<InputError>("position {} is out of range for a sequence of {}", given, size);
  }
  return given < 0 ? given + size : given;
}

Facts sequence_of(DataType dtype) {
  return {.dtype = dtype, .is_sequence = true};
}

class SequenceEmpty final : public ValueOperation {
 public:
  explicit SequenceEmpty(const Definition& definition)
      : dtype_(data_type_from_onnx(definition.integer("dtype", 1))) {}

  void infer(Inference& rule) const override { rule.set_facts(sequence_of(dtype_)); }

 private:
  Tensor compute(Arguments /*arguments*/) const override { return Tensor::sequence(dtype_, {}); }

  DataType dtype_;
};

class SequenceConstruct final : public ValueOperation {
 public:
  void infer(Inference& rule) const override {
    for (std::size_t index = 1; index < rule.input_count(); ++index) {
      rule.require_same_type(0, index);
    }
    rule.set_facts(sequence_of(rule.dtype(0)));
  }

 private:
  Tensor compute(Arguments arguments) const override {
    std::vector<Tensor> items(arguments.size());
    std::ranges::transform(arguments, items.begin(), owned);
    return Tensor::sequence(arguments[0].dtype(), std::move(items));
  }
};

class SequenceInsert final : public ValueOperation {
 public:
  void infer(Inference& rule) const override {
    rule.require_same_type(0, 1);
    rule.set_facts(sequence_of(item_type(rule)));
  }

 private:
  Tensor compute(Arguments arguments) const override {
    return Sequence::inserted(arguments[0], position(arguments, 2, length(arguments)),
                              owned(arguments[1]));
  }
};

class SequenceErase final : public ValueOperation {
 public:
  void infer(Inference& rule) const override { rule.set_facts(sequence_of(item_type(rule))); }

 private:
  Tensor compute(Arguments arguments) const override {
    return Sequence::erased(arguments[0], position(arguments, 1, length(arguments) - 1));
  }
};

class SequenceAt final : public ValueOperation {
 public:
  void infer(Inference& rule) const override {
    rule.require_type(1, {DataType::int32, DataType::int64});
    rule.set_type(item_type(rule));
  }

 private:
  Tensor compute(Arguments arguments) const override {
    return Sequence::of(arguments[0]).at(position(arguments, 1, length(arguments) - 1));
  }
};

class SequenceLength final : public ValueOperation {
 public:
  void infer(Inference& rule) const override {
    item_type(rule);
    rule.set_facts({.dtype = DataType::int64, .shape = Dims()});
  }

 private:
  Tensor compute(Arguments arguments) const override {
    return make_tensor(DataType::int64, {}, {length(arguments)});
  }
};

class ConcatFromSequence final : public ValueOperation {
 public:
  explicit ConcatFromSequence(const Definition& definition)
      : axis_(definition.required<std::int64_t>("axis")), stacks_(definition.flag("new_axis")) {}

  void infer(Inference& rule) const override { rule.set_type(item_type(rule)); }

 private:
  Tensor compute(Arguments arguments) const override {
    return stacks_ ? stack(arguments[0].items(), axis_) : concatenate(arguments[0].items(), axis_);
  }

  std::int64_t axis_;
  bool stacks_;
};

class SplitToSequence final : public ValueOperation {
 public:
  explicit SplitToSequence(const Definition& definition)
      : axis_(definition.integer("axis", 0)), keeps_axis_(definition.flag("keepdims", true)) {}

  void infer(Inference& rule) const override { rule.set_facts(sequence_of(rule.dtype(0))); }

 private:
  static Integers piece_sizes(const Tensor& split, std::int64_t total) {
    Integers sizes = split ? read_integers(split) : Integers{1};
    if (!split.shape().empty()) {
      return sizes;
    }

    const std::int64_t size = sizes.front();
    if (size < 1) {
      fail<InputError>("the size of a piece must be positive, but is {}", size);
    }
    MemoryBudget::require_room(total / size, sizeof(Tensor));
    sizes.assign(total / size, size);
    if (total % size != 0) {
      sizes.push_back(total % size);
    }
    return sizes;
  }

  Tensor compute(Arguments arguments) const override {
    const Tensor whole = owned(arguments[0]);
    const Tensor split = arguments.size() > 1 ? arguments[1] : Tensor();
    const std::size_t axis = resolve_axis(axis_, whole.shape().size());
    const std::int64_t total = whole.shape()[axis];

    std::vector<Tensor> items;
    std::int64_t first = 0;
    for (const std::int64_t size : piece_sizes(split, total)) {
      if (size < 0 || size > total - first) {
        fail<InputError>("a piece of {} does not fit in an axis of {}", size, total);
      }
      const Tensor piece = part_of(whole, axis, first, size);
      items.push_back(split || keeps_axis_ ? piece : without_axis(piece, axis));
      first += size;
    }

    require_equal(first, total, "the sum of the pieces and the size of the axis");
    return Tensor::sequence(whole.dtype(), std::move(items));
  }

  std::int64_t axis_;
  bool keeps_axis_;
};

}  // namespace

void register_sequence(Registrar& registrar) {
  registrar.add_exact<ConcatFromSequence>("ConcatFromSequence", 11);
  registrar.add_exact<SequenceAt>("SequenceAt", 11);
  registrar.add_exact<SequenceConstruct>("SequenceConstruct", 11);
  registrar.add_exact<SequenceEmpty>("SequenceEmpty", 11);
  registrar.add_exact<SequenceErase>("SequenceErase", 11);
  registrar.add_exact<SequenceInsert>("SequenceInsert", 11);
  registrar.add_exact<SequenceLength>("SequenceLength", 11);
  registrar.add_exact<SplitToSequence>("SplitToSequence", 11);
}

}  // namespace headrace
