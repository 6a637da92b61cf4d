#pragma once

#include "base/errors.h"
#include "lowering/emit/conversion.h"

namespace headrace {

/// Enters operators of one domain into the registries.
///
/// An operator is an `Operation`, or a function that expands it into others. `first_opset` is the
/// first version that it is right for. An internal operation needs no entry.
class Registrar {
 public:
  explicit Registrar(Registries& registries, std::string_view domain = {})
      : registries_(registries), domain_(domain) {}

  Registrar in_domain(std::string_view domain) const { return Registrar(registries_, domain); }

  /// A registrar for operators that `round_inputs`.
  Registrar discontinuous() const { return preparing(&Expansion::round_inputs); }

  /// A registrar for operators that `allow_strings`.
  Registrar with_strings() const { return preparing(&Expansion::allow_strings); }

  /// `T` is made from the node's `Definition`.
  template <class T>
  void add(std::string_view type, int first_opset) {
    add_expansion(type, first_opset, [](Expansion& node) { node.keep_as<T>(node.inputs()); });
  }

  /// The expander may end with `keep_as`, once it has brought the inputs of all versions into one
  /// form.
  void add_expansion(std::string_view type, int first_opset, Expander expander) {
    for (const Preparation prepare : preparations_) {
      expander = [prepare, plain = std::move(expander)](Expansion& node) {
        (node.*prepare)();
        plain(node);
      };
    }
    registries_.operators.add(domain_, type, first_opset, std::move(expander));
  }

  /// The same for an operator that only moves elements, so that 16-bit floats stay as they are.
  template <class T>
  void add_exact(std::string_view type, int first_opset) {
    add_expansion(type, first_opset, [](Expansion& node) { node.keep_as<T>(node.exact_inputs()); });
  }

 private:
  using Preparation = void (Expansion::*)();

  Registrar preparing(Preparation preparation) const {
    Registrar result = *this;
    result.preparations_.push_back(preparation);
    return result;
  }

  Registries& registries_;
  std::string_view domain_;
  std::vector<Preparation> preparations_;
};

}  // namespace headrace
