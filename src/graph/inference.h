#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/shapes.h"
#include "headrace/tensor.h"

namespace headrace {

/// The elements of a small integer or boolean tensor, in row-major order.
using Contents = std::vector<Dim>;

/// Tensors up to this many elements take part in shape arithmetic.
inline constexpr std::int64_t max_contents_size = 64;

/// What is known about a value. At load that may be only its type; in the shape stage it is the
/// whole shape, and the elements too where a rule has asked for them.
struct Facts {
  DataType dtype = DataType::undefined;

  /// Absent when not even the rank is known.
  std::optional<Dims> shape;

  /// The elements, if they are all known as numbers; else no tensor.
  Tensor elements;

  /// The elements, if they follow from the sizes of other values.
  std::optional<Contents> contents;

  /// Of a sequence, a map or an optional value, only the type of its elements is known.
  bool is_sequence = false;
  bool is_optional = false;

  /// As in `ValueInfo`.
  DataType key_type = DataType::undefined;

  static Facts of(const Tensor& tensor);

  bool is_map() const { return key_type != DataType::undefined; }

  bool is_array() const { return !is_sequence && !is_optional && !is_map(); }

  /// Whether the two differ at most in their shapes, and in being optional.
  bool has_type_of(const Facts& other) const {
    return dtype == other.dtype && is_sequence == other.is_sequence && key_type == other.key_type;
  }

  /// What is known without reference to other values, so that it holds in another graph too.
  Facts detached() const;

  bool has_fixed_shape() const { return shape && are_numbers(*shape); }
};

/// Says that a stretch of an axis of the first output depends only on a stretch of an axis of this
/// input. Inputs with no link to that output axis are needed whole. An output axis with no link at
/// all mixes its inputs.
struct AxisLink {
  enum class Kind : std::uint8_t {
    /// The same indices, or index 0 where the input is broadcast.
    same,

    /// The same share of the axis, where that is a whole number of indices of both.
    regrouped,

    /// The rows under a window. The converter says which, with `evaluate_with_halo`.
    halo,
  };

  std::size_t input = 0;
  std::size_t input_axis = 0;
  std::size_t output_axis = 0;
  Kind kind = Kind::same;

  /// For estimates: about how many more of the input's rows a stretch needs than its own share.
  std::int64_t halo_rows = 0;

  friend bool operator==(const AxisLink&, const AxisLink&) = default;
};

/// Says that the links to an axis of the first output hold for an axis of another output too.
struct TwinAxis {
  std::size_t first_output_axis = 0;
  std::size_t output = 0;
  std::size_t axis = 0;
};

/// Says that an output is all of an input, and then more elements along one axis. If the two are
/// one variable, the converter is offered that variable's own memory: see `extended_layout`.
struct Extension {
  std::size_t input = 0;
  std::size_t output = 0;

  /// Counts from the end when negative.
  std::int64_t axis = 0;
};

/// What a rule finds at load besides its outputs' facts.
struct Findings {
  std::vector<AxisLink> axis_links;
  std::vector<TwinAxis> twin_axes;
  std::vector<Extension> extensions;

  /// An input that the host's kernel can turn into the first output where it lies. So a caller may
  /// bind the two to one buffer, if nothing else reads that input.
  std::optional<std::size_t> updated_input;

  /// Whether the rule holds at every call, so the shape stage need not apply it just to check.
  bool is_proved = false;

  /// The sizes whose product is the multiply-adds behind one element of the first output.
  Dims depth;

  /// Whether it only makes another layout, and so usually costs nothing.
  bool is_view = false;

  /// Whether its result is a table of ragged rows. A slice's table is no part of the whole one, so
  /// the node is sliced with all of its readers, along the first axis, or none of them is.
  bool gives_row_table = false;

