#include "lowering/emit/stacked_launch.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/memory.h"
#include "base/splice.h"
#include "lowering/emit/launch_arguments.h"
#include "runtime/lockstep.h"

namespace headrace {
namespace {

/// One call's launch. Its operands count the inputs, and then the outputs.
class CallLaunch {
 public:
  explicit CallLaunch(const KernelContext& context)
      : context_(&context), arguments_(context, /*has_workspace=*/true) {}

  const KernelContext& context() const { return *context_; }

  const PreparedKernel& prepared() const { return arguments_.prepared(); }

  std::size_t input_count() const { return arguments_.input_count(); }

  std::size_t operand_count() const { return input_count() + arguments_.output_count(); }

  const Layout& layout(std::size_t operand) const {
    return operand < input_count() ? arguments_.input_layout(operand)
                                   : arguments_.output_layout(operand - input_count());
  }

  std::byte* address(std::size_t operand) const {
    return operand < input_count() ? arguments_.input_address(operand)
                                   : arguments_.output_address(operand - input_count());
  }

 private:
  const KernelContext* context_;
  LaunchArguments arguments_;
};

std::int64_t product_of(const Shape& shape, Range axes) {
  return std::reduce(shape.begin() + axes.first, shape.begin() + axes.end(), std::int64_t{1},
                     std::multiplies());
}

/// With sizes of 1 in front, up to that rank.
Shape with_rank(const Shape& shape, std::size_t rank) {
  Shape padded;
  padded.resize(rank - shape.size(), 1);
  for (const std::int64_t size : shape) {
    padded.push_back(size);
  }
  return padded;
}

/// An operand of one call, as the stack sees it.
struct Piece {
  /// The operand is the very same in all calls without these.
  Stacking::SampleAxes axes;

  /// With those axes as one. For an input that broadcasts, they have the output's sizes.
  Shape shape;

  /// Whether it broadcasts, and is the same for all its samples.
  bool is_uniform = false;

  /// Of a dense one: how often the samples recur, and their bytes each time.
  std::int64_t runs = 0;
  std::int64_t run_bytes = 0;
  bool is_dense = false;

  std::int64_t samples() const { return shape[axes->first]; }
};

/// The shape that the operand has in its call, once an input is broadcast along the sample axes.
Shape shape_with_samples(const CallLaunch& call, std::size_t operand, Range axes, bool broadcasts) {
  if (!broadcasts) {
    return call.layout(operand).shape;
  }

  const Shape& output = call.layout(call.input_count()).shape;
  Shape shape = with_rank(call.layout(operand).shape, output.size());
  std::copy_n(output.begin() + axes.first, axes.count, shape.begin() + axes.first);
  return shape;
}

/// All that follows from the layouts of a launch. Calls with one plan share it.
class Form {
 public:
  /// It has no pieces if the launch cannot be stacked.
  Form(const CallLaunch& call, const StackableKernel& kernel) : prepared_(&call.prepared()) {
    std::vector<const Layout*> layouts(call.operand_count());
    for (std::size_t operand = 0; operand < layouts.size(); ++operand) {
      layouts[operand] = &call.layout(operand);
    }

    const std::span all(layouts);
    const Operands operands{all.first(call.input_count()), all.subspan(call.input_count())};
    const auto is_fit = [](const Layout* output) {
      return output->is_dense() && output->element_count() > 0;
    };
    if (!std::ranges::all_of(operands.outputs, is_fit)) {
      return;
    }

    if (const std::optional stacking = kernel.stacking(prepared_->parameters, operands)) {
      broadcast_inputs_ = stacking->broadcast_inputs & ((1U << call.input_count()) - 1);
      pieces_.reserve(layouts.size());
      for (std::size_t operand = 0; operand < layouts.size(); ++operand) {
        pieces_.push_back(piece_of(call, operand, *stacking));
      }
    }
  }

  bool describes(const CallLaunch& call) const {
    return prepared_->object == call.prepared().object;
  }

  const std::vector<Piece>& pieces() const { return pieces_; }

  bool broadcasts(std::size_t operand) const { return (broadcast_inputs_ >> operand & 1) != 0; }

