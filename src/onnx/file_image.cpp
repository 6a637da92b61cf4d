#include "onnx/file_image.h"

#include <algorithm>
#include <optional>

#include "base/memory_budget.h"
#include "graph/source.h"
#include "onnx/schema.h"
#include "onnx/wire.h"
#include "platform/virtual_memory.h"

namespace headrace::onnx {
namespace {

/// A key and a length, or a key and a number.
constexpr std::size_t longest_field_head = 20;

/// Reads double in size from the one to the other, and begin anew after each hole. The first covers
/// what `name_mistake` looks at, and mostly all that lies between two weights.
constexpr std::size_t least_read_bytes = std::size_t{1} << 10;
constexpr std::size_t most_read_bytes = std::size_t{256} << 10;

/// A graph holds a node, which holds an attribute. The reader refuses anything deeper unread.
constexpr std::size_t most_message_depth = 3 * (max_graph_depth + 3);

/// What a field is, if that is a message that may hold tensors.
std::optional<MessageKind> kind_of(const Field& field, MessageKind outer) {
  const auto is = [&]<class Fields>(Fields number) { return field.number<Fields>() == number; };
  using enum MessageKind;

  if (outer == model && is(ModelField::functions)) {
    return function;
  }
  if ((outer == model && is(ModelField::graph)) ||
      (outer == attribute && is(AttributeField::graph))) {
    return graph;
  }
  if ((outer == graph && is(GraphField::node)) || (outer == function && is(FunctionField::node))) {
    return node;
  }
  if (outer == node && is(NodeField::attribute)) {
    return attribute;
  }
  if ((outer == graph && is(GraphField::sparse_initializer)) ||
      (outer == attribute && is(AttributeField::sparse_tensor))) {
    return sparse_tensor;
  }
  if ((outer == graph && is(GraphField::initializer)) ||
      (outer == attribute && is(AttributeField::tensor)) ||
      (outer == sparse_tensor &&
       (is(SparseTensorField::values) || is(SparseTensorField::indices)))) {
    return tensor;
  }
  return std::nullopt;
}

bool holds_elements(const Field& field) {
  const auto number = field.number<TensorField>();
  return number == TensorField::raw_data || number == TensorField::float_data ||
         number == TensorField::double_data;
}

/// Goes through the file once, from its start.
class ImageFiller {
 public:
  ImageFiller(InputFile& file, char* image) : file_(file), image_(image) {}

  void fill(std::string_view message, MessageKind kind, std::size_t depth) {
    for (std::string_view rest = message; !rest.empty();) {
      read_through(rest.substr(0, longest_field_head));

      // The reader will meet the same fault, and can say better what it means.
      const std::optional<Field> field = take_field(rest);
      if (!field) {
        return;
      }
      if (!field->has_bytes()) {
        continue;
      }

      const std::string_view bytes = field->bytes();
      const bool is_large = bytes.size() >= FileImage::least_hole_bytes;
      const std::optional<MessageKind> inner = is_large ? kind_of(*field, kind) : std::nullopt;

      if (is_large && kind == MessageKind::tensor && holds_elements(*field)) {
        skip(bytes);
      } else if (inner && depth < most_message_depth) {
        fill(bytes, *inner, depth + 1);
        skip(bytes);
      } else {
        read_through(bytes);
      }
    }
  }

 private:
  static std::optional<Field> take_field(std::string_view& bytes) {
    try {
      return Field(bytes);
    } catch (const ModelError&) {
      return std::nullopt;
    }
  }

  std::size_t end_of(std::string_view part) const { return part.data() + part.size() - image_; }

  void read_through(std::string_view part) {
    if (end_of(part) <= position_) {
      return;
    }

    const std::size_t count =
        std::min(std::max(end_of(part) - position_, read_bytes_), file_.size() - position_);
    filled_bytes_ += count;
    MemoryBudget::require_room(static_cast<std::int64_t>(filled_bytes_), 1);

    file_.read(position_, count, image_ + position_);
    position_ += count;
    read_bytes_ = std::min(2 * read_bytes_, most_read_bytes);
  }

  void skip(std::string_view part) {
    if (end_of(part) > position_) {
      position_ = end_of(part);
      read_bytes_ = least_read_bytes;
    }
  }

  InputFile& file_;
  char* image_;

  /// All before it is read, or is a hole.
  std::size_t position_ = 0;

  std::size_t read_bytes_ = least_read_bytes;
  std::size_t filled_bytes_ = 0;
};

}  // namespace

FileImage::FileImage(InputFile& file, MessageKind kind) : size_(file.size()) {
  if (file.size() == 0) {
    return;
  }

  const std::span pages = map_sparse_pages(size_);
  start_.reset(reinterpret_cast<char*>(pages.data()), [pages](char* /*start*/) { unmap(pages); });
  ImageFiller(file, start_.get()).fill(bytes(), kind, 0);
}

}  // namespace headrace::onnx