  /// If it has any: each element of its outputs is one of these inputs' elements, chosen by place
  /// or by order. So it would do the same to the integers that they are dequantized from.
  std::vector<std::size_t> moved_inputs;
};

/// One application of an operator's rule: the facts that it reads, and those that it states.
class Inference {
 public:
  /// An input that is left out is null. `findings` is null in the shape stage.
  Inference(std::span<const Facts* const> inputs, std::span<Facts> outputs,
            Findings* findings = nullptr)
      : inputs_(inputs), outputs_(outputs), findings_(findings) {}

  /// For the rule of an operator within this one, which has only so many of the inputs.
  Inference with_first_inputs(std::size_t count) const {
    return {inputs_.first(count), outputs_, findings_};
  }

  std::size_t input_count() const { return inputs_.size(); }

  std::size_t output_count() const { return outputs_.size(); }

  bool has_input(std::size_t index) const {
    return index < inputs_.size() && inputs_[index] != nullptr;
  }

  /// Throws `ModelError` if the node lacks that input.
  const Facts& input(std::size_t index) const;

  DataType dtype(std::size_t index) const { return input(index).dtype; }

  /// Whether every input's rank is known. Most rules can say no more than types until then.
  bool has_ranks() const;

  /// Only for an input whose rank is known.
  const Dims& shape(std::size_t index) const { return input(index).shape.value(); }

  /// An integer or boolean input's elements. If only their number is known, each is unknown; if not
  /// even that, or if they are many and not constant, there is no result.
  std::optional<Contents> contents(std::size_t index) const;

  /// The same, but only if every element is a number.
  std::optional<Contents> numbers(std::size_t index) const;

  /// The element of an integer input that must have just one.
  Dim scalar(std::size_t index) const;

  void require_one_element(std::size_t index) const;

  /// Throws `ModelError` unless the input has one of these types.
  void require_type(std::size_t index, std::initializer_list<DataType> allowed) const;

  /// For the types that ONNX allows here but Headrace lacks: throws `UnsupportedError`.
  void require_float32(std::size_t index) const;

  /// Throws `ModelError` unless the two inputs have one type.
  void require_same_type(std::size_t first, std::size_t second) const;

  const Facts& output(std::size_t index = 0) const { return outputs_[index]; }

  void set_type(DataType dtype, std::size_t output = 0) { outputs_[output].dtype = dtype; }

  void set_shape(const Dims& shape, std::size_t output = 0) { outputs_[output].shape = shape; }

  void set_facts(const Facts& facts, std::size_t output = 0) { outputs_[output] = facts; }

  /// For a rank that is known when the sizes are not.
  void set_rank(std::size_t rank, std::size_t output = 0);

  /// Says that the rule holds at every call if `condition` is true, as it is for what is known now.
  /// Leaving this out is always safe.
  void prove(bool condition = true);

  // For estimates of cost. A rule that says neither is taken to be a pass over its operands.

  void set_depth(const Dims& sizes);
  void mark_view();

  void mark_row_table();

  /// Adds to `Findings::moved_inputs`. The operation must take int8 and uint8 there.
  void mark_moved(std::size_t input);

  /// Whether the inputs from `first` on are sure to broadcast to the first output's shape.
  bool surely_broadcast(std::size_t first) const;

  void link_axis(std::size_t input, std::size_t input_axis, std::size_t output_axis) {
    link({input, input_axis, output_axis});
  }

  void link(const AxisLink& link);
  void add_twin(const TwinAxis& twin);
  void add_extension(const Extension& extension);
  void mark_updated(std::size_t input);

  /// Links the input's axes to the first output's, aligned at the end as for broadcasting, but for
  /// the last `mixed` of them. The output's shape must be set.
  void link_broadcast_axes(std::size_t input, std::size_t mixed = 0);

  /// The same, but only to those of the output's axes that have a link already.
  void link_like_others(std::size_t input);

  /// Links each axis of the input but one to the same axis of every output.
  void link_axes_but(std::size_t input, std::size_t mixed_axis);

 private:
  std::span<const Facts* const> inputs_;
  std::span<Facts> outputs_;
  Findings* findings_;
};

}  // namespace headrace
