#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "headrace/error.h"
#include "headrace/graph_builder.h"

// Operators of your own: a shape rule, a converter and kernels. docs/extending.md is the guide.
//
// All that is declared here is inline or virtual, so a plugin links against nothing. In turn it can
// call only what other headers define inline: it reads a `Tensor` attribute through `data()`. Its
// source keeps compiling with later releases, but it may have to be built again for them.
//
// Report a failure by throwing. The message reaches the caller with the node's name in front, and
// one of Headrace's errors keeps its class.

namespace headrace::extension {

/// A node of the model.
struct Node {
  std::string name;
  std::string domain;
  std::string type;

  /// The model's version of the domain.
  int opset = 1;
  Attributes attributes;

  /// `DataType::undefined` for an optional input that is left out.
  std::vector<DataType> input_types;
  std::size_t output_count = 1;

  /// `T` is one of the types of `Attribute`. Throws `ModelError` if the attribute is absent, or has
  /// another type.
  template <class T>
  const T& attribute(std::string_view key) const {
    const auto found = attributes.find(key);
    if (found == attributes.end()) {
      throw ModelError("the attribute '" + std::string(key) + "' is required");
    }
    if (!std::holds_alternative<T>(found->second)) {
      throw ModelError("the attribute '" + std::string(key) + "' has the wrong type");
    }
    return std::get<T>(found->second);
  }

  template <class T>
  T attribute(std::string_view key, T fallback) const {
    return attributes.contains(key) ? attribute<T>(key) : fallback;
  }
};

// Shape rules

class SizeTable;

/// A number, or at load perhaps a size that only a call will tell. A rule that passes such a size
/// on lets Headrace know that the two are equal. Arithmetic on one gives another open size.
class Size {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a Size
  Size(std::int64_t value = 0) : value_(value) {}

  static Size open() { return {0, anonymous}; }

  bool is_known() const { return symbol_ == 0; }

  /// Throws `Error` unless it is known.
  std::int64_t value() const {
    if (!is_known()) {
      throw Error("its shape rule asked for the value of a size that is still open");
    }
    return value_;
  }

  /// For checks. One that cannot be decided at load is made again on the sizes of each call.
  friend bool surely_differ(Size left, Size right) {
    return left.is_known() && right.is_known() && left.value_ != right.value_;
  }

  friend Size operator+(Size left, Size right) { return apply(std::plus(), left, right); }

  friend Size operator-(Size left, Size right) { return apply(std::minus(), left, right); }

  friend Size operator*(Size left, Size right) { return apply(std::multiplies(), left, right); }

  /// Rounds towards zero.
  friend Size operator/(Size left, Size right) {
    if (right.is_known() && right.value_ == 0) {
      throw InputError("its shape rule divides by zero");
    }
    return apply(std::divides(), left, right);
  }

 private:
  friend class SizeTable;

  static constexpr std::size_t anonymous = SIZE_MAX;

  Size(std::int64_t value, std::size_t symbol) : value_(value), symbol_(symbol) {}

  template <class Function>
  static Size apply(Function function, Size left, Size right) {
    return left.is_known() && right.is_known() ? Size(function(left.value_, right.value_)) : open();
  }

  std::int64_t value_ = 0;
  std::size_t symbol_ = 0;
};

using Sizes = PerAxis<Size>;

/// What a shape rule sees of an input.
struct RuleInput {
  /// Empty for an input that is left out.
  Sizes shape;

  /// Only for the operator's `shape_inputs`: the integers in it, in row-major order.
  std::vector<Size> elements;
};

/// Gives each output's type. It runs once, at load.
using TypeRule = std::function<std::vector<DataType>(const Node&)>;

/// Checks the inputs' shapes and gives each output's. It runs at load if the inputs' ranks are
/// known by then, and again for each new set of shapes, on any thread. At load it may return no
/// shapes, to say that it cannot tell yet.
using ShapeRule = std::function<std::vector<Sizes>(const Node&, const std::vector<RuleInput>&)>;

// Kernels

/// A row-major array, which is valid until the kernel returns.
struct Array {
  /// `DataType::undefined` for an input that is left out.
  DataType dtype = DataType::undefined;
  Shape shape;
  void* data = nullptr;

  std::int64_t element_count() const {
    std::int64_t count = 1;
    for (const std::int64_t size : shape) {
      count *= size;
    }
    return count;
  }

  /// Throws `UnsupportedError` unless the elements are of type `T`.
  template <class T>
  std::span<T> values() const {
    if (dtype != data_type_of<std::remove_const_t<T>>) {
      throw UnsupportedError("its kernel is for elements of another type");
    }
    return {static_cast<T*>(data), static_cast<std::size_t>(element_count())};
  }
};

/// One run of a kernel. It must fill its outputs, and leave its inputs alone. Any size may be zero.
class Launch {
 public:
  virtual const Node& node() const = 0;

  virtual std::size_t input_count() const = 0;
  virtual Array input(std::size_t index) const = 0;

  virtual std::size_t output_count() const = 0;
  virtual Array output(std::size_t index) const = 0;

