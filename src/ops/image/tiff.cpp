#include "ops/image/tiff.h"

#include <algorithm>
#include <cstdio>
#include <memory>

#include "ops/image/codec_library.h"

namespace headrace {
namespace {

/// A file in memory, with the callbacks through which libtiff reads it.
struct TiffStream {
  std::span<const std::uint8_t> bytes;
  std::uint64_t position = 0;

  static std::ptrdiff_t read(TiffStream* stream, std::uint8_t* target, std::ptrdiff_t wanted) {
    const auto rest =
        stream->bytes.subspan(std::min<std::uint64_t>(stream->position, stream->bytes.size()));
    const std::ptrdiff_t count = std::clamp<std::ptrdiff_t>(wanted, 0, std::ssize(rest));
    std::copy_n(rest.begin(), count, target);
    stream->position += count;
    return count;
  }

  static std::ptrdiff_t write(TiffStream* /*stream*/, std::uint8_t* /*source*/,
                              std::ptrdiff_t /*count*/) {
    return 0;
  }

  static std::uint64_t seek(TiffStream* stream, std::uint64_t offset, int origin) {
    const std::uint64_t start = origin == SEEK_END ? stream->bytes.size() : stream->position;
    return stream->position = (origin == SEEK_SET ? 0 : start) + offset;
  }

  static int close(TiffStream* /*stream*/) { return 0; }

  static std::uint64_t size(TiffStream* stream) { return stream->bytes.size(); }
};

struct Tiff;

// The numbers of the TIFF 6.0 specification.
constexpr std::uint32_t width_tag = 256;
constexpr std::uint32_t height_tag = 257;
constexpr std::uint32_t orientation_tag = 274;
constexpr std::uint32_t extra_samples_tag = 338;
constexpr int rows_from_top_left = 1;
constexpr int first_transposed_orientation = 5;
constexpr std::uint16_t associated_alpha = 1;

}  // namespace

std::vector<std::uint32_t> decode_tiff(std::span<const std::uint8_t> file, ImageSize size) {
  using Open = Tiff*(const char*, const char*, TiffStream*, decltype(&TiffStream::read),
                     decltype(&TiffStream::write), decltype(&TiffStream::seek),
                     decltype(&TiffStream::close), decltype(&TiffStream::size), void*, void*);
  using Access = int(Tiff*, std::uint32_t, ...);
  using Read = int(Tiff*, std::uint32_t, std::uint32_t, std::uint32_t*, int, int);

  static Open* const open = CodecFunction{"TIFFClientOpen"};
  static void (*const close)(Tiff*) = CodecFunction{"TIFFClose"};
  static Access* const get = CodecFunction{"TIFFGetField"};
  static Access* const set = CodecFunction{"TIFFSetField"};
  static Read* const read = CodecFunction{"TIFFReadRGBAImageOriented"};

  TiffStream stream{file};
  const std::unique_ptr<Tiff, void (*)(Tiff*)> handle(
      open("image", "rm", &stream, TiffStream::read, TiffStream::write, TiffStream::seek,
           TiffStream::close, TiffStream::size, nullptr, nullptr),
      close);
  if (handle == nullptr) {
    return {};
  }

  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::uint16_t turn = rows_from_top_left;
  get(handle.get(), width_tag, &width);
  get(handle.get(), height_tag, &height);
  get(handle.get(), orientation_tag, &turn);

  // libtiff mirrors an image as the file asks, but cannot transpose it.
  if (width != size.width || height != size.height || turn >= first_transposed_orientation) {
    return {};
  }

  // It leaves alone the colours that it believes to be multiplied already.
  std::uint16_t extra_count = 0;
  const std::uint16_t* extra_kinds = nullptr;
  if (get(handle.get(), extra_samples_tag, &extra_count, &extra_kinds) == 1 && extra_count == 1) {
    set(handle.get(), extra_samples_tag, 1, &associated_alpha);
  }

  std::vector<std::uint32_t> words(size.height * size.width);
  if (read(handle.get(), width, height, words.data(), rows_from_top_left, /*stops_on_error=*/1) !=
      1) {
    return {};
  }
  return words;
}

}  // namespace headrace
