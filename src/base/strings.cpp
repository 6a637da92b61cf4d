#include "base/strings.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "base/errors.h"
#include "base/memory.h"
#include "base/memory_budget.h"
#include "base/unicode/utf8.h"
#include "headrace/elements.h"

namespace headrace {
namespace {

template <class Visitor>
void for_each_string(const Tensor& array, const Visitor& visit) {
  require_on_host(array);
  auto* strings = static_cast<std::string_view*>(array.data());

  if (array.is_contiguous()) {
    std::for_each_n(strings, array.element_count(), visit);
  } else {
    for_each_offset(array.shape(), array.strides(),
                    [&](std::int64_t offset) { visit(strings[offset]); });
  }
}

/// One allocation holds the views, and then their text.
Tensor copy_strings(const Tensor& array) {
  const Layout layout = Layout::dense(DataType::string, array.shape());

  // Neighbours that are one view, as a broadcast or a padding makes them, stay so.
  std::string_view previous;
  const auto is_new = [&](std::string_view text) {
    const std::string_view last = std::exchange(previous, text);
    return text.data() != last.data() || text.size() != last.size();
  };

  std::size_t bytes = layout.byte_count();
  for_each_string(array, [&](std::string_view text) { bytes += is_new(text) ? text.size() : 0; });

  const std::shared_ptr<void> memory = allocate_heap(bytes);
  auto* element = static_cast<std::string_view*>(memory.get());
  char* end = static_cast<char*>(memory.get()) + layout.byte_count();

  previous = {};
  for_each_string(array, [&](std::string_view text) {
    if (is_new(text)) {
      end = std::ranges::copy(text, end).out;
    }
    std::construct_at(element++, end - text.size(), text.size());
  });
  return {DataType::string, layout.shape, layout.strides, memory.get(), memory};
}

}  // namespace

char* TextPool::allocate(std::size_t bytes) {
  // Blocks double in size up to a megabyte, so a small call takes a page, and a large one few.
  constexpr std::size_t first_block_bytes = 4096;
  constexpr std::size_t most_doublings = 8;

  const std::scoped_lock lock(mutex_);
  if (bytes > room_.size()) {
    const std::size_t block_bytes =
        std::max(bytes, first_block_bytes << std::min(blocks_.size(), most_doublings));
    const std::shared_ptr<void> block = allocate_heap(block_bytes);
    blocks_.emplace(static_cast<char*>(block.get()) + block_bytes, block);

    room_ = {static_cast<char*>(block.get()), block_bytes};
    held_bytes_ += block_bytes;
  }
  return std::exchange(room_, room_.subspan(bytes)).data();
}

std::string_view TextPool::copy(std::string_view text) {
  char* start = allocate(text.size());
  std::ranges::copy(text, start);
  return {start, text.size()};
}

void TextPool::swap(TextPool& other) noexcept {
  std::swap(held_bytes_, other.held_bytes_);
  std::swap(blocks_, other.blocks_);
  std::swap(room_, other.room_);
}

bool TextPool::holds(std::string_view text) const {
  const auto block = blocks_.upper_bound(text.data());
  return block != blocks_.end() &&
         !std::less<>()(static_cast<const void*>(text.data()), block->second.get());
}

void TextPool::move_text(const Tensor& value, TextPool* target) const {
  if (held_bytes_ == 0 || value.dtype() != DataType::string) {
    return;
  }

  if (value.is_sequence()) {
    for (const Tensor& item : value.items()) {
      move_text(item, target);
    }
  } else if (value.is_array()) {
    for_each_string(value, [&](std::string_view& text) {
      if (!text.empty() && holds(text)) {
        text = target->copy(text);
      }
    });
  }
}

std::vector<std::string_view> read_strings(const Tensor& array) {
  MemoryBudget::require_room(array.element_count(), sizeof(std::string_view));
  std::vector<std::string_view> strings;
  strings.reserve(array.element_count());
  for_each_string(array, [&](std::string_view text) { strings.push_back(text); });
  return strings;
}

bool holds_strings(const Tensor& value) {
  return value.dtype() == DataType::string ||
         (value.is_map() && value.map_keys().dtype() == DataType::string);
}

Tensor with_own_text(const Tensor& value) {
  if (!holds_strings(value)) {
    return value;
  }
  if (value.is_map()) {
    return Tensor::map(with_own_text(value.map_keys()), with_own_text(value.map_values()));
  }
  if (value.is_array()) {
    return copy_strings(value);
  }

  std::vector<Tensor> items(value.items().size());
  std::ranges::transform(value.items(), items.begin(), copy_strings);
  return Tensor::sequence(DataType::string, std::move(items));
}

Tensor clone(const Tensor& tensor) {
  if (tensor.is_map()) {
    return Tensor::map(clone(tensor.map_keys()), clone(tensor.map_values()));
  }
  return holds_strings(tensor) ? with_own_text(tensor) : deep_copy(tensor);
}

void require_utf8(const Tensor& value) {
  if (!holds_strings(value)) {
    return;
  }

  if (value.is_map()) {
    require_utf8(value.map_keys());
    require_utf8(value.map_values());
  } else if (value.is_sequence()) {
    std::ranges::for_each(value.items(), require_utf8);
  } else {
    std::int64_t element = 0;
    for_each_string(value, [&](std::string_view text) {
      if (const std::size_t valid = valid_bytes(text); valid < text.size()) {
        fail<InputError>("string {} is not UTF-8: its byte {} is {:#04x}", element, valid,
                         static_cast<unsigned char>(text[valid]));
      }
      ++element;
    });
  }
}

}  // namespace headrace