 protected:
  ~Launch() = default;
};

/// Many threads may call it at once. It runs on the host.
using KernelFunction = std::function<void(const Launch&)>;

struct Kernel {
  /// For profiles, traces and drawings.
  std::string name;
  KernelFunction run;
};

// Converters

/// What a converter emits kernels with. It deals in handles to what will exist later, and never
/// says when: a kernel whose inputs are all weights runs once, at load.
class Lowering {
 public:
  /// Stands for a tensor. `TensorHandle{}` stands for an input that is left out.
  enum class TensorHandle : std::uint32_t {};

  /// Stands for a type and a shape.
  enum class ShapeHandle : std::uint32_t {};

  virtual const Node& node() const = 0;

  virtual TensorHandle input(std::size_t index) = 0;

  /// What the operator's rules give for that output.
  virtual ShapeHandle output_shape(std::size_t index) = 0;

  virtual ShapeHandle shape_of(TensorHandle tensor) = 0;

  /// A shape that follows from those of some tensors, for an intermediate result.
  virtual ShapeHandle derive_shape(DataType dtype, const std::vector<TensorHandle>& tensors,
                                   std::function<Shape(const std::vector<Shape>&)> derive) = 0;

  /// Returns the kernel's outputs, one for each of `shapes`. Their memory is planned like any
  /// other.
  virtual std::vector<TensorHandle> launch(Kernel kernel, const std::vector<TensorHandle>& inputs,
                                           const std::vector<ShapeHandle>& shapes) = 0;

  /// The tensor must have that output's type and shape.
  virtual void set_output(std::size_t index, TensorHandle tensor) = 0;

 protected:
  ~Lowering() = default;
};

/// Emits the kernels of one node, and sets each of its outputs. It runs at load.
using Converter = std::function<void(Lowering&)>;

/// The converter that launches one kernel, on the node's inputs and outputs.
inline Converter one_kernel(Kernel kernel) {
  return [kernel = std::move(kernel)](Lowering& lowering) {
    std::vector<Lowering::TensorHandle> inputs(lowering.node().input_types.size());
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      inputs[index] = lowering.input(index);
    }

    std::vector<Lowering::ShapeHandle> shapes(lowering.node().output_count);
    for (std::size_t index = 0; index < shapes.size(); ++index) {
      shapes[index] = lowering.output_shape(index);
    }

    const std::vector<Lowering::TensorHandle> outputs = lowering.launch(kernel, inputs, shapes);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      lowering.set_output(index, outputs[index]);
    }
  };
}

// Plugins

struct Operator {
  /// Empty for ONNX's default domain.
  std::string domain{};
  std::string type{};

  /// It serves this version of the domain and all later ones.
  int first_opset = 1;

  /// By default, each output has the type of the first input.
  TypeRule types{};

  /// By default, each output has the shape of the first input.
  ShapeRule shapes{};

  /// The integer inputs whose elements the shape rule reads.
  std::vector<std::size_t> shape_inputs{};

  /// Without one, the operator can only be mocked.
  Converter converter{};

  /// Whether it does more than compute its outputs from its inputs. Then its kernels run at every
  /// call, even if their inputs are constant or nothing reads their outputs.
  bool has_effect = false;
};

/// What a plugin adds to. It belongs to one model.
class Registry {
 public:
  /// For the file's nodes, it takes the place of any operator of that name, a built-in one too.
  /// Its converter can also be named, as "domain.Type".
  virtual void add_operator(Operator definition) = 0;

  /// For the nodes whose text attribute "headrace.converter" is `name`. They keep their own
  /// operator's rules, or have the default ones if there is no such operator.
  virtual void add_converter(std::string name, Converter converter) = 0;

 protected:
  ~Registry() = default;
};

}  // namespace headrace::extension

namespace headrace {

/// The path of a shared library that has a `HEADRACE_PLUGIN`, or such a function itself.
using Plugin = std::variant<std::filesystem::path, std::function<void(extension::Registry&)>>;

}  // namespace headrace

#if defined(_LIBCPP_VERSION)
#define HEADRACE_STANDARD_LIBRARY "libc++"
#elif defined(_GLIBCXX_DEBUG) || !_GLIBCXX_USE_CXX11_ABI
#define HEADRACE_STANDARD_LIBRARY "libstdc++ with its debug or old ABI"
#else
#define HEADRACE_STANDARD_LIBRARY "libstdc++"
#endif

/// What a plugin and Headrace must agree on. The number rises whenever the layout of anything that
/// passes between them changes.
#define HEADRACE_PLUGIN_VERSION "version 1 of extension.h, on " HEADRACE_STANDARD_LIBRARY

/// Defines a shared library's entry point, which is called for each model that it is loaded with.
///
///     HEADRACE_PLUGIN(registry) { registry.add_operator({...}); }
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a parameter's name
#define HEADRACE_PLUGIN(registry)                                                   \
  extern "C" [[gnu::visibility("default")]] const char* headrace_plugin_version() { \
    return HEADRACE_PLUGIN_VERSION;                                                 \
  }                                                                                 \
  extern "C" [[gnu::visibility("default")]] void headrace_plugin_register(          \
      ::headrace::extension::Registry& registry)
// NOLINTEND(bugprone-macro-parentheses)
