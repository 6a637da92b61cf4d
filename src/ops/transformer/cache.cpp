#include "ops/transformer/cache.h"

#include "base/checkpoint.h"
#include "base/data_types.h"
#include "base/elements.h"
#include "base/range.h"
#include "lowering/emit/conversion.h"
#include "ops/shape/axes.h"
#include "runtime/program/call.h"
#include "runtime/program/undo_log.h"
#include "runtime/state/block_readers.h"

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

struct AppendParameters {
  /// Otherwise a past that lies in the output is the caller's.
  bool is_variable = false;
};

/// Inputs: the past and the added rows, with dense rows; the starts; and any vector of the length
/// to attend to. Each head of the output is dense.
class AppendToCacheKernel {
 public:
  AppendToCacheKernel(const AppendParameters& parameters, const Operands& operands)
      : is_variable_(parameters.is_variable),
        past_(operands.input(0)),
        added_(operands.input(1)),
        cache_(operands.output()),
        shape_(operands.output().shape),
        past_rows_(operands.input(0).shape[2]),
        added_rows_(operands.input(1).shape[2]),
        length_(operands.input(3).shape[0]),
        row_bytes_(shape_[3] * static_cast<std::int64_t>(size_of(operands.output().dtype))) {}

  void launch(const Launch& launch, const Call* call) const {
    for (std::int64_t sample = 0; sample < shape_[0]; ++sample) {
      const std::int64_t start = launch.input<std::int64_t>(2)[sample];
      if (start < 0 || start > past_rows_ || start + added_rows_ > length_) {
        fail<InputError>(
            "seqlens_k asks for {} old keys and {} new ones, but the past has {}, and "
            "total_sequence_length leaves room for {}",
            start, added_rows_, past_rows_, length_);
      }

      if (is_variable_ && start < past_rows_) {
        take_back_rows(launch, *call, start);
      }
      for (std::int64_t head = 0; head < shape_[1] && row_bytes_ > 0; ++head) {
        checkpoint();
        append(launch, call, sample, head, start);
      }
    }
  }

 private:
  /// Rows that are overwritten must be the variable's own.
  static void take_back_rows(const Launch& launch, const Call& call, std::int64_t start) {
    VariableMemory* memory = call.blocks->find(launch.output());
    if (memory != nullptr && start < memory->shared_length()) {
      memory->unshare();
    }
  }

  void append(const Launch& launch, const Call* call, std::int64_t sample, std::int64_t head,
              std::int64_t start) const {
    std::byte* rows = launch.output() + cache_.offset(sample, head, 0);
    const auto copy_rows = [&](const std::byte* source, const HeadRows& from, Range target) {
      for (std::int64_t row = 0; row < target.count; ++row) {
        std::copy_n(source + from.offset(sample, head, row), row_bytes_,
                    rows + (target.first + row) * row_bytes_);
      }
    };

    std::int64_t end = shape_[2];
    if (launch.input(0) != launch.output()) {
      copy_rows(launch.input(0), past_, {0, start});
    } else if (!is_variable_) {
      end = length_;
    } else if (start < past_rows_) {
      // Such as the padding after a shorter sample of a batch.
      call->undo_log->keep({rows + start * row_bytes_, rows + past_rows_ * row_bytes_});
    }

    copy_rows(launch.input(1), added_, {start, added_rows_});
    std::fill(rows + (start + added_rows_) * row_bytes_, rows + end * row_bytes_, std::byte{0});
  }

  bool is_variable_;
  HeadRows past_;
  HeadRows added_;
  HeadRows cache_;
  Shape shape_;
  std::int64_t past_rows_;
  std::int64_t added_rows_;
  std::int64_t length_;
  std::int64_t row_bytes_;
};

Layout repeated(const Layout& shape) {
  return {shape.dtype, shape.shape, {0}};
}

