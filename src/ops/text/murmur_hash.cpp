#include <bit>
#include <cstring>

#include "ops/microsoft.h"
#include "ops/pointwise/elementwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// MurmurHash3 of 32 bits, as scikit-learn's hashing vectorizers use it.
std::uint32_t murmur_hash(std::string_view bytes, std::uint32_t seed) {
  const auto scrambled = [](std::string_view part) {
    std::uint32_t word = 0;
    std::memcpy(&word, part.data(), part.size());
    return std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U;
  };

  std::uint32_t hash = seed;
  for (std::size_t first = 0; first < bytes.size(); first += sizeof(hash)) {
    const std::string_view part = bytes.substr(first, sizeof(hash));
    hash ^= scrambled(part);
    if (part.size() == sizeof(hash)) {
      hash = std::rotl(hash, 13) * 5 + 0xe6546b64U;
    }
  }

  hash ^= static_cast<std::uint32_t>(bytes.size());
  hash = (hash ^ (hash >> 16)) * 0x85ebca6bU;
  hash = (hash ^ (hash >> 13)) * 0xc2b2ae35U;
  return hash ^ (hash >> 16);
}

class MurmurHash3 final : public ElementwiseOperation {
 public:
  explicit MurmurHash3(const Definition& definition)
      : seed_(static_cast<std::uint32_t>(definition.integer("seed", 0))),
        is_unsigned_(definition.flag("positive", /*fallback=*/true)) {}

 private:
  DataType result_type(const Inference& rule) const override {
    rule.require_type(0, {DataType::int32, DataType::uint32, DataType::int64, DataType::uint64,
                          DataType::float32, DataType::float64, DataType::string});
    return is_unsigned_ ? DataType::uint32 : DataType::int32;
  }

  std::string_view kernel_name() const override { return "murmur_hash"; }

  void compute(const HostLaunch& launch) const override {
    const DataType dtype = launch.input_layout(0).dtype;
    const std::size_t size = size_of(dtype);
    const std::span hashes = launch.output_elements<std::uint32_t>();

    for (std::size_t index = 0; index < hashes.size(); ++index) {
      hashes[index] = murmur_hash(
          dtype == DataType::string ? launch.input<std::string_view>(0)[index]
                                    : std::string_view(launch.input<char>(0) + index * size, size),
          seed_);
    }
  }

  std::uint32_t seed_;
  bool is_unsigned_;
};

}  // namespace

void register_murmur_hash(Registrar& registrar) {
  registrar.in_domain(microsoft_domain).with_strings().add<MurmurHash3>("MurmurHash3", 1);
}

}  // namespace headrace
