#pragma once

#include <vector>

#include "ops/image/codecs.h"

namespace headrace {

/// A word for each pixel, with red in its low byte and then green and blue. Empty if the file is
/// not a whole image of that size.
///
/// This calls libtiff itself, since Leptonica fills what a damaged file lacks with stale memory,
/// and multiplies colours by their alpha.
std::vector<std::uint32_t> decode_tiff(std::span<const std::uint8_t> file, ImageSize size);

}  // namespace headrace
