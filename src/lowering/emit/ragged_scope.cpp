#include "lowering/emit/ragged_scope.h"

#include "primitives/ragged.h"

namespace headrace {
namespace {

LiveShare live_share(const Layout& layout, const Buffer& table, const bool& rows_lead) {
  const std::int64_t samples = layout.shape[0];
  const std::int64_t tokens = layout.shape[1] - RaggedRows::header;
  if (samples == 0 || tokens == 0) {
    return {};
  }

  const std::int64_t rows = RaggedRows(table.address + layout.byte_offset, tokens).count(samples);
  return rows_lead ? LiveShare{rows, samples * tokens}
                   : LiveShare{divide_up(rows, tokens), samples};
}

}  // namespace

RaggedScope::RaggedScope(Emitter& emit, const TensorHandle& rows, bool rows_lead)
    : emit_(emit),
      rows_(emit.dense(rows)),
      share_(emit.apply<&live_share>("live_share", rows_.layout, rows_.data,
                                     emit.constant(rows_lead))) {
  emit.set_ragged_scope(this);
}

}  // namespace headrace
