#include "npz.h"

#include <fmt/format.h>

#include <zip.h>

#include <array>
#include <deque>
#include <fstream>
#include <memory>
#include <tuple>

#include "headrace/files.h"

namespace headrace::cli {
namespace {

constexpr std::string_view member_suffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const std::filesystem::path& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    throw InputError(cause);
  }
  return archive;
}

/// Reads to the member's end instead of trusting its stated size, which also checks its checksum.
std::string read_member(zip_t* archive, zip_uint64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
      zip_fopen_index(archive, index, 0), zip_fclose);
  if (!member) {
    throw InputError(zip_strerror(archive));
  }

  std::string bytes;
  std::array<char, std::size_t{64} << 10> piece;
  while (const zip_int64_t count = zip_fread(member.get(), piece.data(), piece.size())) {
    if (count < 0) {
      throw InputError(zip_file_strerror(member.get()));
    }
    bytes.append(piece.data(), count);
  }
  return bytes;
}

/// libzip reads `bytes` only when the archive is closed.
void add_member(zip_t* archive, const std::string& name, const std::string& bytes) {
  zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
  const zip_int64_t index =
      source == nullptr ? -1 : zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) {
    zip_source_free(source);
    throw Error(zip_strerror(archive));
  }
  zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
}

void write_archive(const std::filesystem::path& path, const TensorMap& tensors) {
  // libzip writes no file for an archive without members, which is only the record that ends one.
  if (tensors.size() == 0) {
    std::ofstream(path, std::ios::binary) << "PK\5\6" << std::string(18, '\0');
    return;
  }

  std::deque<std::string> members;
  Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE);
  for (const auto& [name, tensor] : tensors) {
    add_member(archive.get(), name + std::string(member_suffix),
               members.emplace_back(encode_npy(tensor)));
  }

  if (zip_close(archive.get()) != 0) {
    throw Error(zip_strerror(archive.get()));
  }
  std::ignore = archive.release();
}

}  // namespace

TensorMap read_npz(const std::filesystem::path& path) {
  const Archive archive = open_archive(path, ZIP_RDONLY);
  TensorMap tensors;

  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* member = zip_get_name(archive.get(), index, 0);
    std::string name = member != nullptr ? member : "";
    if (name.ends_with(member_suffix)) {
      name.resize(name.size() - member_suffix.size());
    }

    try {
      tensors.set(name, decode_npy(read_member(archive.get(), index)));
    } catch (const InputError& error) {
      throw InputError(fmt::format("array '{}': {}", name, error.what()));
    }
  }
  return tensors;
}

void write_npz(const std::filesystem::path& path, const TensorMap& tensors) {
  try {
    save_file(path, [&](const std::filesystem::path& draft) { write_archive(draft, tensors); });
  } catch (const std::runtime_error& error) {
    throw Error(fmt::format("cannot write '{}': {}", path.string(), error.what()));
  }
}

}  // namespace headrace::cli
