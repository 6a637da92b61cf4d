#include "base/data_types.h"
#include "base/elements.h"
#include "ops/registrar.h"
#include "ops/sequence/value_operation.h"

namespace headrace {
namespace {

class Optional final : public ValueOperation {
 public:
  /// The reader gives a type as its element type and whether it is a sequence.
  explicit Optional(const Definition& definition) : type_(definition.integers("type")) {}

  void infer(Inference& rule) const override {
    Facts facts{.is_optional = true};

    if (rule.has_input(0) || !type_ || type_->size() != 2) {
      facts.dtype = rule.dtype(0);
      facts.is_sequence = rule.input(0).is_sequence;
      facts.key_type = rule.input(0).key_type;
    } else {
      facts.dtype = data_type_from_onnx(type_->front());
      facts.is_sequence = type_->back() != 0;
    }
    rule.set_facts(facts);
  }

 private:
  Tensor compute(Arguments arguments) const override {
    return !arguments.empty() && arguments[0] ? owned(arguments[0]) : Tensor::none();
  }

  std::optional<Integers> type_;
};

class OptionalHasElement final : public ValueOperation {
 public:
  void infer(Inference& rule) const override {
    rule.set_facts({.dtype = DataType::boolean, .shape = Dims()});
  }

 private:
  Tensor compute(Arguments arguments) const override {
    const bool is_present = !arguments.empty() && arguments[0] && !arguments[0].is_none();
    return make_scalar(DataType::boolean, is_present ? 1 : 0);
  }
};

class OptionalGetElement final : public ValueOperation {
 public:
  void infer(Inference& rule) const override {
    Facts facts = rule.input(0).detached();
    facts.is_optional = false;
    rule.set_facts(facts);
  }

 private:
  Tensor compute(Arguments arguments) const override {
    if (arguments[0].is_none()) {
      fail<InputError>("the optional value is absent");
    }
    return owned(arguments[0]);
  }
};

}  // namespace

void register_optional(Registrar& registrar) {
  registrar.add_exact<Optional>("Optional", 15);
  registrar.add_exact<OptionalGetElement>("OptionalGetElement", 15);
  registrar.add_exact<OptionalHasElement>("OptionalHasElement", 15);
}

}  // namespace headrace