 private:
  Piece piece_of(const CallLaunch& call, std::size_t operand, const Stacking& stacking) const {
    const Layout& layout = call.layout(operand);
    Piece piece;

    if (operand >= call.input_count()) {
      piece.axes = stacking.outputs[operand - call.input_count()];
    } else if (layout.dtype != DataType::undefined) {
      piece.axes = broadcasts(operand) ? stacking.outputs[0] : stacking.inputs[operand];
    }
    if (!piece.axes) {
      return piece;
    }

    const Range axes = *piece.axes;
    const Shape shape = shape_with_samples(call, operand, axes, broadcasts(operand));
    const std::int64_t samples = product_of(shape, axes);

    piece.shape = spliced(shape, axes.first, axes.count, {samples});
    piece.is_uniform =
        broadcasts(operand) && product_of(with_rank(layout.shape, shape.size()), axes) == 1;
    piece.runs = product_of(shape, {0, axes.first});
    piece.run_bytes = product_of(shape, Range::between(axes.first, std::ssize(shape))) *
                      static_cast<std::int64_t>(size_of(layout.dtype));
    piece.is_dense = layout.is_dense() && layout.element_count() == element_count(shape);
    return piece;
  }

  const PreparedKernel* prepared_;
  std::uint32_t broadcast_inputs_ = 0;
  std::vector<Piece> pieces_;
};

struct Member {
  CallLaunch call;
  const Form* form;

  const Piece& piece(std::size_t operand) const { return form->pieces()[operand]; }

  bool has_same(std::size_t operand, const Member& other) const {
    return call.address(operand) == other.call.address(operand) &&
           (&call.layout(operand) == &other.call.layout(operand) ||
            call.layout(operand) == other.call.layout(operand));
  }
};

bool differ_only_in_samples(const Piece& left, const Piece& right) {
  if (&left == &right) {
    return true;
  }
  if (!right.axes || left.axes->first != right.axes->first) {
    return false;
  }

  Shape shape = right.shape;
  shape[right.axes->first] = left.samples();
  return shape == left.shape;
}

bool can_stack(const Member& first, const Member& other, const StackableKernel& kernel) {
  if (other.form->pieces().empty() ||
      !kernel.are_equal(first.call.prepared().parameters, other.call.prepared().parameters)) {
    return false;
  }

  for (std::size_t operand = 0; operand < first.call.operand_count(); ++operand) {
    const Piece& piece = first.piece(operand);
    if (piece.axes ? !differ_only_in_samples(piece, other.piece(operand))
                   : !first.has_same(operand, other)) {
      return false;
    }
  }
  return true;
}

/// Members that can be stacked, as one launch.
class Stack {
 public:
  explicit Stack(std::span<const Member* const> members)
      : members_(members), first_(*members.front()), operands_(first_.call.operand_count()) {
    for (std::size_t index = 0; index < operands_.size(); ++index) {
      lay_out(index);
    }
  }

  void launch(const StackableKernel& kernel, Lockstep& lockstep) {
    std::vector<const Layout*> layouts;
    std::vector<std::byte*> addresses;
    layouts.reserve(operands_.size());
    for (const Operand& operand : operands_) {
      layouts.push_back(&operand.layout);
    }

    const std::size_t input_count = first_.call.input_count();
    const TensorKernelSetup& setup = *first_.call.prepared().setup;
    const Operands operands{std::span(layouts).first(input_count),
                            std::span(layouts).subspan(input_count), setup.threads};

    kernel.launch(first_.call.prepared().parameters, operands, [&](std::size_t workspace_bytes) {
      std::byte* scratch = lockstep.scratch(bytes_ + workspace_bytes);
      for (std::size_t index = 0; index < operands_.size(); ++index) {
        const std::optional<std::size_t>& offset = operands_[index].offset;
        addresses.push_back(offset ? scratch + *offset : first_.call.address(index));
        if (offset && index < input_count) {
          gather(index, addresses.back());
        }
      }
      return Launch{std::span(addresses).first(input_count),
                    std::span(addresses).subspan(input_count), scratch + bytes_};
    });

    for (std::size_t index = input_count; index < operands_.size(); ++index) {
      scatter(index, addresses[index]);
    }
  }

