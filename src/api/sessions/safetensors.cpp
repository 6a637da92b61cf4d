#include "api/sessions/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <functional>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/memory.h"
#include "headrace/files.h"

namespace headrace {
namespace {

static_assert(std::endian::native == std::endian::little);

using Json = nlohmann::json;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

constexpr std::string_view metadata_key = "__metadata__";

struct Spelling {
  DataType dtype;
  std::string_view name;
};

constexpr std::array<Spelling, 13> spellings = {{
    {DataType::boolean, "BOOL"},
    {DataType::uint8, "U8"},
    {DataType::int8, "I8"},
    {DataType::uint16, "U16"},
    {DataType::int16, "I16"},
    {DataType::uint32, "U32"},
    {DataType::int32, "I32"},
    {DataType::uint64, "U64"},
    {DataType::int64, "I64"},
    {DataType::float16, "F16"},
    {DataType::bfloat16, "BF16"},
    {DataType::float32, "F32"},
    {DataType::float64, "F64"},
}};

std::size_t byte_count(const Tensor& tensor) {
  return tensor.element_count() * size_of(tensor.dtype());
}

void require_success(bool succeeded) {
  if (!succeeded) {
    throw InputError(std::generic_category().message(errno));
  }
}

void read_bytes(std::FILE* file, void* place, std::size_t bytes) {
  if (std::fread(place, 1, bytes, file) != bytes) {
    require_success(std::ferror(file) == 0);
    throw InputError("it is too short to be a safetensors file");
  }
}

/// The JSON library would convert any other number by a cast, whatever its size.
const Json& whole_numbers(const Json& entry, const char* key) {
  const Json& list = entry.at(key);
  if (!std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_number_integer))) {
    fail<InputError>("its {} must be whole numbers", key);
  }
  return list;
}

/// The file's data is `data_bytes` from `data_start` on. Takes the tensor's share off `unclaimed`.
Tensor read_tensor(std::FILE* file, const Json& entry, std::uint64_t data_start,
                   std::uint64_t data_bytes, std::uint64_t& unclaimed) {
  const auto* spelling =
      std::ranges::find(spellings, entry.at("dtype").get<std::string>(), &Spelling::name);
  const auto sizes = whole_numbers(entry, "shape").get<std::vector<std::int64_t>>();
  const auto [first, end] =
      whole_numbers(entry, "data_offsets").get<std::array<std::uint64_t, 2>>();

  if (spelling == spellings.end() || sizes.size() > max_rank) {
    throw InputError("its type or rank is not supported");
  }

  const Layout layout = Layout::dense(spelling->dtype, Shape(sizes.begin(), sizes.end()));
  if (end > data_bytes) {
    throw InputError("the file ends before it does, so it is truncated or damaged");
  }
  if (first > end || end - first != layout.byte_count() || end - first > unclaimed) {
    throw InputError("its place in the file does not fit its shape");
  }
  unclaimed -= end - first;

  Tensor tensor = Tensor::empty(layout.dtype, layout.shape);
  require_success(fseeko(file, static_cast<off_t>(data_start + first), SEEK_SET) == 0);
  read_bytes(file, tensor.data(), layout.byte_count());

  normalize_booleans(tensor);
  return tensor;
}

Safetensors read_contents(std::FILE* file, std::uint64_t file_bytes) {
  std::uint64_t header_bytes = 0;
  read_bytes(file, &header_bytes, sizeof(header_bytes));
  if (header_bytes > file_bytes - sizeof(header_bytes)) {
    throw InputError("it is not a safetensors file, or is truncated");
  }

  std::string text(header_bytes, '\0');
  read_bytes(file, text.data(), text.size());
  const Json header = Json::parse(text);

  const std::uint64_t data_start = sizeof(header_bytes) + header_bytes;
  std::uint64_t unclaimed = file_bytes - data_start;
  Safetensors contents;

  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    try {
      if (name == metadata_key) {
        entry.get_to(contents.metadata);
      } else {
        contents.tensors[name] =
            read_tensor(file, entry, data_start, file_bytes - data_start, unclaimed);
      }
    } catch (InputError& error) {
      add_context(error, fmt::format("tensor '{}'", name));
      throw;
    }
  }

  if (unclaimed > 0) {
    fail<InputError>("{} of its bytes belong to no tensor, so it is damaged", unclaimed);
  }
  return contents;
}

Safetensors read_file(std::FILE* file, std::uint64_t file_bytes) {
  try {
    return read_contents(file, file_bytes);
  } catch (const Json::exception& error) {
    fail<InputError>("its header is damaged: {}", error.what());
  }
}

std::string text_of(const Json& header) {
  try {
    return header.dump();
  } catch (const Json::exception&) {
    throw InputError("a name is not UTF-8");
  }
}

/// Hands the file's bytes to `append(place, count)`, piece by piece.
void serialize(const Safetensors& contents, const auto& append) {
  // With the widest elements first, every tensor is aligned.
  std::multimap<std::size_t, const std::pair<const std::string, Tensor>*, std::greater<>> order;
  for (const auto& entry : contents.tensors) {
    order.emplace(size_of(entry.second.dtype()), &entry);
  }

  Json header = {{metadata_key, contents.metadata}};
  std::size_t offset = 0;

  for (const auto& [element_bytes, entry] : order) {
    const auto& [name, tensor] = *entry;
    if (header.contains(name)) {
      fail<InputError>("the name '{}' is reserved", name);
    }

    header[name] = {{"dtype", std::ranges::find(spellings, tensor.dtype(), &Spelling::dtype)->name},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {offset, offset + byte_count(tensor)}}};
    offset += byte_count(tensor);
  }

  std::string text = text_of(header);
  text.resize(round_up(text.size(), sizeof(std::uint64_t)), ' ');
  const std::uint64_t header_bytes = text.size();

  append(&header_bytes, sizeof(header_bytes));
  append(text.data(), text.size());
  for (const auto& [element_bytes, entry] : order) {
    append(entry->second.data(), byte_count(entry->second));
  }
}

}  // namespace

bool Safetensors::can_hold(DataType dtype) {
  return std::ranges::contains(spellings, dtype, &Spelling::dtype);
}

Safetensors Safetensors::read(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"), &std::fclose);
  require_success(file != nullptr);

  try {
    return read_file(file.get(), std::filesystem::file_size(path));
  } catch (const std::filesystem::filesystem_error& error) {
    throw InputError(error.code().message());
  }
}

void Safetensors::write(const std::filesystem::path& path) const {
  try {
    save_file(path, [&](const std::filesystem::path& draft) {
      const File file(std::fopen(draft.c_str(), "wbe"), &std::fclose);
      require_success(file != nullptr);

      serialize(*this, [&](const void* place, std::size_t count) {
        require_success(std::fwrite(place, 1, count, file.get()) == count);
      });
      require_success(std::fflush(file.get()) == 0);
    });
  } catch (const std::system_error& error) {
    throw InputError(error.what());
  }
}

Safetensors Safetensors::from_bytes(std::string_view bytes) {
  const File file(fmemopen(const_cast<char*>(bytes.data()), bytes.size(), "r"), &std::fclose);
  require_success(file != nullptr);
  return read_file(file.get(), bytes.size());
}

std::string Safetensors::to_bytes() const {
  std::string bytes;
  serialize(*this, [&](const void* place, std::size_t count) {
    bytes.append(static_cast<const char*>(place), count);
  });
  return bytes;
}

}  // namespace headrace
