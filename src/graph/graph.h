#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/hash.h"
#include "base/memory_budget.h"
#include "graph/operation.h"
#include "graph/slice_region.h"

namespace headrace {

struct Definition;
struct Node;

struct Value {
  Facts facts;

  /// The first name that the file has for it. Empty if it has none, or only in an inlined branch.
  std::string name;

  /// Null for inputs and constants.
  Node* producer = nullptr;

  /// A node is here once for each of its inputs that is this value.
  std::multiset<Node*> users;

  /// Whether it is one of the graph's outputs.
  bool is_output = false;

  /// Whether its node is gone. Symbols may still refer to it.
  bool is_removed = false;

  /// For a 16-bit float, while the graph is built: the float32 that operators read in its place.
  Value* widened = nullptr;

  bool is_constant() const { return static_cast<bool>(facts.elements); }

  bool is_used() const { return is_output || !users.empty(); }

  /// Whether nothing but `node` would notice if the value were gone.
  bool is_used_only_by(const Node& node) const {
    return !is_output && *users.begin() == &node && *users.rbegin() == &node;
  }
};

/// A node of the file.
struct Origin {
  std::string name;
  std::string type;

  /// The logical stream that its author asked for.
  std::optional<std::size_t> stream{};

  SliceHints slice_hints{};

  /// Whether its nodes are there only for their rules, since another node does the work.
  bool is_shadow = false;

  /// Among the graph's origins, which are in an order that they can run in.
  std::size_t position = 0;

  /// Such as "node 'encoder/Add' (Add)".
  std::string describe() const;
};

struct Node {
  const Operator* op = nullptr;

  /// Null for an optional input that is left out.
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;

  /// The file's nodes that it computes, the one that gives its result first.
  std::vector<const Origin*> origins;

  /// The one whose operator it applies. Null if a rewrite has made it another.
  const Origin* main_origin = nullptr;

  Findings findings;

  /// The logical stream that it runs on.
  std::size_t stream = 0;

  /// The operation, if it is a `T`.
  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(op->operation.get());
  }

  Value* output() const { return outputs.front(); }

  /// Records that it now does the work of `other` too.
  void add_origins(const Node& other);

  /// Whether nothing but that one input reads its value's elements.
  bool is_only_reader(std::size_t input) const;

  /// Whether all its origins are shadows.
  bool is_shadow() const;

  /// How errors name it.
  std::string describe() const;

 private:
  friend class Graph;

  std::list<Node>::iterator position_;

  /// Past the position of each of its origins.
  std::size_t origins_end_ = 0;
};

struct NamedValue {
  std::string name;
  Value* value = nullptr;
};

/// Operators and the typed values between them. Nodes are in an order that they can run in, and a
/// node's facts are inferred as it is added.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const std::vector<NamedValue>& inputs() const { return inputs_; }

  const std::vector<NamedValue>& outputs() const { return outputs_; }

  std::list<Node>& nodes() { return nodes_; }

  const std::list<Node>& nodes() const { return nodes_; }

  const std::vector<SliceRegion>& slice_regions() const { return slice_regions_; }

  /// The nodes must not change afterwards.
  void set_slice_regions(std::vector<SliceRegion> regions) { slice_regions_ = std::move(regions); }

  /// Each unknown size gets a symbol of its own.
  Value* add_input(std::string name, Facts facts);

  /// `tensor` is contiguous. Small constants that are equal are one value.
  Value* add_constant(const Tensor& tensor);

  void add_output(std::string name, Value* value);

  /// Makes that output another value, under the same name.
  void set_output(std::size_t index, Value* value);

  Origin* add_origin(Origin origin);

  /// An operator that equals no other.
  const Operator* add_operator(Operator op) { return &operators_.emplace_back(std::move(op)); }

  /// The one operator with that definition, which `operation` was made from. So two nodes compute
  /// the same function exactly when their operators have one address.
  const Operator* intern(const Definition& definition, std::shared_ptr<const Operation> operation);

  /// The same for an operation of the internal domain.
  template <InternalOperation T>
  const Operator* intern(const T& operation) {
    auto found = by_value_.find(OperationKey(operation));
    if (found == by_value_.end()) {
      const auto copy = std::make_shared<const T>(operation);
      const Operator op{std::string(internal_domain), std::string(type_of(operation)), 1, copy};
      found = by_value_.emplace(OperationKey(*copy), add_operator(op)).first;
    }
    return found->second;
  }

  /// Adds a node in front of `next`, or at the end if that is null. If its rule throws, the graph
  /// stays as it was.
  Node& insert(Node* next, const Operator* op, std::vector<Value*> inputs,
               std::vector<const Origin*> origins, std::size_t output_count = 1);

  /// Makes `node` compute the same outputs in another way, so their facts stand. Nodes that only
  /// fed it are removed, and it takes over their origins.
  void redefine(Node& node, const Operator* op, std::vector<Value*> inputs);

  /// The same, but the nodes that fed it stay, and it keeps its origins.
  void set_operator(Node& node, const Operator* op, std::vector<Value*> inputs);

  /// Likewise for one input.
  void set_input(Node& node, std::size_t index, Value* value);

  /// Applies the node's rule again, once more is known of its inputs. Returns whether more is now
  /// known of an output.
  bool refine(Node& node);

  /// Restores the order after a rewrite that has let nodes read later ones, by moving those up.
  void sort();

  /// Makes inference follow the elements of small integer tensors as well as shapes.
  void track_contents() { tracks_contents_ = true; }

  bool has_effect() const;

  /// Whether the node can go: it has no effect, and its outputs have no users.
  static bool is_dead(const Node& node);

  /// Only for a dead node.
  void remove(Node& node);

 private:
  static void set_inputs(Node& node, std::vector<Value*> inputs);

  Value& add_value();
  std::vector<Facts> apply_rule(Node& node) const;
  void set_facts(Value& value, Facts facts);

  std::vector<NamedValue> inputs_;
  std::vector<NamedValue> outputs_;
  std::list<Node> nodes_;
  std::vector<SliceRegion> slice_regions_;

  /// Values outlive their nodes, because symbols refer to them.
  std::deque<Value> values_;
  std::deque<Origin> origins_;
  std::deque<Operator> operators_;
  FlatMap<std::string, const Operator*> by_definition_;
  std::map<OperationKey, const Operator*> by_value_;
  FlatMap<std::string, Value*> small_constants_;
  SymbolTable symbols_;
  bool tracks_contents_ = false;
  MemoryBudget::Reservation reservation_;
};

}  // namespace headrace
