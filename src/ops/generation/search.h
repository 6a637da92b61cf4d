#pragma once

#include <memory>
#include <span>

#include "ops/generation/request.h"

namespace headrace {

/// Chooses tokens, a step at a time. It knows nothing of the model that scores them.
class Search {
 public:
  /// The request must outlive it.
  explicit Search(const SearchRequest& request);
  virtual ~Search() = default;

  /// Adds a token to each row. `scores` is [rows, vocabulary], and is overwritten.
  void advance(std::span<float> scores);

  bool is_done() const { return open_samples_ == 0 || length_ == request_.max_length; }

  std::int64_t length() const { return length_; }

  const std::vector<Tokens>& sequences() const { return sequences_; }

  /// For each row, the row that the last step continued it from.
  const std::vector<std::int64_t>& parents() const { return parents_; }

  /// The node's outputs.
  virtual std::vector<Tensor> finish() = 0;

 protected:
  struct Candidate {
    float score = 0;
    std::int64_t index = 0;
  };

  /// The highest scores in order, and of equal ones the first. Throws `InputError` for a NaN.
  static std::vector<Candidate> best_of(std::span<const float> scores, std::size_t count);

  const SearchRequest& request() const { return request_; }

  bool is_open(std::int64_t sample) const { return is_open_[sample]; }

  void close(std::int64_t sample);

  /// Says what `advance` makes of a row. Otherwise it is padded.
  void continue_row(std::int64_t row, std::int64_t parent, std::int64_t token);

  /// An int32 tensor of pad tokens.
  Tensor padding(const Shape& shape) const;

 private:
  /// Is given the scores of one sample's rows, after the rules. The sample may be closed.
  virtual void choose(std::int64_t sample, std::span<float> scores) = 0;

  const SearchRequest& request_;
  std::vector<Tokens> sequences_;
  std::vector<std::int64_t> parents_;
  Tokens next_tokens_;
  std::vector<bool> is_open_;
  std::int64_t open_samples_;
  std::int64_t length_;
};

/// Takes log probabilities. Gives the sequences [samples, results, max_length], their scores, and
/// the scores of all steps if the request keeps them.
std::unique_ptr<Search> make_beam_search(const SearchRequest& request);

/// Takes logits, and chooses the best token or draws one. Gives the sequences [samples,
/// max_length].
std::unique_ptr<Search> make_greedy_search(const SearchRequest& request);

}  // namespace headrace
