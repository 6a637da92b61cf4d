#include "ops/image/codecs.h"

#include <algorithm>
#include <array>
#include <memory>

#include "ops/image/codec_library.h"
#include "ops/image/tiff.h"

namespace headrace {
namespace {

/// The functions that are used, which are all in Leptonica 1.79 and later.
struct Leptonica {
  struct Image;

  static const Leptonica& instance() {
    static const Leptonica library;
    return library;
  }

  Leptonica() {
    set_error_handler([](const char* /*message*/) {});
  }

  void (*set_error_handler)(void (*)(const char*)) = CodecFunction{"leptSetStderrHandler"};
  int (*find_format)(const std::uint8_t* start,
                     int* format) = CodecFunction{"findFileFormatBuffer"};
  int (*read_header)(const std::uint8_t* file, std::size_t bytes, int* format, int* width,
                     int* height, int* bits, int* samples,
                     int* has_palette) = CodecFunction{"pixReadHeaderMem"};
  Image* (*read)(const std::uint8_t* file, std::size_t bytes) = CodecFunction{"pixReadMem"};
  Image* (*to_words)(Image* image) = CodecFunction{"pixConvertTo32"};
  int (*dimensions)(const Image* image, int* width, int* height,
                    int* bits) = CodecFunction{"pixGetDimensions"};
  std::uint32_t* (*words)(Image* image) = CodecFunction{"pixGetData"};
  void (*destroy)(Image** image) = CodecFunction{"pixDestroy"};
};

struct DestroyImage {
  void operator()(Leptonica::Image* image) const { Leptonica::instance().destroy(&image); }
};

using OwnedImage = std::unique_ptr<Leptonica::Image, DestroyImage>;

/// Leptonica tells formats apart by 12 bytes, and the smallest PNM files have fewer.
using ShortFile = std::array<std::uint8_t, 12>;

std::span<const std::uint8_t> long_enough(std::span<const std::uint8_t> file, ShortFile& storage) {
  if (file.size() >= storage.size()) {
    return file;
  }
  storage.fill('\n');
  std::ranges::copy(file, storage.begin());
  return storage;
}

/// Leptonica's numbers for the formats, as it tells them from a file's first bytes.
enum FileFormat : std::uint8_t {
  bmp = 1,
  jpeg = 2,
  png = 3,
  tiff = 4,
  pnm = 11,
  jpeg_2000 = 14,
  webp = 15
};

int format_of(std::span<const std::uint8_t> file) {
  int format = 0;
  Leptonica::instance().find_format(file.data(), &format);
  return format;
}

/// Where a word has each colour.
struct ColourShifts {
  int red;
  int green;
  int blue;
};

void write_pixels(std::span<const std::uint32_t> words, ColourShifts shifts, PixelFormat format,
                  std::uint8_t* pixels) {
  for (const std::uint32_t word : words) {
    const auto red = static_cast<std::uint8_t>(word >> shifts.red);
    const auto green = static_cast<std::uint8_t>(word >> shifts.green);
    const auto blue = static_cast<std::uint8_t>(word >> shifts.blue);

    if (format == PixelFormat::grayscale) {
      // The luma of ITU-R BT.601, in 16 bits of fraction.
      *pixels++ =
          static_cast<std::uint8_t>((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
    } else {
      *pixels++ = format == PixelFormat::rgb ? red : blue;
      *pixels++ = green;
      *pixels++ = format == PixelFormat::rgb ? blue : red;
    }
  }
}

}  // namespace

void require_image_codecs() {
  Leptonica::instance();
}

ImageSize read_image_size(std::span<const std::uint8_t> file) {
  ShortFile storage;
  file = long_enough(file, storage);

  constexpr std::array<int, 7> standard_formats = {bmp, jpeg, png, tiff, pnm, jpeg_2000, webp};
  int format = format_of(file);
  int width = 0;
  int height = 0;
  const bool is_image = std::ranges::contains(standard_formats, format) &&
                        Leptonica::instance().read_header(file.data(), file.size(), &format, &width,
                                                          &height, nullptr, nullptr, nullptr) == 0;
  return is_image && width > 0 && height > 0 ? ImageSize{height, width} : ImageSize();
}

bool decode_image(std::span<const std::uint8_t> file, ImageSize size, PixelFormat format,
                  std::uint8_t* pixels) {
  ShortFile storage;
  file = long_enough(file, storage);

  if (format_of(file) == tiff) {
    const std::vector<std::uint32_t> words = decode_tiff(file, size);
    write_pixels(words, {0, 8, 16}, format, pixels);
    return !words.empty();
  }

  const Leptonica& library = Leptonica::instance();
  const OwnedImage stored(library.read(file.data(), file.size()));
  const OwnedImage image(stored == nullptr ? nullptr : library.to_words(stored.get()));
  int width = 0;
  int height = 0;
  if (image == nullptr || library.dimensions(image.get(), &width, &height, nullptr) != 0 ||
      height != size.height || width != size.width) {
    return false;
  }

  write_pixels(std::span(library.words(image.get()), size.height * size.width), {24, 16, 8}, format,
               pixels);
  return true;
}

}  // namespace headrace
