#include <limits>

#include "base/checkpoint.h"
#include "base/elements.h"
#include "base/memory_budget.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"
#include "ops/signal/fft.h"

namespace headrace {
namespace {

struct FourierParameters {
  std::size_t axis = 0;
  std::int64_t length = 0;
  bool is_inverse = false;
  bool is_one_sided = false;
};

/// Input: any strides. The last axis holds the real part, and perhaps the imaginary one.
template <class T>
class FourierKernel {
 public:
  FourierKernel(const FourierParameters& parameters, const Operands& operands)
      : parameters_(parameters),
        input_(operands.input(0)),
        output_(operands.output()),
        signals_(input_.shape),
        plan_(parameters.length, parameters.is_inverse) {
    signals_[parameters.axis] = 1;
    signals_.pop_back();
  }

  std::size_t workspace_bytes() const {
    return (2 * parameters_.length + plan_.scratch_size()) * sizeof(Complex);
  }

  void launch(const Launch& launch) const {
    // A plan writes to scratch memory of its own, so concurrent calls cannot share one.
    const Fft plan = plan_;
    auto* signal = reinterpret_cast<Complex*>(launch.workspace);
    Complex* transformed = signal + parameters_.length;

    for_each_index(signals_, [&](const Shape& index) {
      checkpoint();
      read(launch.input<T>(0) + offset_of(index, input_.strides), signal);
      plan.transform(signal, transformed, transformed + parameters_.length);
      if (!parameters_.is_inverse && input_.shape.back() == 1) {
        settle_phases(signal, transformed);
      }
      write(transformed, launch.output<T>() + offset_of(index, output_.strides));
    });
  }

 private:
  /// Cuts the input to the length, or pads it with zeros.
  void read(const T* input, Complex* signal) const {
    const auto [axis, length, is_inverse, is_one_sided] = parameters_;
    const bool is_half = is_inverse && is_one_sided;
    const std::int64_t count = std::min(input_.shape[axis], is_half ? length / 2 + 1 : length);

    std::fill_n(signal, length, Complex());
    for (std::int64_t index = 0; index < count; ++index) {
      const T* element = input + index * input_.strides[axis];
      signal[index] = {element[0], input_.shape.back() == 2 ? element[input_.strides.back()] : 0};

      // A real signal's spectrum is symmetric.
      if (is_half && index > 0) {
        signal[length - index] = std::conj(signal[index]);
      }
    }
  }

  /// Makes the phases of a real signal's bins those that PyTorch's atan2 gives.
  ///
  /// Its exporters spell that as `atan(imaginary / real)`, and where the real part is negative add
  /// pi if `imaginary > 0` and else subtract it. So a negative real bin would get -pi for +pi, and
  /// a bin that cancels NaN for 0. The zero at fault becomes a positive number, far below the
  /// transform's own rounding. Silence still gives zeros.
  void settle_phases(const Complex* signal, Complex* spectrum) const {
    double total = 0;
    for (const Complex& sample : std::span(signal, parameters_.length)) {
      total += std::abs(sample.real());
    }
    if (total == 0 || !std::isfinite(total)) {
      return;
    }

    // A part that is zero comes out as rounding of either sign.
    const auto is_zero = [rounding = total * 0x1p-49](double part) {
      return std::abs(part) < rounding || static_cast<T>(part) == 0;
    };
    const double tiny = std::max<double>(total * 0x1p-84, std::numeric_limits<T>::denorm_min());

    for (Complex& bin : std::span(spectrum, output_.shape[parameters_.axis])) {
      if (is_zero(bin.real())) {
        bin = is_zero(bin.imag()) ? Complex(tiny, 0) : Complex(0, bin.imag());
      } else if (is_zero(bin.imag())) {
        bin.imag(bin.real() < 0 ? tiny : 0);
      }
    }
  }

