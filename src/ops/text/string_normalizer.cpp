#include <set>

#include "base/strings.h"
#include "base/unicode/utf8.h"
#include "ops/pointwise/elementwise.h"
#include "ops/registrar.h"
#include "ops/sequence/value_operation.h"

namespace headrace {
namespace {

/// The locale "C" knows the case of ASCII's letters only.
enum class Letters : std::uint8_t { all, ascii };

void append_changed(std::string& result, std::string_view text, Case wanted, Letters letters) {
  if (letters == Letters::all) {
    append_in_case(result, text, wanted);
    return;
  }

  for (const char& letter : text) {
    if (is_ascii(letter)) {
      append_in_case(result, {&letter, 1}, wanted);
    } else {
      result += letter;
    }
  }
}

class ChangeCase final : public ElementwiseOperation {
 public:
  static constexpr std::string_view type_name = "ChangeCase";

  ChangeCase(Case wanted, Letters letters) : case_(wanted), letters_(letters) {}

  auto identity() const { return std::tie(case_, letters_); }

  bool has_effect() const override { return true; }

 private:
  DataType result_type(const Inference& /*rule*/) const override { return DataType::string; }

  std::string_view kernel_name() const override { return "change_case"; }

  void compute(const HostLaunch& launch) const override {
    std::string changed;
    map_elements<std::string_view>(launch, [&](std::string_view text) {
      changed.clear();
      append_changed(changed, text, case_, letters_);
      return changed == text ? text : launch.text->copy(changed);
    });
  }

  Case case_;
  Letters letters_;
};

/// If nothing is left, it gives one empty string.
class DropStopwords final : public ValueOperation {
 public:
  DropStopwords(const std::vector<std::string>& stopwords, bool is_case_sensitive, Letters letters)
      : is_case_sensitive_(is_case_sensitive), letters_(letters) {
    require_utf8(Tensor::from(stopwords, {std::ssize(stopwords)}));
    for (const std::string& word : stopwords) {
      stopwords_.insert(compared_form(word));
    }
  }

  void infer(Inference& rule) const override {
    require_array(rule, 0);
    rule.set_type(DataType::string);
    if (rule.has_ranks()) {
      rule.set_rank(rule.shape(0).size());
    }
  }

 private:
  std::string compared_form(std::string_view word) const {
    if (is_case_sensitive_) {
      return std::string(word);
    }

    std::string lower;
    append_changed(lower, word, Case::lower, letters_);
    return lower;
  }

  Tensor compute(Arguments arguments) const override {
    Shape shape = arguments[0].shape();
    if (shape.size() != 1 && (shape.size() != 2 || shape[0] != 1)) {
      fail<InputError>("its input must be one row of words, but has the shape {}",
                       to_string(shape));
    }

    std::vector<std::string_view> words = read_strings(arguments[0]);
    std::erase_if(words,
                  [&](std::string_view word) { return stopwords_.contains(compared_form(word)); });
    words.resize(std::max<std::size_t>(words.size(), 1));

    shape.back() = std::ssize(words);
    return deep_copy(Tensor::view(words.data(), shape));
  }

  bool is_case_sensitive_;
  Letters letters_;
  std::set<std::string> stopwords_;
};

/// No locale needs to be installed: all have Unicode's own cases, but for those with a dotless i.
Letters read_locale(const Definition& definition) {
  const std::string locale = definition.find<std::string>("locale").value_or("");
  const std::string language = locale.substr(0, locale.find_first_of("_-"));

  for (const std::string_view special : {"az", "crh", "ku", "tr"}) {
    if (language == special) {
      fail<UnsupportedError>("the locale '{}' is not supported", locale);
    }
  }
  return locale == "C" || locale == "POSIX" ? Letters::ascii : Letters::all;
}

void expand_string_normalizer(Expansion& node) {
  enum Action : std::uint8_t { none, lower, upper };

  const Definition& definition = node.definition();
  const std::size_t action = definition.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  const bool is_case_sensitive = definition.flag("is_case_sensitive");
  const auto stopwords = definition.find<std::vector<std::string>>("stopwords");
  const Letters letters = read_locale(definition);

  Value* words = node.exact_input(0);
  if (words->facts.dtype != DataType::string) {
    fail<ModelError>("input 0 must hold string, but holds {}", words->facts.dtype);
  }

  if (stopwords && !stopwords->empty()) {
    const auto filter = std::make_shared<DropStopwords>(*stopwords, is_case_sensitive, letters);
    words = node.add_unique(filter, {words}, 1).front();
  }
  if (action != none) {
    words = node.apply(ChangeCase(action == lower ? Case::lower : Case::upper, letters), {words});
  }
  node.set_output(words);
}

}  // namespace

void register_string_normalizer(Registrar& registrar) {
  registrar.add_expansion("StringNormalizer", 10, &expand_string_normalizer);
}

}  // namespace headrace
