#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace headrace {

/// Entries by domain, operator type and opset. An entry serves its first opset and all later ones,
/// up to the next entry for that operator.
template <class Entry>
class VersionedRegistry {
 public:
  using Versions = std::map<int, Entry>;
  using Name = std::pair<std::string, std::string>;

  void add(std::string_view domain, std::string_view type, int first_opset, Entry entry) {
    entries_[Name(domain, type)][first_opset] = std::move(entry);
  }

  /// The same, but it takes the place of the entries for later opsets too.
  void replace(std::string_view domain, std::string_view type, int first_opset, Entry entry) {
    Versions& versions = entries_[Name(domain, type)];
    versions.erase(versions.lower_bound(first_opset), versions.end());
    versions.emplace(first_opset, std::move(entry));
  }

  /// Null if there is none.
  const Entry* find(std::string_view domain, std::string_view type, int opset) const {
    const auto versions = entries_.find(Name(domain, type));
    if (versions == entries_.end()) {
      return nullptr;
    }

    const auto later = versions->second.upper_bound(opset);
    return later == versions->second.begin() ? nullptr : &std::prev(later)->second;
  }

  const std::map<Name, Versions>& entries() const { return entries_; }

 private:
  std::map<Name, Versions> entries_;
};

}  // namespace headrace
