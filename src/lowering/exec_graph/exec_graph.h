#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/hash.h"
#include "base/layout.h"
#include "base/memory_budget.h"
#include "headrace/tensor.h"
#include "runtime/device/device.h"
#include "runtime/program/program.h"

namespace headrace {

using ValueId = std::uint32_t;
using KernelId = std::uint32_t;

/// 0 is the program itself, and any other a closure within it.
using ScopeId = std::uint32_t;

/// A value's bytes, for use in keys. Padding can only make two equal values look different.
template <class T>
std::string bytes_of(const T& value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): of a pointer, its own bytes are meant
  return {reinterpret_cast<const char*>(&value), std::is_empty_v<T> ? 0 : sizeof(T)};
}

/// Stands for a `T` that will exist when the program runs.
template <class T>
struct Handle {
  using Type = T;

  ValueId id = std::numeric_limits<ValueId>::max();

  friend bool operator==(Handle, Handle) = default;
};

/// Stands for a tensor. Shape and data are separate values, so they can be of different stages.
struct TensorHandle {
  /// The type and the logical shape, as a dense layout.
  Handle<Layout> shape;

  /// How it is stored: other strides for a view, and another shape too for a packed form.
  Handle<Layout> layout;

  Handle<Buffer> data;

  /// The default handle stands for an optional input that is left out.
  bool is_left_out() const { return shape == Handle<Layout>(); }
};

/// A value of the graph, lowered: left out, planned, or *dynamic*. A dynamic value is a `Tensor`
/// that a kernel of the run stage makes, and may be a sequence or absent. Only a nested program can
/// plan with its shape.
using LoweredValue = std::variant<std::monostate, TensorHandle, Handle<Tensor>>;

/// One result of a kernel.
struct Result {
  const ValueType* type = nullptr;

  /// For a buffer that is provided to the kernel to fill: the layout that gives its size.
  std::optional<Handle<Layout>> size{};
  Place place = Place::host;

  template <class T>
  static Result of() {
    return {&value_type_of<T>};
  }

  static Result buffer(Handle<Layout> size, Place place = Place::host) {
    return {&value_type_of<Buffer>, size, place};
  }
};

/// A kernel applied to values.
struct KernelCall {
  /// The call is a copy that a plan may skip, by giving its result the address of `source`.
  struct View {
    Handle<Buffer> source;
    Handle<bool> is_view;
  };

  /// The call copies `source` to `place` in its first result, unless a plan puts it there already.
  struct Move {
    TensorHandle source;
    Handle<Layout> place;
  };

  Kernel kernel;
  std::vector<ValueId> inputs{};
  std::vector<Result> results{};

  /// Kernels that must run first, although it reads nothing of theirs.
  std::vector<KernelId> after{};

  /// It runs in this stage or in the latest of its inputs', whichever comes later.
  Stage earliest_stage = Stage::load;

  /// By default, the one that the graph was last set to.
  std::optional<std::uint8_t> lane{};

  /// A check is there for the error that it may throw, so it stays when nothing reads its results.
  bool is_check = false;

  /// Whether it stays apart from an equal call.
  bool is_distinct = false;

  /// Whether it costs more than comparing its layouts with those of another call, and copying that
  /// one's results. All of them but the first are layouts.
  bool may_have_twins = false;

  std::optional<View> view{};
  std::vector<Move> moves{};

  /// For a call that runs a closure, as `ClosureCall` describes.
  std::optional<ScopeId> closure{};

  /// The call is never run. Its inputs are a buffer of the plain path, the same tensor's buffer
  /// from a closure, and whether that one is in use. Its result has the chosen address.
  bool is_choice = false;
};

/// Kernels and the values between them. A kernel's stage and scope are inferred, and an equal
/// kernel found, as it is added. So what a closure does to whole tensors, such as packing weights,
/// lands outside it and merges with what the plain path does.
class ExecGraph {
 public:
  struct Value {
    const ValueType* type = nullptr;
    Stage stage = Stage::load;
    ScopeId scope = 0;

    /// For a buffer.
    Place place = Place::host;

    /// Constants and the program's inputs have none.
    std::optional<KernelId> producer{};

    /// For a constant: moves it into its slot.
    std::function<void(void* place)> hand_over{};
  };

  struct Node {
    KernelCall call;
    Stage stage = Stage::load;
    ScopeId scope = 0;

    /// Only the program's own run stage has more than one.
    std::uint8_t lane = 0;

