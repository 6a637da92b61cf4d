#include <map>

#include "base/checkpoint.h"
#include "ops/host_operation.h"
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

class CountNgrams final : public HostOperation {
 public:
  explicit CountNgrams(const Definition& definition) : known_(definition) {}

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
    shape.back() = known_.width;
    rule.set_shape(shape);
  }

 private:
  std::string_view kernel_name() const override { return "count_ngrams"; }

  std::size_t workspace_bytes(const Operands& /*operands*/) const override {
    return known_.columns.size() * sizeof(std::int64_t);
  }

  void compute(const HostLaunch& launch) const override {
    const std::span counts(reinterpret_cast<std::int64_t*>(launch.workspace),
                           known_.columns.size());
    const std::int64_t length = launch.input_layout(0).shape.back();
    const std::span output = launch.output_elements<float>();
    std::ranges::fill(output, 0.0F);

    Pacer pacer;
    for (std::int64_t row = 0; row < std::ssize(output) / known_.width; ++row) {
      std::ranges::fill(counts, 0);
      count_row(launch.input_elements<std::int64_t>(0).subspan(row * length, length), counts,
                pacer);

      for (std::size_t ngram = 0; ngram < counts.size(); ++ngram) {
        if (counts[ngram] > 0) {
          float& value = output[row * known_.width + known_.columns[ngram]];
          value = known_.mode == Vocabulary::idf
                      ? known_.weights[ngram]
                      : value + known_.weights[ngram] * static_cast<float>(counts[ngram]);
        }
      }
    }
  }

  void count_row(std::span<const std::int64_t> tokens, std::span<std::int64_t> counts,
                 Pacer& pacer) const {
    const std::int64_t length = std::ssize(tokens);
    const std::int64_t most_skipped =
        known_.longest == 1 ? 0 : std::min(known_.most_skipped, length);

    for (std::int64_t step = 1; step <= most_skipped + 1; ++step) {
      // A single token skips nothing, and so counts once.
      const std::int64_t shortest = std::max<std::int64_t>(known_.shortest, step == 1 ? 1 : 2);

      for (std::int64_t first = 0; first < length; ++first) {
        std::size_t prefix = 0;
        for (std::int64_t size = 1, at = first; size <= known_.longest && at < length;
             ++size, at += step) {
          pacer.advance(1);
          const auto found = known_.longer.find({prefix, tokens[at]});
          if (found == known_.longer.end()) {
            break;
          }

          prefix = found->second;
          if (size >= shortest && known_.ngrams[prefix] >= 0) {
            ++counts[known_.ngrams[prefix]];
          }
        }
      }
    }
  }

  Vocabulary known_;
};

}  // namespace

void register_ngrams(Registrar& registrar) {
  registrar.add_expansion("TfIdfVectorizer", 9, &CountNgrams::expand);
}

}  // namespace headrace
