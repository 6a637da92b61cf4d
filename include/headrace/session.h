#pragma once

#include <filesystem>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/tensor.h"

namespace headrace {

struct SessionData;

/// Named variables that stay from call to call. Every model that runs with a session sees the same
/// ones. Calls and methods on one session take turns, from any thread.
///
/// Copies of this object are the same session; `copy` makes another.
class Session {
 public:
  Session();

  /// Reads what `save` wrote. Throws an `InputError` that says what is wrong with any other file.
  static Session load(const std::filesystem::path& path);

  /// Writes the values and their starts as a safetensors file. The path holds its old contents
  /// until the new ones are complete.
  void save(const std::filesystem::path& path) const;

  /// `load` and `save` for a file in memory.
  static Session from_bytes(std::string_view bytes);
  std::string to_bytes() const;

  /// In alphabetical order.
  std::vector<std::string> names() const;

  bool contains(std::string_view name) const;

  /// A copy of the value. Throws `InputError` if there is no such variable.
  Tensor get(std::string_view name) const;

  /// Copies `value`, which is also what the variable starts as from now on.
  void set(const std::string& name, const Tensor& value) const;

  /// Returns whether there was such a variable.
  bool erase(std::string_view name) const;

  /// Returns each variable to its start. One that a call created by assigning to it goes.
  void reset() const;

  /// Cuts each variable that calls append to back to `length`, and copies nothing. One that was
  /// written once stays. Throws `InputError`, with nothing changed, if one is shorter, or is
  /// recurrent state that cannot be rolled back.
  void truncate(std::int64_t length) const;

  /// A session with the same values and starts, which goes its own way from here. The two share
  /// memory until they write to it.
  Session copy() const;

 private:
  friend SessionData& data_of(const Session& session);

  std::shared_ptr<SessionData> data_;
};

/// Which of a model's inputs are variables, each assigned from an output after every call.
class State {
 public:
  using Pairs = std::map<std::string, std::string>;

  State() = default;

  // NOLINTBEGIN(google-explicit-constructor): they make `.state = "auto"` and `= {{"h", "hn"}}`
  // work

  /// By input, the output.
  State(Pairs pairs) : pairs_(std::move(pairs)) {}

  State(std::initializer_list<Pairs::value_type> pairs) : pairs_(pairs) {}

  /// Only "auto", which pairs `past_key_values.*` with `present.*`.
  State(const char* mode);

  // NOLINTEND(google-explicit-constructor)

  const Pairs& pairs() const { return pairs_; }

  bool is_auto() const { return is_auto_; }

 private:
  Pairs pairs_;
  bool is_auto_ = false;
};

}  // namespace headrace
