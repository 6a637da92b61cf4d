#pragma once

#include <unordered_set>

#include "extension/external.h"
#include "extension/plugins.h"
#include "extension/shape_sources.h"
#include "headrace/mock.h"

namespace headrace {

/// Decides what each node of one import becomes. In order: the converter that it names, a stand-in
/// if the mock overrides, a plugin's operator, the built-in one, and a stand-in.
///
/// A built-in operator may be a formula over others, and so have no rule of its own to borrow. So a
/// node that is to run otherwise is first expanded for real, as a *shadow*. The node that does the
/// work reads only the shadow's shapes, and lowering drops the shadow's kernels as dead.
class NodeSubstitution final : public Substitution {
 public:
  /// `mock` may be null.
  NodeSubstitution(const Plugins& plugins, const Mock* mock) : plugins_(plugins), mock_(mock) {}

  bool covers(const NodeSource& node, int opset) const override;
  std::vector<Value*> import(Scope& scope, const ImportedNode& node) override;

  const std::vector<MockedNode>& mocked() const { return mocked_; }

 private:
  bool may_mock(const NodeSource& node) const;

  std::vector<Value*> import_with_converter(Scope& scope, const ImportedNode& node,
                                            const std::string& name) const;
  std::vector<Value*> import_from_plugin(Scope& scope, const ImportedNode& node,
                                         const extension::Operator& definition);
  std::vector<Value*> import_built_in(Scope& scope, const ImportedNode& node);
  std::vector<Value*> import_unknown(Scope& scope, const ImportedNode& node);

  void record(const ImportedNode& node, std::string_view shaped_by);

  const Plugins& plugins_;
  const Mock* mock_;
  ShapeSources shape_sources_;

  /// A loop's body may be imported several times.
  std::unordered_set<const NodeSource*> recorded_;
  std::vector<MockedNode> mocked_;
};

}  // namespace headrace
