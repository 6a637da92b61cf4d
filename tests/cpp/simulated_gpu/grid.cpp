// Runs grid functions on the host. The threads of a team take turns on one, as coroutines.

#include "cuda/grid.h"

#include <ucontext.h>

#include "machine.h"

namespace headrace::cuda {
namespace {

/// Enough to show a lane that is left out or counted twice. A turn costs a system call.
constexpr int most_simulated_lanes = 4;

constexpr std::size_t lane_stack_bytes = 128 << 10;

class Lockstep {
 public:
  void run(int size, const std::function<void(int lane)>& body) {
    size_ = size;
    body_ = &body;

    for (int lane = 0; lane < size; ++lane) {
      getcontext(&lanes_[lane]);
      lanes_[lane].uc_stack = {stacks_[lane].data(), 0, lane_stack_bytes};
      lanes_[lane].uc_link = lane + 1 < size ? &lanes_[lane + 1] : &caller_;
      makecontext(&lanes_[lane], reinterpret_cast<void (*)()>(&start), 1, lane);
    }
    swapcontext(&caller_, lanes_.data());
  }

  /// Every lane's value, once all have given theirs.
  std::array<Bits, most_simulated_lanes> exchange(int lane, Bits value) {
    // The first lane goes on to its next exchange before the others have read this one.
    auto& values = values_[rounds_[lane]++ % 2];
    values[lane] = value;
    swapcontext(&lanes_[lane], &lanes_[(lane + 1) % size_]);
    return values;
  }

  /// Only the thread that holds the machine uses it.
  static Lockstep& instance() {
    static auto* const lockstep = new Lockstep();
    return *lockstep;
  }

 private:
  static void start(int lane) {
    instance().rounds_[lane] = 0;
    (*instance().body_)(lane);
  }

  int size_ = 0;
  const std::function<void(int)>* body_ = nullptr;

  ucontext_t caller_{};
  std::array<ucontext_t, most_simulated_lanes> lanes_{};
  std::array<std::array<std::byte, lane_stack_bytes>, most_simulated_lanes> stacks_{};

  std::array<std::array<Bits, most_simulated_lanes>, 2> values_{};
  std::array<std::size_t, most_simulated_lanes> rounds_{};
};

struct SimulatedTeam {
  int lane;
  int size;
  FaultReporter faults;

  template <class T, class Combine>
  T combine(T value, const Combine& function) const {
    if (size == 1) {
      return value;
    }

    const auto values = Lockstep::instance().exchange(lane, to_bits(value));
    T result = from_bits<T>(values[0]);
    for (int other = 1; other < size; ++other) {
      result = function(result, from_bits<T>(values[other]));
    }
    return result;
  }

  static void raise_atomically(unsigned long long& target, unsigned long long value) {
    target = std::max(target, value);
  }
};

/// Last item first, since a GPU promises no order.
template <class Function>
void run_grid(const Function& function, const Grid& grid) {
  const int size = std::min(grid.team_size, most_simulated_lanes);

  const auto run_lane = [&](int lane) {
    for (std::int64_t item = grid.item_count; item-- > 0;) {
      function(item, SimulatedTeam{lane, size, grid.faults});
    }
  };
  Lockstep::instance().run(size, run_lane);
}

}  // namespace

cudaError_t launch_grid(const GridFunction& function, const Grid& grid, cudaStream_t stream) {
  const bool is_team =
      grid.team_size == block_size ||
      (grid.team_size <= warp_size && std::has_single_bit<unsigned>(grid.team_size));
  if (grid.item_count < 1 || !is_team) {
    return cudaErrorInvalidConfiguration;
  }

  if (simulated_refusal == simulation::Refusal::launch_in_capture &&
      simulation::Machine::instance().queue_of(stream)->captured) {
    return cudaErrorStreamCaptureUnsupported;
  }

  simulation::Machine::instance().push(stream, [=] {
    ++simulated_counts.kernels;
    std::visit([&](const auto& chosen) { run_grid(chosen, grid); }, function);
  });
  return cudaSuccess;
}

}  // namespace headrace::cuda
