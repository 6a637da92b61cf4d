#pragma once

#include <memory>

#include "lowering/listener.h"
#include "tools/drawing/picture.h"

namespace headrace::tools {

/// Follows the lowering of a model, and makes a picture with a group for each nested program and
/// each sliced region.
class Painter : public LoweringListener {
 public:
  virtual ~Painter() = default;

  void begin_program(const GraphPart& part) final;
  void end_program(const GraphPart& part, const Program& program) final;
  void begin_node(const Node& node) final;
  void end_node(const Node& node, Stage stage) final;

  /// Once the model is loaded.
  Picture finish() { return std::move(picture_); }

 protected:
  /// A nested program that has ended, and waits for the arrow from its caller.
  struct Callee {
    /// Null if it is what follows a shape that depends on data.
    const Node* node = nullptr;
    std::size_t group = 0;
  };

  /// A program that is being lowered.
  struct Level {
    /// The outermost has none.
    std::optional<std::size_t> group;

    /// Whether it is the rest of the outer program's graph, and so shares its values.
    bool is_remainder = false;

    const Node* current_node = nullptr;
    std::vector<Callee> callees{};
  };

  virtual void paint_inputs(const GraphPart& /*part*/) {}

  virtual void paint_node(const Node& /*node*/, Stage /*stage*/) {}

  virtual void paint_program(const GraphPart& part, const Program& program) = 0;

  const Level& level() const { return levels_.back(); }

  /// Puts it in the current program's group, unless it has one.
  std::size_t add_box(Picture::Box box);

  std::size_t add_group(const ClosureCall& region, std::optional<std::size_t> parent);

  Picture& picture() { return picture_; }

 private:
  Picture picture_;
  std::vector<Level> levels_;
};

/// Draws a box for each node that the rewrites leave.
std::unique_ptr<Painter> make_graph_painter();

/// Draws a box for each kernel.
std::unique_ptr<Painter> make_program_painter();

}  // namespace headrace::tools
