#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

namespace headrace {

/// All that the runtime knows of the hardware. A device's kernels come through the kernel registry.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string_view name() const = 0;

  /// Long-lived memory aligned to `buffer_alignment`: weights, tables and arenas.
  virtual std::shared_ptr<void> allocate(std::size_t bytes) const = 0;
};

}  // namespace headrace
