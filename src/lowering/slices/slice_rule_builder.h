#pragma once

#include <map>

#include "base/hash.h"
#include "lowering/slices/slice_rule.h"

namespace headrace {

/// Writes a `SliceRule`, and gathers the values that are its arguments.
class SliceRuleBuilder {
 public:
  /// `rule` has its settings and its description.
  SliceRuleBuilder(SliceRule rule, bool has_halos)
      : rule_(std::move(rule)), has_halos_(has_halos) {}

  bool has_halos() const { return has_halos_; }

  /// The stretch of which each slice has its share. Tensors of one shape have one.
  std::uint32_t shared_out(Handle<Layout> shape, std::size_t axis, bool may_broadcast = true);

  /// The stretch that a tensor has in a slice: its share, or with halos, what its readers need.
  std::uint32_t held(Handle<Layout> shape, std::size_t axis);

  /// Only with halos, and in the order that nodes run. Returns the stretch that is read.
  std::uint32_t add_read(std::uint32_t reader, std::uint32_t held,
                         const std::optional<HaloParameters>& halo = {});

  /// Makes sure that `held` has the slice's share. Returns the stretch of that share.
  std::uint32_t add_delivery(std::uint32_t held);

  // Both in the closure's order.
  void add_input(Handle<Layout> whole, std::size_t axis, std::uint32_t stretch);
  void add_output(Handle<Layout> whole, std::size_t axis, std::uint32_t stretch);

  /// A cut tensor exists from one member to another, both included.
  void add_tensor(Handle<Layout> shape, std::size_t first, std::size_t last, bool is_written);

  void add_shared(Handle<Layout> shape);

  /// Emits `choose_slices_kernel`.
  KernelId emit_plan(ExecGraph& graph, Handle<int> threads);

 private:
  using Counts = std::map<std::uint32_t, std::int64_t>;

  std::uint32_t argument(ValueId value);
  std::uint32_t add_stretch(const SliceRule::Stretch& stretch);

  SliceRule rule_;
  bool has_halos_;

  /// The rule and the threads come first.
  std::vector<ValueId> arguments_ = std::vector<ValueId>(2);
  FlatMap<ValueId, std::uint32_t> argument_positions_;

  /// By shape and axis, the first stretch that is shared out.
  std::map<std::pair<std::uint32_t, std::size_t>, std::uint32_t> shared_stretches_;

  /// Per member, the tensors that exist while it runs.
  std::vector<Counts> moments_;
  Counts written_;
  Counts shared_;
};

}  // namespace headrace
