#include "ops/transformer/cache.h"

#include "base/checkpoint.h"
#include "base/range.h"
#include "lowering/emit/conversion.h"
#include "ops/shape/axes.h"
#include "runtime/program/call.h"
#include "runtime/program/undo_log.h"

namespace headrace {
namespace {

/// The rows of each head of a tensor with four axes, whose last is dense.
class HeadRows {
 public:
  explicit HeadRows(const Layout& layout) : strides_(layout.strides) {
    for (std::int64_t& stride : strides_) {
      stride *= static_cast<std::int64_t>(size_of(layout.dtype));
    }
  }

  std::int64_t offset(std::int64_t sample, std::int64_t head, std::int64_t row) const {
    return sample * strides_[0] + head * strides_[1] + row * strides_[2];
  }

 private:
  Strides strides_;
};

/// Inputs: the past and the added rows, with dense rows; and the starts. Each head of the output is
/// dense.
class AppendToCacheKernel {
 public:
  AppendToCacheKernel(const NoParameters& /*parameters*/, const Operands& operands)
      : past_(operands.input(0)),
        added_(operands.input(1)),
        cache_(operands.output()),
        shape_(operands.output().shape),
        past_rows_(operands.input(0).shape[2]),
        added_rows_(operands.input(1).shape[2]),
        row_bytes_(shape_[3] * static_cast<std::int64_t>(size_of(operands.output().dtype))) {}

  void launch(const Launch& launch, const Call* call) const {
    for (std::int64_t sample = 0; sample < shape_[0]; ++sample) {
      const std::int64_t start = launch.input<std::int64_t>(2)[sample];
      if (start > past_rows_ || start + added_rows_ > shape_[2]) {
        fail<InputError>(
            "seqlens_k asks for {} old keys and {} new ones, but the past has {}, and "
            "total_sequence_length leaves room for {}",
            start, added_rows_, past_rows_, shape_[2]);
      }

      for (std::int64_t head = 0; head < shape_[1] && row_bytes_ > 0; ++head) {
        checkpoint();
        append(launch, call, sample, head, start);
      }
    }
  }

 private:
  void append(const Launch& launch, const Call* call, std::int64_t sample, std::int64_t head,
              std::int64_t start) const {
    std::byte* rows = launch.output() + cache_.offset(sample, head, 0);
    const auto copy_rows = [&](const std::byte* source, const HeadRows& from, Range target) {
      for (std::int64_t row = 0; row < target.count; ++row) {
        std::copy_n(source + from.offset(sample, head, row), row_bytes_,
                    rows + (target.first + row) * row_bytes_);
      }
    };

    if (launch.input(0) != launch.output()) {
      copy_rows(launch.input(0), past_, {0, start});
    } else if (start < past_rows_) {
      // Such as the padding after a shorter sample of a batch.
      call->undo_log->keep({rows + start * row_bytes_, rows + past_rows_ * row_bytes_});
    }

    copy_rows(launch.input(1), added_, {start, added_rows_});
    std::fill(rows + (start + added_rows_) * row_bytes_, rows + shape_[2] * row_bytes_,
              std::byte{0});
  }

  HeadRows past_;
  HeadRows added_;
  HeadRows cache_;
  Shape shape_;
  std::int64_t past_rows_;
  std::int64_t added_rows_;
  std::int64_t row_bytes_;
};

/// Of the past's rows. Another would find some of them overwritten.
bool is_only_reader(const Node& node) {
  const Value* past = node.inputs[0];
  return !past->is_output && std::ranges::all_of(past->users, [&](const Node* user) {
    return user == &node || user->op->operation->reads_only_shapes();
  });
}

/// Inputs: the past, the added rows, the starts, and any vector of the result's length.
class AppendToCache final : public Operation {
 public:
  static constexpr std::string_view type_name = "AppendToCache";

  void infer(Inference& rule) const override {
    rule.require_same_type(0, 1);
    rule.set_type(rule.dtype(0));
    rule.add_extension({.input = 0, .output = 0, .axis = 2});
    if (!rule.has_ranks()) {
      rule.set_rank(4);
      return;
    }

    const Dims& past = rule.shape(0);
    const Dims& added = rule.shape(1);
    require_rank(past, 4, "the past");
    require_equal(past[0], added[0], "the batch sizes of the past and the new keys");
    require_equal(past[1], added[1], "the heads of the past and the new keys");
    if (surely_differ(past[2], 0)) {
      require_equal(past[3], added[3], "the sizes of a head in the past and the new keys");
    }
    rule.set_shape({added[0], added[1], rule.shape(3)[0], added[3]});
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const Handle<Layout> shape = node.output_shape();
    const std::optional<Handle<Layout>> extended =
        is_only_reader(node.node()) ? node.extended_layout() : std::nullopt;

    node.set_outputs(
        emit.launch(make_tensor_kernel<AppendToCacheKernel, NoParameters>("append_to_cache"),
                    emit.constant(NoParameters()).id,
                    {extended ? node.input(0) : emit.with_dense_rows(node.input(0)),
                     emit.with_dense_rows(node.input(1)), emit.dense(node.input(2))},
                    {{shape, extended.value_or(shape)}}));
  }
};

}  // namespace

Term append_to_cache(const Term& past, const Term& added, const Term& starts, const Term& length) {
  Expansion& node = past.node();
  return {node,
          node.apply(AppendToCache(), {past, added, starts, repeat_to(starts.like(0), {length})})};
}

}  // namespace headrace