  void write(const Complex* transformed, T* output) const {
    const double divisor = parameters_.is_inverse ? static_cast<double>(parameters_.length) : 1;

    for (std::int64_t index = 0; index < output_.shape[parameters_.axis]; ++index) {
      T* element = output + index * output_.strides[parameters_.axis];
      element[0] = static_cast<T>(transformed[index].real() / divisor);
      if (output_.shape.back() == 2) {
        element[1] = static_cast<T>(transformed[index].imag() / divisor);
      }
    }
  }

  FourierParameters parameters_;
  Layout input_;
  Layout output_;
  Shape signals_;
  Fft plan_;
};

/// DFT. Inputs: the signals, optionally the length, and the axis.
class Fourier final : public Operation {
 public:
  explicit Fourier(const Definition& definition)
      : is_inverse_(definition.flag("inverse")), is_one_sided_(definition.flag("onesided")) {}

  bool reads_elements(std::size_t input) const override { return input > 0; }

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::float32, DataType::float64});
    rule.set_type(rule.dtype(0));
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    if (shape.size() < 2 || (surely_differ(shape.back(), 1) && surely_differ(shape.back(), 2))) {
      fail<InputError>("a signal's last axis must have the size 1 or 2, but its shape is {}",
                       to_string(shape));
    }
    if (!rule.scalar(2).is_number()) {
      rule.set_rank(shape.size());
      return;
    }

    const std::size_t axis = axis_of(rule);
    const Dim length = length_of(rule);
    if (length.is_number() && length.value() < 1) {
      fail<InputError>("a transform's length must be positive, but is {}", length.value());
    }

    shape[axis] = is_one_sided_ && !is_inverse_ ? floor_divide(length, 2) + 1 : length;
    shape.back() = is_one_sided_ && is_inverse_ ? 1 : 2;
    rule.set_shape(shape);

    for (std::size_t other = 0; other + 1 < shape.size(); ++other) {
      if (other != axis) {
        rule.link_axis(0, other, other);
      }
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const auto parameters = node.evaluate<&Fourier::parameters>("fourier_parameters");
    const std::vector inputs = {node.input(0)};
    const auto& shapes = node.output_shapes();

    node.set_outputs(
        node.node().output()->facts.dtype == DataType::float32
            ? emit.launch_on_host<FourierKernel<float>>("fourier", parameters, inputs, shapes)
            : emit.launch_on_host<FourierKernel<double>>("fourier", parameters, inputs, shapes));
  }

 private:
  static std::size_t axis_of(const Inference& rule) {
    const std::size_t rank = rule.shape(0).size();
    const std::size_t axis = resolve_axis(rule.scalar(2).value(), rank);
    if (axis + 1 == rank) {
      fail<InputError>("the last axis holds the parts of complex numbers, and has no transform");
    }
    return axis;
  }

  Dim length_of(const Inference& rule) const {
    if (rule.has_input(1)) {
      return rule.scalar(1);
    }
    const Dim& size = rule.shape(0)[axis_of(rule)];
    return is_inverse_ && is_one_sided_ ? (size - 1) * 2 : size;
  }

  FourierParameters parameters(const Inference& rule) const {
    const std::int64_t length = length_of(rule).value();
    check_sizes({length});

    // For the plan's tables, and a launch's copy of them.
    MemoryBudget::require_room(Fft::most_numbers(length), 2 * sizeof(Complex));
    return {axis_of(rule), length, is_inverse_, is_one_sided_};
  }

  bool is_inverse_;
  bool is_one_sided_;
};

/// In float16, the positive imaginary parts that `settle_phases` leaves would round to zero. So a
/// real signal's are at least the type's smallest number. `parts` is 1 for such a signal.
Value* keeping_phases(Value* spectrum, const Term& parts) {
  Expansion& node = parts.node();
  if (node.exact_input(0)->facts.dtype != DataType::float16) {
    return spectrum;
  }

  const Term bins(node, spectrum);
  const Term least = parts.then(Function::equal, 1).to(DataType::float32) *
                     node.constant(Tensor::from(std::vector{0.0F, 0x1p-24F}, {2}));
  return select(bins.like(0) < bins, bins.then(Function::maximum, least), bins);
}

