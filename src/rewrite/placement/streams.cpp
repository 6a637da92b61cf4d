#include <algorithm>

#include "rewrite/matching/rewrites.h"
#include "runtime/program/lifetime.h"

// A search from the outputs, costliest input first, cuts the graph into a tree. A node's costliest
// input continues its stream. Each other input heads a *branch*, which moves to another stream if a
// simulation of the call finds that it would gain by running there.

namespace headrace {
namespace {

// Rough costs in cycles, which only have to rank branches and tell tiny ones from large.
constexpr double launch_cycles = 200;
constexpr double cycles_per_element = 0.25;
constexpr double cycles_per_multiply_add = 0.04;

/// Sizes are not known yet. The first axis is usually a batch, and latency matters most at 1.
constexpr double assumed_size = 64;

/// A kernel below this runs on one thread, so all of its time is lost to the others. One above it
/// has them all, and loses only the wait at its end.
constexpr double least_shared_cycles = 32'000;
constexpr double barrier_cycles = 3'000;

/// By default a branch must gain this much: about twice what it costs to wake a worker and bring
/// its results back, since the estimates are rough.
constexpr double least_gain_cycles = 30'000;

/// More rarely find work, and each keeps intermediate values of its own alive.
constexpr int most_default_streams = 4;

double assumed_product(const Dims& sizes, bool has_batch) {
  double product = 1;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const double assumed = has_batch && axis == 0 && sizes.size() > 1 ? 1 : assumed_size;
    product *= sizes[axis].is_number() ? static_cast<double>(sizes[axis].value()) : assumed;
  }
  return product;
}

double element_count(const Value* value) {
  return value->facts.shape ? assumed_product(*value->facts.shape, true) : assumed_size;
}

double estimate_cycles(const Node& node) {
  if (node.findings.is_view || node.outputs.empty()) {
    return 0;
  }

  const double depth =
      node.findings.depth.empty() ? 0 : assumed_product(node.findings.depth, false);
  return launch_cycles +
         element_count(node.output()) * (cycles_per_element + depth * cycles_per_multiply_add);
}

class StreamAssigner {
 public:
  StreamAssigner(Graph& graph, std::size_t stream_count, double least_gain)
      : free_at_(stream_count), least_gain_(least_gain) {
    find_tasks(graph);
    search();
  }

  void assign() {
    // The branches that the current task lies in, innermost last.
    std::vector<Branch> open = {{.end = order_.size()}};

    for (std::size_t position = 0; position < order_.size(); ++position) {
      while (open.back().end <= position) {
        open.pop_back();
      }
      if (const std::size_t end = branch_ends_[position]; end > 0) {
        open.push_back({end, choose_stream(position, end, open.back().stream)});
      }

      Task& task = tasks_[order_[position]];
      task.node->stream = open.back().stream;

      double& clock = free_at_[task.node->stream];
      task.finish = std::max(clock, ready_time(task, position)) + task.cycles;
      clock = task.finish;
    }
  }

 private:
  /// A node that runs at every call.
  struct Task {
    Node* node = nullptr;
    double cycles = 0;

    /// The cycles of the longest path that ends with it.
    double path_cycles = 0;
    std::vector<std::size_t> inputs;

    bool is_visited = false;
    std::size_t position = 0;
    double finish = 0;
  };

  struct Branch {
    std::size_t end = 0;
    std::size_t stream = 0;
  };

  /// The last task stands for the end of the call, and has all others as inputs.
  void find_tasks(Graph& graph) {
    FlatMap<const Node*, std::size_t> indices;
    Task end;

    for (Node& node : graph.nodes()) {
      Task task{.node = &node, .cycles = estimate_cycles(node)};
      bool reads_data = node.op->operation->has_effect();

      for (const Value* input : node.inputs) {
        if (input == nullptr || input->is_constant()) {
          continue;
        }
        const auto found = indices.find(input->producer);
        reads_data = reads_data || input->producer == nullptr || found != indices.end();
        if (found != indices.end()) {
          task.inputs.push_back(found->second);
        }
      }

      // Work on weights and on shapes is done before the call.
      if (reads_data && (node.outputs.empty() || !node.output()->facts.contents)) {
        end.inputs.push_back(tasks_.size());
        indices.try_emplace(&node, tasks_.size());
        add_task(std::move(task));
      }
    }

    // Of a node and a view of it, the view must come first.
    std::ranges::reverse(end.inputs);
    add_task(std::move(end));
  }

  void add_task(Task task) {
    std::ranges::stable_sort(task.inputs, std::greater(),
                             [&](std::size_t input) { return tasks_[input].path_cycles; });
    task.path_cycles = task.cycles + (task.inputs.empty() ? 0 : tasks_[task.inputs[0]].path_cycles);
    tasks_.push_back(std::move(task));
  }

  /// Lists each task after those that it reaches first, so a branch is a stretch of the list.
  void search() {
    struct Visit {
      std::size_t task = 0;
      std::size_t first_position = 0;
      bool heads_branch = false;
      std::size_t next_input = 0;
    };

    branch_ends_.resize(tasks_.size());
    std::vector<Visit> path = {{.task = tasks_.size() - 1}};

    while (true) {
      Visit& visit = path.back();
      Task& task = tasks_[visit.task];

      if (visit.next_input < task.inputs.size()) {
        const std::size_t input = task.inputs[visit.next_input++];
        if (!std::exchange(tasks_[input].is_visited, true)) {
          path.push_back({input, order_.size(), order_.size() > visit.first_position});
        }
        continue;
      }

      if (path.size() == 1) {
        return;
      }
      task.position = order_.size();
      order_.push_back(visit.task);
      if (visit.heads_branch) {
        branch_ends_[visit.first_position] = order_.size();
      }
      path.pop_back();
    }
  }

  /// When those of its inputs that come before `position` are there.
  double ready_time(const Task& task, std::size_t position) const {
    double time = 0;
    for (const std::size_t input : task.inputs) {
      time = tasks_[input].position < position ? std::max(time, tasks_[input].finish) : time;
    }
    return time;
  }

  std::size_t choose_stream(std::size_t first, std::size_t end, std::size_t parent) const {
    double cycles = 0;
    double idle_cycles = 0;
    double ready = 0;

    for (std::size_t position = first; position < end; ++position) {
      const Task& task = tasks_[order_[position]];
      cycles += task.cycles;
      idle_cycles += task.cycles < least_shared_cycles ? task.cycles : barrier_cycles;
      ready = std::max(ready, ready_time(task, first));
    }

    const auto start_on = [&](double free_at) { return std::max(free_at, ready); };
    const auto best = std::ranges::min_element(free_at_, {}, start_on);
    const double overlap = std::min(cycles, start_on(free_at_[parent]) - start_on(*best));

    const bool pays = overlap > 0 && idle_cycles * overlap / cycles > least_gain_;
    return pays ? static_cast<std::size_t>(best - free_at_.begin()) : parent;
  }

  std::vector<Task> tasks_;
  std::vector<std::size_t> order_;

  /// Per position in the order, the end of the branch that starts there, or 0.
  std::vector<std::size_t> branch_ends_;

  std::vector<double> free_at_;
  double least_gain_;
};

}  // namespace

void assign_streams(Graph& graph, const Target& target) {
  const int count = target.streams.value_or(std::min(target.threads, most_default_streams));
  const bool are_named = std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return !node.origins.empty() && node.origins.front()->stream;
  });

  if (count > 1 && !are_named) {
    StreamAssigner(graph, std::min<std::size_t>(count, max_lanes),
                   target.streams ? 0 : least_gain_cycles)
        .assign();
  }
}

}  // namespace headrace
