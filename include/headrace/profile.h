#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "headrace/observer.h"

namespace headrace {

/// An observer that adds up where the time goes. Every method is safe from many threads.
///
///     const auto profile = std::make_shared<Profile>();
///     model.run(inputs, {.observer = profile});
///     std::cout << profile->table();
class Profile final : public Observer {
 public:
  /// Sums over all calls so far.
  struct Entry {
    /// Of a node or an operator. The runtime's own kernels go by theirs, in parentheses.
    std::string name;
    std::string operator_type;

    /// The file's nodes that it covers.
    std::vector<std::string> nodes;

    std::size_t launches = 0;
    double seconds = 0;
    double flops = 0;
    double bytes = 0;

    double flops_per_second() const { return seconds > 0 ? flops / seconds : 0; }

    double bytes_per_second() const { return seconds > 0 ? bytes / seconds : 0; }
  };

  static constexpr std::size_t default_most_nodes = 20;

  Profile();
  ~Profile() override;

  void on_kernel(const KernelEvent& event) override;
  void on_call(KernelEvent::Clock::time_point start, KernelEvent::Clock::time_point end) override;

  std::size_t calls() const;

  /// Of the calls, from start to end. Kernels that ran side by side may add up to more.
  double seconds() const;

  /// These two begin with the slowest.
  std::vector<Entry> nodes() const;
  std::vector<Entry> operators() const;

  /// Each operator and the slowest nodes, per call, for people to read.
  std::string table(std::size_t most_nodes = default_most_nodes) const;

  /// Writes the first 200,000 events as JSON in the Trace Event Format, which Perfetto opens.
  void save_timeline(const std::filesystem::path& path) const;

 private:
  struct Records;

  std::unique_ptr<Records> records_;
};

}  // namespace headrace