void expand_dft(Expansion& node) {
  const Definition& definition = node.definition();
  Value* axis = node.optional_input(2);
  if (axis == nullptr) {
    axis = node.integers({definition.opset >= 20 ? -2 : definition.integer("axis", 1)});
  }

  Value* signals = node.input(0);
  if (signals == node.exact_input(0) || definition.flag("inverse")) {
    node.keep_as<Fourier>({signals, node.optional_input(1), axis});
    return;
  }

  // They have been widened from 16 bits.
  Value* spectrum = node.apply("DFT", {signals, node.optional_input(1), axis},
                               {{"onesided", definition.integer("onesided", 0)}});
  node.set_output(keeping_phases(spectrum, size_along({node, signals}, -1)));
}

/// A view [batch, frames, length, parts], whose frames may overlap.
/// Inputs: signals [batch, samples, parts], the step and the length. Real ones may lack that axis.
class SignalFrames final : public Operation {
 public:
  static constexpr std::string_view type_name = "SignalFrames";

  bool reads_elements(std::size_t input) const override { return input > 0; }

  void infer(Inference& rule) const override {
    rule.set_type(rule.dtype(0));
    if (!rule.has_ranks()) {
      rule.set_rank(4);
      return;
    }

    Dims shape = rule.shape(0);
    if (shape.size() == 2) {
      shape.push_back(1);
    }
    require_rank(shape, 3, "the signal");

    const Dim step = rule.scalar(1);
    const Dim length = rule.scalar(2);
    const Dim spare = shape[1] - length;
    for (const Dim& count : {step - 1, length - 1, spare}) {
      if (count.is_number() && count.value() < 0) {
        fail<InputError>("{} samples cannot be cut into frames of {} with a step of {}",
                         to_string(shape[1]), to_string(length), to_string(step));
      }
    }

    rule.set_shape({shape[0], floor_divide(spare, step) + 1, length, shape[2]});
    rule.link_axis(0, 0, 0);
  }

  void convert(Conversion& node, Emitter& emit) const override {
    node.set_view(node.input(0),
                  emit.apply<&view>("frames", node.input(0).layout, node.output_shape(),
                                    emit.integers(node.input(1))));
  }

  static Layout view(const Layout& signals, const Layout& frames, const Integers& step) {
    const Strides& strides = signals.strides;
    const std::int64_t frame_stride = frames.shape[1] > 1 ? step.front() * strides[1] : 0;
    return {signals.dtype,
            frames.shape,
            {strides[0], frame_stride, strides[1], strides.back()},
            signals.byte_offset};
  }
};

void expand_stft(Expansion& node) {
  Value* window = node.optional_input(2);
  Value* length = node.optional_input(3);
  if (length == nullptr) {
    length = window != nullptr ? node.apply("Size", {window})
                               : node.apply("Shape", {node.input(0)}, {{"start", 1}, {"end", 2}});
  }

  Value* frames = node.apply(SignalFrames(), {node.input(0), node.input(1), length});
  if (window != nullptr) {
    Value* column = node.apply("Reshape", {window, node.integers({-1, 1})});
    frames = apply(node, Function::multiply, {frames, column});
  }

  Value* spectrum =
      node.apply("DFT", {frames}, {{"onesided", node.definition().integer("onesided", 1)}});
  node.set_output(keeping_phases(spectrum, size_along({node, frames}, -1)));
}

}  // namespace

void register_fourier(Registrar& registrar) {
  registrar.add_expansion("DFT", 17, &expand_dft);
  registrar.add_expansion("STFT", 17, &expand_stft);
}

}  // namespace headrace