    std::vector<ValueId> outputs;
    std::shared_ptr<const StepOrigin> origin;
  };

  struct Release {
    Kernel kernel;
    ValueId value = 0;
  };

  struct Input {
    Handle<Layout> layout;
    Handle<Buffer> data;
    bool is_scalar = false;

    /// For a dynamic input, in place of the rest.
    std::optional<Handle<Tensor>> whole{};
  };

  struct Output {
    std::string name{};

    /// A `Buffer` that a kernel of the run stage fills, or a `Tensor` that one makes.
    ValueId value = 0;

    /// As in `ProgramOutput`.
    std::optional<Growth> growth{};
  };

  /// The program, or a closure.
  struct Scope {
    ScopeId outer = 0;
    std::vector<Input> inputs{};
    std::vector<Output> outputs{};

    // The rest is for a closure.

    /// How many threads each of its kernels may use.
    Handle<int> threads{};

    /// For reports.
    std::string_view kind{};
    std::vector<NodeLayouts<ValueId>> members{};
  };

  /// Constants of a plain type are one value if their bytes are equal.
  template <class T>
  Handle<T> constant(T value) {
    const auto add = [&] {
      return Handle<T>{add_value(
          {.type = &value_type_of<T>, .hand_over = [held = std::move(value)](void* place) mutable {
             *static_cast<T*>(place) = std::move(held);
           }})};
    };

    if constexpr (std::is_trivially_copyable_v<T>) {
      return once<T>(bytes_of(value), add);
    } else {
      return add();
    }
  }

  /// The `T` that `make` gave the first time that this key was asked for.
  template <class T, class Make>
  Handle<T> once(const std::string& key, const Make& make) {
    const auto& earlier = made_once_[&value_type_of<T>];
    if (const auto found = earlier.find(key); found != earlier.end()) {
      return {found->second};
    }

    // Making it may add to the tables, and so move them.
    const Handle<T> made = make();
    made_once_[&value_type_of<T>].emplace(key, made.id);
    return made;
  }

  KernelId emit(KernelCall call);

  /// The stage that `call` would be in.
  Stage infer_stage(const KernelCall& call) const;

  /// The deepest of its inputs' scopes.
  ScopeId infer_scope(const KernelCall& call) const;

  ScopeId add_closure(ScopeId outer);

  Scope& scope(ScopeId id) { return scopes_[id]; }

  const Scope& scope(ScopeId id) const { return scopes_[id]; }

  std::size_t scope_count() const { return scopes_.size(); }

  template <class T>
  Handle<T> result(KernelId kernel, std::size_t index = 0) const {
    return {nodes_[kernel].outputs[index]};
  }

  /// Has `kernel` called on a kernel's result when that result's stage ends: at unload, when the
  /// plan is dropped, or at the end of the call, also one that failed. It must not throw.
  void release(const Kernel& kernel, ValueId value);

  /// The data of a key input is a value of the shape stage.
  const Input& add_input(bool is_key, bool is_scalar, Place place = Place::host, ScopeId scope = 0);

  Handle<Tensor> add_dynamic_input();

  void add_output(std::string name, ValueId value, std::optional<Growth> growth = {});

  /// Names the node that the next kernels come from.
  void set_origin(std::shared_ptr<const StepOrigin> origin) { origin_ = std::move(origin); }

  void set_lane(std::uint8_t lane) { lane_ = lane; }

  Stage stage_of(ValueId value) const { return values_[value].stage; }

  ScopeId scope_of(ValueId value) const { return values_[value].scope; }

  Place place_of(Handle<Buffer> data) const { return values_[data.id].place; }

  std::vector<Value>& values() { return values_; }

  const std::vector<Value>& values() const { return values_; }

  const std::vector<Node>& nodes() const { return nodes_; }

  const std::vector<Release>& releases() const { return releases_; }

 private:
  ValueId add_value(Value value);

  std::vector<Value> values_;
  std::vector<Node> nodes_;
  std::vector<Release> releases_;
  std::vector<Scope> scopes_ = std::vector<Scope>(1);

  std::shared_ptr<const StepOrigin> origin_;
  std::uint8_t lane_ = 0;
  FlatMap<std::uint64_t, KernelId> first_by_hash_;
  FlatMap<const ValueType*, FlatMap<std::string, ValueId>> made_once_;
  MemoryBudget::Reservation reservation_;
};

}  // namespace headrace
