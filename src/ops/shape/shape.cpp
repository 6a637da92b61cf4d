#include "ops/registrar.h"
#include "ops/shape/dimensions.h"

namespace headrace {
namespace {

class ShapeOf final : public ShapeQuery {
 public:
  explicit ShapeOf(const Definition& definition)
      : start_(definition.integer("start", 0)), end_(definition.integer("end", max_rank)) {}

  void infer(Inference& rule) const override {
    rule.set_type(DataType::int64);
    rule.set_shape({rule.input(0).shape ? Dim(std::ssize(sizes(rule))) : Dim::unknown()});
  }

  std::optional<Contents> infer_contents(const Inference& rule) const override {
    const Dims chosen = sizes(rule);
    return Contents(chosen.begin(), chosen.end());
  }

 private:
  Dims sizes(const Inference& rule) const {
    const std::int64_t rank = std::ssize(rule.shape(0));
    const auto resolve = [&](std::int64_t axis) {
      return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    return axes_of(rule.shape(0), resolve(start_), std::max(resolve(start_), resolve(end_)));
  }

  std::int64_t start_;
  std::int64_t end_;
};

class Size final : public ShapeQuery {
 public:
  void infer(Inference& rule) const override {
    rule.input(0);
    rule.set_type(DataType::int64);
    rule.set_rank(0);
  }

  std::optional<Contents> infer_contents(const Inference& rule) const override {
    return Contents{rule.has_ranks() ? product(rule.shape(0)) : Dim::unknown()};
  }
};

}  // namespace

void register_shape(Registrar& registrar) {
  registrar.with_strings().add<ShapeOf>("Shape", 1);
  registrar.with_strings().add<Size>("Size", 1);
}

}  // namespace headrace
