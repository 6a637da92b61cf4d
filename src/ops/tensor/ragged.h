#pragma once

#include <vector>

#include "lowering/emit/conversion.h"

// The operations on ragged rows, which `primitives/ragged.h` describes. Only the host has them.

namespace headrace {

/// From a boolean [samples, tokens], true where a token is live, to the table of the rows.
class FindRows final : public Operation {
 public:
  static constexpr std::string_view type_name = "FindRows";

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;
};

/// Inputs: a tensor [samples, tokens, ...], and the table.
class PackRows final : public Operation {
 public:
  static constexpr std::string_view type_name = "PackRows";

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;
};

/// The reverse. Tokens that are not live get zeros.
class UnpackRows final : public Operation {
 public:
  static constexpr std::string_view type_name = "UnpackRows";

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;
};

/// An operator that treats each row by itself, applied to only the live rows of packed tensors. Its
/// inputs are that operator's, and then the table. Samples are the major part of the first axis of
/// each packed input and output.
///
/// Two operators that mix rows are taken too. Attention keeps the samples apart, and dynamic
/// quantization finds the range of the live rows.
///
/// A kernel may compute more rows than are live, from whatever they hold. So one that can fail on
/// its data is safe only if it keeps to its `LiveShare`, as those of Gather and Pointwise do, and
/// the rows lead.
class Ragged final : public Operation {
 public:
  /// `rows_lead` says that all packed inputs and outputs are [samples, tokens, ...] or
  /// [samples * tokens, ...].
  Ragged(Operator inner, std::vector<bool> is_packed, bool rows_lead)
      : inner_(std::move(inner)), is_packed_(std::move(is_packed)), rows_lead_(rows_lead) {}

  /// It goes by the name of the operator within.
  std::string_view type() const { return inner_.type; }

  auto identity() const { return std::tie(inner_.operation, is_packed_, rows_lead_); }

  bool reads_elements(std::size_t input) const override {
    return input < is_packed_.size() && inner_.operation->reads_elements(input);
  }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  Operator inner_;
  std::vector<bool> is_packed_;
  bool rows_lead_;
};

}  // namespace headrace