/// A vector that is as long as the sum of its inputs. All layers share it, and so its size. It
/// reads the file's own values, since an input of the model can only key a plan if a rule reads it
/// directly, and the rest of the graph would otherwise be a nested program, which updates nothing
/// in place.
class CacheLength final : public Operation {
 public:
  static constexpr std::string_view type_name = "CacheLength";

  bool reads_elements(std::size_t /*input*/) const override { return true; }

  void infer(Inference& rule) const override {
    Dim length = 0;
    for (std::size_t index = 0; index < rule.input_count(); ++index) {
      rule.require_type(index, {DataType::int32, DataType::int64});
      length = length + rule.scalar(index);
    }
    rule.set_type(DataType::uint8);
    rule.set_shape({length});
  }

  void convert(Conversion& node, Emitter& emit) const override {
    node.set_view(emit.constant_tensor(make_scalar(DataType::uint8, 0)),
                  emit.apply<&repeated>("repeat", node.output_shape()));
  }
};

Layout first_rows(Layout cache, const Layout& shape) {
  cache.shape = shape.shape;
  return cache;
}

/// Inputs: as for its kernel. Outputs: the present, and a view of the rows to attend to.
class AppendToCache final : public Operation {
 public:
  static constexpr std::string_view type_name = "AppendToCache";

  void infer(Inference& rule) const override {
    rule.require_same_type(0, 1);
    rule.add_extension({.input = 0, .output = 0, .axis = 2});
    rule.mark_updated(0);
    for (const std::size_t output : {0, 1}) {
      rule.set_type(rule.dtype(0), output);
      rule.set_rank(4, output);
    }
    if (!rule.has_ranks()) {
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

    const Dim length = rule.shape(3)[0];
    const Dim rows = past[2].is_number() && length.is_number()
                         ? Dim(std::max(past[2].value(), length.value()))
                         : Dim::unknown();
    rule.set_shape({added[0], added[1], rows, added[3]});
    rule.set_shape({added[0], added[1], length, added[3]}, 1);
  }

  void convert(Conversion& node, Emitter& emit) const override {
    // Another reader of the past would find some of its rows overwritten.
    const Handle<Layout> shape = node.output_shape();
    const std::optional<Handle<Layout>> extended =
        node.node().is_only_reader(0) ? node.extended_layout() : std::nullopt;

    const TensorHandle present =
        emit.launch(make_tensor_kernel<AppendToCacheKernel, AppendParameters>("append_to_cache"),
                    emit.constant(AppendParameters{extended.has_value()}).id,
                    {extended ? node.input(0) : emit.with_dense_rows(node.input(0)),
                     emit.with_dense_rows(node.input(1)), emit.dense(node.input(2)), node.input(3)},
                    {{shape, extended.value_or(shape)}})
            .front();

    node.set_output(present);
    node.set_view(present,
                  emit.apply<&first_rows>("first_rows", present.layout, node.output_shape(1)), 1);
  }
};

/// The added rows in the type of the past, if that is theirs or one of 16 bits that they stand for.
Term as_stored(const Value* past, const Term& added) {
  const DataType stored = past->facts.dtype;
  if (stored != added.dtype() && !(is_half(stored) && added.dtype() == DataType::float32)) {
    fail<ModelError>("the past holds {}, but the new keys hold {}", stored, added.dtype());
  }
  return added.to(stored);
}

}  // namespace

Cache extend_cache(Value* past, const Term& added) {
  const Term present = join_along(2, {{added.node(), past}, as_stored(past, added)});
  return {present, present.to(added.dtype())};
}

Cache append_to_cache(Value* past, const Term& added, const Term& starts,
                      const std::vector<Value*>& length) {
  Expansion& node = added.node();
  const std::vector<Value*> outputs =
      node.apply(AppendToCache(),
                 {past, as_stored(past, added), starts, node.apply(CacheLength(), length)}, 2);
  return {{node, outputs[0]}, Term(node, outputs[1]).to(added.dtype())};
}

}  // namespace headrace
