#include <fmt/ranges.h>

#include "base/data_types.h"
#include "ops/host_operation.h"
#include "ops/quantized/gguf_formats.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// From the bytes of whole blocks to float32.
class DecodeBlocks final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "DecodeBlocks";

  DecodeBlocks(const GgufFormat& format, Integers shape)
      : format_(format), shape_(std::move(shape)) {
    if (shape_.empty() || shape_.size() > max_rank || std::ranges::min(shape_) < 0 ||
        shape_.back() % format.elements != 0) {
      fail<ModelError>("the shape [{}] does not end in whole blocks of {}", fmt::join(shape_, ", "),
                       format.elements);
    }
  }

  auto identity() const { return std::tie(format_.name, shape_); }

  void infer(Inference& rule) const override {
    const Dims shape(shape_.begin(), shape_.end());
    rule.require_type(0, {DataType::uint8});
    rule.set_facts({.dtype = DataType::float32, .shape = shape});

    if (rule.has_ranks()) {
      require_rank(rule.shape(0), 1, "the packed bytes");
      require_equal(rule.shape(0)[0],
                    floor_divide(product(shape), format_.elements) * format_.bytes,
                    "the number of bytes and what the shape needs");
    }
  }

 private:
  std::string_view kernel_name() const override { return "decode_blocks"; }

  void compute(const HostLaunch& launch) const override {
    const std::int64_t count = launch.output_layout().element_count() / format_.elements;
    for (std::int64_t block = 0; block < count; ++block) {
      format_.decode(launch.input<std::uint8_t>(0) + block * format_.bytes,
                     launch.output<float>() + block * format_.elements);
    }
  }

  GgufFormat format_;
  Integers shape_;
};

void expand_dequantize_packed(Expansion& node) {
  const Definition& definition = node.definition();
  const DataType dtype = data_type_from_onnx(
      definition.integer("output_dtype", static_cast<std::int64_t>(DataType::float32)));
  if (!is_floating(dtype)) {
    fail<ModelError>("output_dtype must be a float type, but is {}", dtype);
  }

  const DecodeBlocks decode(gguf_format(definition.required<std::string>("format")),
                            definition.required<Integers>("shape"));
  node.set_output_as(dtype, node.apply(decode, {node.input(0)}));
}

}  // namespace

void register_dequantize_packed(Registrar& registrar) {
  registrar.add_expansion("DequantizePacked", 29, &expand_dequantize_packed);
}

}  // namespace headrace
