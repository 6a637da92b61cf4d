#include "base/strings.h"
#include "ops/pointwise/elementwise.h"
#include "ops/registrar.h"
#include "ops/text/splitting.h"

namespace headrace {
namespace {

/// As Python's `str.split`, but an empty string has no pieces, and only U+0020 is a space.
class Splitter {
 public:
  explicit Splitter(const Definition& definition)
      : delimiter_(definition.find<std::string>("delimiter").value_or("")),
        most_splits_(definition.integer("maxsplit", -1)) {
    require_utf8(Tensor::from(std::vector{delimiter_}, {}));
  }

  template <class Visitor>
  void for_each_piece(std::string_view text, const Visitor& visit) const {
    const bool skips_spaces = delimiter_.empty();
    const std::string_view delimiter = skips_spaces ? std::string_view(" ") : delimiter_;
    if (skips_spaces) {
      text = text.substr(0, text.find_last_not_of(' ') + 1);
    }
    if (text.empty()) {
      return;
    }

    for (std::int64_t splits = 0;; ++splits) {
      if (skips_spaces) {
        text.remove_prefix(text.find_first_not_of(' '));
      }

      const std::size_t end =
          splits == most_splits_ ? std::string_view::npos : text.find(delimiter);
      visit(text.substr(0, end));
      if (end == std::string_view::npos) {
        return;
      }
      text.remove_prefix(end + delimiter.size());
    }
  }

 private:
  std::string delimiter_;
  std::int64_t most_splits_;
};

class SplitStrings final : public SplittingOperation {
 public:
  explicit SplitStrings(Splitter splitter) : splitter_(std::move(splitter)) {}

 private:
  void split(std::string_view text, Pieces& pieces) const override {
    splitter_.for_each_piece(text, [&](std::string_view piece) { pieces.push_back(piece); });
  }

  Splitter splitter_;
};

class CountPieces final : public ElementwiseOperation {
 public:
  explicit CountPieces(Splitter splitter) : splitter_(std::move(splitter)) {}

 private:
  DataType result_type(const Inference& /*rule*/) const override { return DataType::int64; }

  std::string_view kernel_name() const override { return "count_pieces"; }

  void compute(const HostLaunch& launch) const override {
    map_elements<std::string_view>(launch, [&](std::string_view text) {
      std::int64_t count = 0;
      splitter_.for_each_piece(text, [&](std::string_view /*piece*/) { ++count; });
      return count;
    });
  }

  Splitter splitter_;
};

void expand_string_split(Expansion& node) {
  const Splitter splitter(node.definition());
  Value* text = node.exact_input(0);

  Value* pieces = node.add_unique(std::make_shared<SplitStrings>(splitter), {text}, 1).front();
  Value* counts = node.add_unique(std::make_shared<CountPieces>(splitter), {text}, 1).front();
  node.set_outputs({pieces, counts});
}

}  // namespace

void register_string_split(Registrar& registrar) {
  registrar.add_expansion("StringSplit", 20, &expand_string_split);
}

}  // namespace headrace
