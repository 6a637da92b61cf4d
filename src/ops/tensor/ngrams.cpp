#include <map>

#include "base/checkpoint.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

// TfIdfVectorizer, on integers.

namespace headrace {
namespace {

/// The known n-grams as a trie, and how their counts are weighed.
struct Vocabulary {
  enum Mode : std::uint8_t { tf, idf, tfidf };

  explicit Vocabulary(const Definition& definition)
      : shortest(definition.required<std::int64_t>("min_gram_length")),
        longest(definition.required<std::int64_t>("max_gram_length")),
        most_skipped(definition.required<std::int64_t>("max_skip_count")),
        columns(definition.required<Integers>("ngram_indexes")),
        weights(definition.find<std::vector<float>>("weights").value_or(std::vector<float>())) {
    definition.required<std::string>("mode");
    mode = static_cast<Mode>(definition.choice("mode", {"TF", "IDF", "TFIDF"}));
    if (shortest < 1 || longest < shortest || most_skipped < 0) {
      fail<ModelError>("n-grams cannot be {} to {} long and skip {}", shortest, longest,
                       most_skipped);
    }
    if (definition.find<std::vector<std::string>>("pool_strings")) {
      fail<UnsupportedError>("a pool of strings is not supported");
    }

    add_pool(definition.required<Integers>("pool_int64s"),
             definition.required<Integers>("ngram_counts"));
    if (weights.empty() || mode == tf) {
      weights.assign(columns.size(), 1);
    }
    if (weights.size() != columns.size()) {
      fail<ModelError>("it has {} weights for {} n-grams", weights.size(), columns.size());
    }
  }

  void add_pool(const Integers& pool, Integers starts) {
    if (columns.empty() || std::ranges::min(columns) < 0 ||
        std::ranges::max(columns) >= std::numeric_limits<std::int32_t>::max()) {
      fail<ModelError>("ngram_indexes must hold columns of the output");
    }
    width = std::ranges::max(columns) + 1;

    starts.push_back(std::ssize(pool));
    if (starts.front() < 0 || !std::ranges::is_sorted(starts)) {
      fail<ModelError>("ngram_counts must hold ascending positions in the pool");
    }

    std::int64_t count = 0;
    for (std::int64_t length = 1; length < std::ssize(starts); ++length) {
      for (std::int64_t first = starts[length - 1]; first < starts[length]; first += length) {
        if (first + length > starts[length] || count == std::ssize(columns)) {
          fail<ModelError>("the pool does not fit ngram_counts and ngram_indexes");
        }
        add(std::span(pool).subspan(first, length), count++);
      }
    }
  }

  void add(std::span<const std::int64_t> tokens, std::int64_t ngram) {
    std::size_t prefix = 0;
    for (const std::int64_t token : tokens) {
      prefix = longer.try_emplace({prefix, token}, ngrams.size()).first->second;
      ngrams.resize(std::max(ngrams.size(), prefix + 1), -1);
    }
    ngrams[prefix] = ngram;
  }

  std::int64_t shortest;
  std::int64_t longest;
  std::int64_t most_skipped;
  Mode mode = tf;

  /// For each n-gram of the pool.
  Integers columns;
  std::vector<float> weights;
  std::int64_t width = 0;

  /// From a prefix and the next token to the longer prefix. The empty prefix is 0.
  std::map<std::pair<std::size_t, std::int64_t>, std::size_t> longer;

  /// For each prefix, its number among the n-grams, or -1 if it is none itself.
  Integers ngrams = {-1};
};

class CountNgramsKernel {
 public:
  CountNgramsKernel(std::shared_ptr<const Vocabulary> vocabulary, const Operands& operands)
      : vocabulary_(std::move(vocabulary)),
        rows_(operands.output().element_count() / vocabulary_->width),
        length_(operands.input(0).shape.back()) {}

  std::size_t workspace_bytes() const { return vocabulary_->columns.size() * sizeof(std::int64_t); }

  void launch(const Launch& launch) const {
    const Vocabulary& known = *vocabulary_;
    const std::span counts(reinterpret_cast<std::int64_t*>(launch.workspace), known.columns.size());
    auto* output = launch.output<float>();
    Pacer pacer;

    for (std::int64_t row = 0; row < rows_; ++row, output += known.width) {
      std::ranges::fill(counts, 0);
      count_row(launch.input<std::int64_t>(0) + row * length_, counts, pacer);

      std::fill_n(output, known.width, 0.0F);
      for (std::size_t ngram = 0; ngram < counts.size(); ++ngram) {
        if (counts[ngram] > 0) {
          float& value = output[known.columns[ngram]];
          value = known.mode == Vocabulary::idf
                      ? known.weights[ngram]
                      : value + known.weights[ngram] * static_cast<float>(counts[ngram]);
        }
      }
    }
  }

 private:
  void count_row(const std::int64_t* tokens, std::span<std::int64_t> counts, Pacer& pacer) const {
    const Vocabulary& known = *vocabulary_;
    const std::int64_t most_skipped =
        known.longest == 1 ? 0 : std::min(known.most_skipped, length_);

    for (std::int64_t step = 1; step <= most_skipped + 1; ++step) {
      // A single token skips nothing, and so counts once.
      const std::int64_t shortest = std::max<std::int64_t>(known.shortest, step == 1 ? 1 : 2);

      for (std::int64_t first = 0; first < length_; ++first) {
        std::size_t prefix = 0;
        for (std::int64_t size = 1, at = first; size <= known.longest && at < length_;
             ++size, at += step) {
          pacer.advance(1);
          const auto found = known.longer.find({prefix, tokens[at]});
          if (found == known.longer.end()) {
            break;
          }

          prefix = found->second;
          if (size >= shortest && known.ngrams[prefix] >= 0) {
            ++counts[known.ngrams[prefix]];
          }
        }
      }
    }
  }

  std::shared_ptr<const Vocabulary> vocabulary_;
  std::int64_t rows_;
  std::int64_t length_;
};

class CountNgrams final : public Operation {
 public:
  explicit CountNgrams(const Definition& definition)
      : vocabulary_(std::make_shared<const Vocabulary>(definition)) {}

  static void expand(Expansion& node) {
    const DataType dtype = node.input(0)->facts.dtype;
    if (dtype != DataType::int32 && dtype != DataType::int64) {
      fail<ModelError>("input 0 must hold int32 or int64, but holds {}", dtype);
    }
    node.keep_as<CountNgrams>({cast(node, node.input(0), DataType::int64)});
  }

  void infer(Inference& rule) const override {
    rule.set_type(DataType::float32);
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    if (shape.size() != 1) {
      require_rank(shape, 2, "a batch of tokens");
      rule.link_axis(0, 0, 0);
    }
    shape.back() = vocabulary_->width;
    rule.set_shape(shape);
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<CountNgramsKernel>("count_ngrams", vocabulary_, {0});
  }

 private:
  std::shared_ptr<const Vocabulary> vocabulary_;
};

}  // namespace

void register_ngrams(Registrar& registrar) {
  registrar.add_expansion("TfIdfVectorizer", 9, &CountNgrams::expand);
}

}  // namespace headrace
