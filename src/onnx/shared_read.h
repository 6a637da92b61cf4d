#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "platform/input_file.h"

namespace headrace::onnx {

using PieceReader = std::function<void(std::span<const std::byte> piece)>;

/// Fills `destination` from that offset of the file, on all of the load's threads. `in_order`, if
/// there is one, sees each piece in turn, on any of them, while it is still in a cache.
void read_shared(InputFile& file, std::size_t offset, std::span<std::byte> destination,
                 const PieceReader& in_order = {});

}  // namespace headrace::onnx
