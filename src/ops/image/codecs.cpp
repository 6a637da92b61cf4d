#include "ops/image/codecs.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/errors.h"

namespace headrace {
namespace {

/// A message is all that tells of a TIFF file that ends too soon.
thread_local bool has_complained = false;

/// The functions that are used, which are all in Leptonica 1.79 and later.
class Leptonica {
 public:
  struct Image;

  static const Leptonica& instance() {
    static const Leptonica library;
    return library;
  }

  int (*find_format)(const std::uint8_t* start, int* format) = nullptr;
  int (*read_header)(const std::uint8_t* file, std::size_t bytes, int* format, int* width,
                     int* height, int* bits, int* samples, int* has_palette) = nullptr;
  Image* (*read)(const std::uint8_t* file, std::size_t bytes) = nullptr;
  Image* (*to_words)(Image* image) = nullptr;
  int (*dimensions)(const Image* image, int* width, int* height, int* bits) = nullptr;
  std::uint32_t* (*words)(Image* image) = nullptr;
  void (*destroy)(Image** image) = nullptr;

 private:
  Leptonica() {
    for (const char* name : {"libleptonica.so.6", "liblept.so.5"}) {
      handle_ = handle_ != nullptr ? handle_ : dlopen(name, RTLD_NOW | RTLD_LOCAL);
    }
    if (handle_ == nullptr) {
      fail<UnsupportedError>(
          "decoding images needs the Leptonica library. On Debian or Ubuntu: apt install "
          "libleptonica-dev");
    }

    find(find_format, "findFileFormatBuffer");
    find(read_header, "pixReadHeaderMem");
    find(read, "pixReadMem");
    find(to_words, "pixConvertTo32");
    find(dimensions, "pixGetDimensions");
    find(words, "pixGetData");
    find(destroy, "pixDestroy");

    constexpr int no_messages = 6;
    int (*set_severity)(int) = nullptr;
    find(set_severity, "setMsgSeverity");
    set_severity(no_messages);

    // Some messages have no severity.
    void (*set_handler)(void (*)(const char*)) = nullptr;
    find(set_handler, "leptSetStderrHandler");
    set_handler([](const char* /*message*/) { has_complained = true; });
  }

  template <class Signature>
  void find(Signature*& function, const char* name) const {
    function = reinterpret_cast<Signature*>(dlsym(handle_, name));
    if (function == nullptr) {
      fail<UnsupportedError>("the installed Leptonica library lacks {}", name);
    }
  }

  void* handle_ = nullptr;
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

// These take Leptonica's numbers for formats.

bool is_tiff(int format) {
  constexpr int tiff_jpeg = 17;
  return (format >= 4 && format <= 10) || format == tiff_jpeg;
}

/// 1 to 11 are BMP, JPEG, PNG, the kinds of TIFF, and PNM.
bool is_standard_format(int format) {
  constexpr int jpeg_2000 = 14;
  constexpr int webp = 15;
  return (format >= 1 && format <= 11) || format == jpeg_2000 || format == webp;
}

}  // namespace

void require_image_codecs() {
  Leptonica::instance();
}

ImageSize read_image_size(std::span<const std::uint8_t> file) {
  const Leptonica& library = Leptonica::instance();
  ShortFile storage;
  file = long_enough(file, storage);

  int format = 0;
  int width = 0;
  int height = 0;
  int samples = 0;
  const bool is_image = library.find_format(file.data(), &format) == 0 &&
                        is_standard_format(format) &&
                        library.read_header(file.data(), file.size(), &format, &width, &height,
                                            nullptr, &samples, nullptr) == 0;

  // Leptonica would multiply the colours of such a file by its alpha.
  if (is_tiff(format) && samples > 3) {
    return {};
  }
  return is_image && width > 0 && height > 0 ? ImageSize{height, width} : ImageSize();
}

bool decode_image(std::span<const std::uint8_t> file, ImageSize size, PixelFormat format,
                  std::uint8_t* pixels) {
  const Leptonica& library = Leptonica::instance();
  ShortFile storage;
  file = long_enough(file, storage);

  has_complained = false;
  const OwnedImage stored(library.read(file.data(), file.size()));
  const OwnedImage image(stored == nullptr ? nullptr : library.to_words(stored.get()));
  int width = 0;
  int height = 0;
  if (image == nullptr || has_complained ||
      library.dimensions(image.get(), &width, &height, nullptr) != 0 || height != size.height ||
      width != size.width) {
    return false;
  }

  // A word is red, green, blue and alpha, from its high byte down.
  for (const std::uint32_t word : std::span(library.words(image.get()), size.height * size.width)) {
    const auto red = static_cast<std::uint8_t>(word >> 24);
    const auto green = static_cast<std::uint8_t>(word >> 16);
    const auto blue = static_cast<std::uint8_t>(word >> 8);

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
  return true;
}

}  // namespace headrace
