#include "ops/image/codecs.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

// The header gives the size, so the pixels are planned and held to the memory limit before any is
// decoded. Whether the rest of the file is sound is known only afterwards.

namespace headrace {
namespace {

std::int64_t channel_count(PixelFormat format) {
  return format == PixelFormat::grayscale ? 1 : 3;
}

class ImageHeaderKernel {
 public:
  ImageHeaderKernel(const NoParameters& /*parameters*/, const Operands& operands)
      : file_bytes_(operands.input(0).byte_count()) {}

  void launch(const Launch& launch) const {
    const ImageSize size = read_image_size({launch.input<std::uint8_t>(0), file_bytes_});
    launch.output<std::int64_t>()[0] = size.height;
    launch.output<std::int64_t>()[1] = size.width;
  }

 private:
  std::size_t file_bytes_;
};

/// From a file to its height and width.
class ImageHeader final : public Operation {
 public:
  static constexpr std::string_view type_name = "ImageHeader";

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::uint8});
    rule.set_facts({.dtype = DataType::int64, .shape = Dims{2}});
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<ImageHeaderKernel>("image_header", NoParameters(), {0});
  }
};

class ImagePixelsKernel {
 public:
  ImagePixelsKernel(const PixelFormat& format, const Operands& operands)
      : format_(format),
        file_bytes_(operands.input(0).byte_count()),
        output_bytes_(operands.output().byte_count()) {}

  void launch(const Launch& launch) const {
    const ImageSize size{launch.input<std::int64_t>(1)[0], launch.input<std::int64_t>(1)[1]};
    auto* output = launch.output<std::uint8_t>();

    output[0] = 1;
    if (size.height == 0 ||
        !decode_image({launch.input<std::uint8_t>(0), file_bytes_}, size, format_, output + 1)) {
      std::fill_n(output, output_bytes_, 0);
    }
  }

 private:
  PixelFormat format_;
  std::size_t file_bytes_;
  std::size_t output_bytes_;
};

/// From a file and its header's size to a byte that is 1 if it was decoded, and then the pixels.
class ImagePixels final : public Operation {
 public:
  static constexpr std::string_view type_name = "ImagePixels";

  explicit ImagePixels(PixelFormat format) : format_(format) {}

  auto identity() const { return std::tie(format_); }

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    const Contents size = rule.contents(1).value();
    rule.set_facts(
        {.dtype = DataType::uint8, .shape = Dims{size[0] * size[1] * channel_count(format_) + 1}});
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<ImagePixelsKernel>("decode_image", format_, {0, 1});
  }

 private:
  PixelFormat format_;
};

void expand_image_decoder(Expansion& node) {
  require_image_codecs();
  const auto format = static_cast<PixelFormat>(
      node.definition().choice("pixel_format", {"RGB", "BGR", "Grayscale"}));

  const Term file = expect_shape({node, node.input(0)}, "the encoded stream", {any_size});
  const Term stated(node, node.apply(ImageHeader(), {file}));
  const Term decoded(node, node.apply(ImagePixels(format), {file, stated}));

  // The standard makes a file that cannot be decoded an empty image.
  const Term is_sound = slice_axis(decoded, 0, 0, 1).to(DataType::int64);
  const Term pixels = slice_axis(decoded, 0, 1, is_sound * size_along(decoded, 0));
  node.set_output(
      reshaped(node, pixels, {stated * is_sound, node.integers({channel_count(format)})}));
}

}  // namespace

void register_image_decoder(Registrar& registrar) {
  registrar.add_expansion("ImageDecoder", 20, &expand_image_decoder);
}

}  // namespace headrace
