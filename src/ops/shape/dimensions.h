#pragma once

#include "lowering/emit/emitter.h"

namespace headrace {

/// An operation whose elements follow from its inputs' shapes, as `infer_contents` gives them.
class ShapeQuery : public Operation {
 public:
  bool reads_only_shapes() const final { return true; }

  void convert(Conversion& node, Emitter& emit) const final;

 private:
  Integers elements(const Inference& rule) const;
};

/// An int64 or boolean tensor whose elements are formulas over the sizes of its inputs. It stands
/// for a whole chain of Shape, Gather, Concat and arithmetic, and reads no data.
class Dimensions final : public ShapeQuery {
 public:
  static constexpr std::string_view type_name = "Dimensions";

  /// `facts` has contents, none of them unknown. `inputs` gets the values whose sizes they name.
  Dimensions(const Facts& facts, std::vector<Value*>& inputs);

  auto identity() const { return std::tie(dtype_, shape_, tokens_); }

  void infer(Inference& rule) const override;
  std::optional<Contents> infer_contents(const Inference& rule) const override;

 private:
  /// The formulas are one program for a stack, which ends up holding the elements. Unlike the
  /// expressions that it comes from, it outlives the graph.
  struct Token {
    /// The operators come first, in the order of their table.
    enum class Kind : std::uint8_t { add, multiply, divide, broadcast, number, size };

    Kind kind = Kind::number;

    /// The number; for a size, which input.
    std::int64_t number = 0;
    std::size_t axis = 0;

    auto operator<=>(const Token&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  void write(const Dim& dim, std::vector<Value*>& inputs);

  DataType dtype_;
  Integers shape_;
  std::vector<Token> tokens_;
};

}  // namespace headrace
