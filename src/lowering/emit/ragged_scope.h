#pragma once

#include "lowering/emit/emitter.h"

namespace headrace {

/// While one exists, each launch that reads a packed tensor is told its `LiveShare`, and gives
/// packed tensors in turn. So a converter needs to know nothing of ragged rows: its weights are
/// still packed whole, and its copies and its kernel stop after the live rows.
class RaggedScope {
 public:
  /// `rows` is the table of `primitives/ragged.h`. Unless `rows_lead`, other axes lie between the
  /// samples and the tokens, and a share is a number of the capacity's whole samples.
  RaggedScope(Emitter& emit, const TensorHandle& rows, bool rows_lead);

  RaggedScope(const RaggedScope&) = delete;
  RaggedScope& operator=(const RaggedScope&) = delete;

  ~RaggedScope() { emit_.set_ragged_scope(nullptr); }

  const TensorHandle& rows() const { return rows_; }

  Handle<LiveShare> share() const { return share_; }

  bool is_packed(const TensorHandle& tensor) const { return packed_.contains(tensor.data.id); }

  void mark_packed(Handle<Buffer> data) { packed_.insert(data.id); }

 private:
  Emitter& emit_;
  TensorHandle rows_;
  Handle<LiveShare> share_;
  FlatSet<ValueId> packed_;
};

}  // namespace headrace
