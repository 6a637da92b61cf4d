#pragma once

#include <cstdint>
#include <span>

// Reads image files with Leptonica, which drives libjpeg-turbo, libpng, libtiff, libwebp and
// OpenJPEG. It is loaded when a model first needs it, so no other program pays for those.

namespace headrace {

enum class PixelFormat : std::uint8_t { rgb, bgr, grayscale };

struct ImageSize {
  std::int64_t height = 0;
  std::int64_t width = 0;
};

/// Throws `UnsupportedError` if the library is not installed.
void require_image_codecs();

/// From the header alone. Zeros unless it is one of ONNX's formats.
ImageSize read_image_size(std::span<const std::uint8_t> file);

/// Writes dense rows of pixels. Returns false if the file is not a whole image of that size.
bool decode_image(std::span<const std::uint8_t> file, ImageSize size, PixelFormat format,
                  std::uint8_t* pixels);

}  // namespace headrace
