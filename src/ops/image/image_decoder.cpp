#include "ops/host_operation.h"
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

/// From a file to its height and width.
class ImageHeader final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "ImageHeader";

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::uint8});
    rule.set_facts({.dtype = DataType::int64, .shape = Dims{2}});
  }

 private:
  std::string_view kernel_name() const override { return "image_header"; }

  void compute(const HostLaunch& launch) const override {
    const ImageSize size = read_image_size(launch.input_elements<std::uint8_t>(0));
    std::ranges::copy(std::array{size.height, size.width}, launch.output<std::int64_t>());
  }
};

/// From a file and its header's size to a byte that is 1 if it was decoded, and then the pixels.
class ImagePixels final : public HostOperation {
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

 private:
  std::string_view kernel_name() const override { return "decode_image"; }

  void compute(const HostLaunch& launch) const override {
    const ImageSize size{launch.integers(1)[0], launch.integers(1)[1]};
    const std::span output = launch.output_elements<std::uint8_t>();

    output[0] = 1;
    if (size.height == 0 ||
        !decode_image(launch.input_elements<std::uint8_t>(0), size, format_, output.data() + 1)) {
      std::ranges::fill(output, 0);
    }
  }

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
