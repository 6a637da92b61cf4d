#include "base/checkpoint.h"
#include "ops/host_operation.h"
#include "ops/registrar.h"
#include "ops/text/key_table.h"

// TfIdfVectorizer. A token is first replaced by the position where the pool first has it.

namespace headrace {
namespace {

Tensor read_pool(const Definition& definition) {
  const auto integers = definition.integers("pool_int64s").value_or(Integers());
  const auto strings = definition.find<std::vector<std::string>>("pool_strings");
  if (strings && !strings->empty()) {
    return Tensor::from(*strings, {std::ssize(*strings)});
  }
  if (integers.empty()) {
    fail<ModelError>("it needs pool_int64s or pool_strings");
  }
  return Tensor::from(integers, {std::ssize(integers)});
}

/// The known n-grams as a trie, and how their counts are weighed.
struct Vocabulary {
  enum Mode : std::uint8_t { tf, idf, tfidf };

  Vocabulary(const Definition& definition, const Integers& pool)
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

    unknown_token = std::ssize(pool);
    add_pool(pool, definition.required<Integers>("ngram_counts"));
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
      prefix = longer.try_emplace(step_of(prefix, token), ngrams.size()).first->second;
      ngrams.resize(std::max(ngrams.size(), prefix + 1), -1);
    }
    ngrams[prefix] = ngram;
  }

  /// Both are at most the pool's size, which a file bounds by 2^31.
  static std::uint64_t step_of(std::size_t prefix, std::int64_t token) {
    return prefix << 32 | static_cast<std::uint64_t>(token);
  }

  std::int64_t shortest;
  std::int64_t longest;
  std::int64_t most_skipped;
  Mode mode = tf;
  std::int64_t unknown_token = 0;

  /// For each n-gram of the pool.
  Integers columns;
  std::vector<float> weights;
  std::int64_t width = 0;

  /// From a prefix and the next token to the longer prefix. The empty prefix is 0.
  FlatMap<std::uint64_t, std::size_t> longer;

  /// For each prefix, its number among the n-grams, or -1 if it is none itself.
  Integers ngrams = {-1};
};

class CountNgrams final : public HostOperation {
 public:
  CountNgrams(const Definition& definition, const Integers& pool) : known_(definition, pool) {}

  static void expand(Expansion& node) {
    const Tensor pool = read_pool(node.definition());
    KeyTable table(pool);
    const auto operation = std::make_shared<CountNgrams>(node.definition(), table.find_all(pool));

    Value* tokens = find_keys(node, node.exact_input(0), std::move(table));
    node.set_outputs(node.add_unique(operation, {tokens}, 1));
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

  /// A count for each n-gram, and a list of those that a row has.
  std::size_t workspace_bytes(const Operands& /*operands*/) const override {
    return 2 * known_.columns.size() * sizeof(std::int64_t);
  }

  void compute(const HostLaunch& launch) const override {
    const std::span counts(reinterpret_cast<std::int64_t*>(launch.workspace),
                           known_.columns.size());
    std::int64_t* const seen = counts.data() + counts.size();
    std::ranges::fill(counts, 0);

    const std::int64_t length = launch.input_layout(0).shape.back();
    const std::span output = launch.output_elements<float>();

    Pacer pacer;
    for (std::int64_t row = 0; row < std::ssize(output) / known_.width; ++row) {
      std::int64_t* end = seen;
      for_each_ngram(launch.input_elements<std::int64_t>(0).subspan(row * length, length), pacer,
                     [&](std::int64_t ngram) {
                       if (counts[ngram]++ == 0) {
                         *end++ = ngram;
                       }
                     });

      const std::span values = output.subspan(row * known_.width, known_.width);
      std::ranges::fill(values, 0.0F);

      for (const std::int64_t ngram : std::span(seen, end)) {
        const auto count = static_cast<float>(std::exchange(counts[ngram], 0));
        float& value = values[known_.columns[ngram]];
        value = known_.mode == Vocabulary::idf ? known_.weights[ngram]
                                               : value + known_.weights[ngram] * count;
      }
    }
  }

  template <class Visitor>
  void for_each_ngram(std::span<const std::int64_t> tokens, Pacer& pacer,
                      const Visitor& visit) const {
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
          const auto found = tokens[at] == known_.unknown_token
                                 ? known_.longer.end()
                                 : known_.longer.find(Vocabulary::step_of(prefix, tokens[at]));
          if (found == known_.longer.end()) {
            break;
          }

          prefix = found->second;
          if (size >= shortest && known_.ngrams[prefix] >= 0) {
            visit(known_.ngrams[prefix]);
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