 private:
  struct Operand {
    Layout layout;

    /// In the scratch memory, unless all members share it.
    std::optional<std::size_t> offset;

    /// From one run of the stack's samples to the next.
    std::int64_t run_bytes = 0;
  };

  void lay_out(std::size_t index) {
    const Piece& piece = first_.piece(index);
    const Layout& given = first_.call.layout(index);
    Operand& operand = operands_[index];
    if (!piece.axes) {
      operand.layout = given;
      return;
    }

    Shape shape = piece.shape;
    std::int64_t& samples = shape[piece.axes->first];
    const auto shares = [&](const Member* member) { return first_.has_same(index, *member); };

    // Such as a bias.
    if (piece.is_uniform && std::ranges::all_of(members_, shares)) {
      samples = 1;
      operand.layout = reshaped(given, shape).value();
      return;
    }

    samples = 0;
    for (const Member* member : members_) {
      samples += member->piece(index).samples();
      operand.run_bytes += member->piece(index).run_bytes;
    }
    operand.layout = Layout::dense(given.dtype, shape);
    operand.offset = bytes_;
    bytes_ += round_up(operand.layout.byte_count(), buffer_alignment);
  }

  void gather(std::size_t index, std::byte* stack) const {
    for (const Member* member : members_) {
      const Piece& piece = member->piece(index);
      const std::byte* source = member->call.address(index);

      if (!piece.is_dense) {
        gather_view(*member, index, stack);
      }
      for (std::int64_t run = 0; run < piece.runs && piece.is_dense; ++run) {
        std::copy_n(source + run * piece.run_bytes, piece.run_bytes,
                    stack + run * operands_[index].run_bytes);
      }
      stack += piece.run_bytes;
    }
  }

  void gather_view(const Member& member, std::size_t index, std::byte* stack) const {
    const Range axes = *member.piece(index).axes;
    const Shape shape =
        shape_with_samples(member.call, index, axes, member.form->broadcasts(index));
    const Layout view = broadcast_to(member.call.layout(index), shape);

    Strides strides = dense_strides(shape);
    std::copy_n(operands_[index].layout.strides.begin(), axes.first, strides.begin());
    copy_elements({view.dtype, shape, view.strides, member.call.address(index)}, stack, strides);
  }

  void scatter(std::size_t index, const std::byte* stack) const {
    for (const Member* member : members_) {
      const Piece& piece = member->piece(index);
      for (std::int64_t run = 0; run < piece.runs; ++run) {
        std::copy_n(stack + run * operands_[index].run_bytes, piece.run_bytes,
                    member->call.address(index) + run * piece.run_bytes);
      }
      stack += piece.run_bytes;
    }
  }

  std::span<const Member* const> members_;
  const Member& first_;
  std::vector<Operand> operands_;
  std::size_t bytes_ = 0;
};

}  // namespace

void launch_stacked(std::span<const KernelContext> calls, Lockstep& lockstep,
                    const StackableKernel& kernel) {
  std::vector<Form> forms;
  std::vector<Member> members;
  std::vector<const Member*> waiting;
  forms.reserve(calls.size());
  members.reserve(calls.size());
  waiting.reserve(calls.size());

  for (const KernelContext& context : calls) {
    const CallLaunch call(context);
    if (forms.empty() || !forms.back().describes(call)) {
      forms.emplace_back(call, kernel);
    }
    waiting.push_back(&members.emplace_back(Member{call, &forms.back()}));
  }

  for (auto first = waiting.begin(); first != waiting.end();) {
    const Member& leader = **first;
    const auto end = std::partition(first + 1, waiting.end(), [&](const Member* other) {
      return !leader.form->pieces().empty() && can_stack(leader, *other, kernel);
    });

    if (end == first + 1) {
      kernel.launch_alone(leader.call.context());
    } else {
      Stack({first, end}).launch(kernel, lockstep);
    }
    first = end;
  }
}

}  // namespace headrace
