#include <limits>

#include "ops/generation/token_rules.h"
#include "ops/host_operation.h"
#include "ops/microsoft.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// The searches' rule against repeats, for a loop that the caller writes. Inputs: the sequences,
/// and the scores of their next tokens.
class NGramRepeatBlock final : public HostOperation {
 public:
  explicit NGramRepeatBlock(const Definition& definition)
      : size_(definition.required<std::int64_t>("ngram_size")) {
    if (size_ < 1) {
      fail<ModelError>("ngram_size must be positive, but is {}", size_);
    }
  }

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::int64});
    rule.require_float32(1);
    rule.set_facts({.dtype = DataType::float32, .shape = rule.input(1).shape});

    if (rule.has_ranks()) {
      require_rank(rule.shape(0), 2, "input_ids");
      require_rank(rule.shape(1), 2, "the scores");
      require_equal(rule.shape(0)[0], rule.shape(1)[0], "the batch sizes");
    }
  }

 private:
  std::string_view kernel_name() const override { return "block_ngrams"; }

  void compute(const HostLaunch& launch) const override {
    const Shape& shape = launch.input_layout(0).shape;
    const std::int64_t vocabulary = launch.output_layout().shape[1];
    std::ranges::copy(launch.input_elements<float>(1), launch.output<float>());

    for (std::int64_t row = 0; row < shape[0]; ++row) {
      const auto sequence =
          launch.input_elements<std::int64_t>(0).subspan(row * shape[1], shape[1]);
      for_each_repeating_token(sequence, size_, [&](std::int64_t token) {
        if (token < 0 || token >= vocabulary) {
          fail<InputError>("the token {} is not among the {} that have scores", token, vocabulary);
        }
        launch.output<float>()[row * vocabulary + token] = -std::numeric_limits<float>::infinity();
      });
    }
  }

  std::int64_t size_;
};

}  // namespace

void register_ngram_block(Registrar& registrar) {
  registrar.in_domain(microsoft_domain).add<NGramRepeatBlock>("NGramRepeatBlock", 1);
}

}  // namespace headrace
