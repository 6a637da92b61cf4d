#pragma once

#include <cstdint>

#include "base/range.h"
#include "primitives/primitive.h"

// Ragged rows: samples of different lengths as one dense matrix. A *packed* tensor keeps the shape
// [samples, tokens, ...], which is now only its capacity. The live rows of all samples follow each
// other from its start, and the rest holds anything. A table that comes with the call says which
// rows are whose, so one plan serves every mask.

namespace headrace {

/// The live tokens of one sample.
struct RaggedSample {
  /// Among the packed rows.
  Range rows;

  /// Where each was in the sample, ascending.
  const std::int64_t* positions = nullptr;

  /// The positions from the first of these tokens to the last, holes included. There must be one.
  Range span_of(Range tokens) const {
    return Range::between(positions[tokens.first], positions[tokens.end() - 1] + 1);
  }

  /// Cuts a range of the live tokens at the holes, and calls `visit(run, position)` with each part
  /// and the position of its first token.
  template <class Visitor>
  void for_each_run(Range tokens, const Visitor& visit) const {
    while (tokens.count > 0) {
      Range run = tokens;
      if (span_of(tokens).count > tokens.count) {
        run.count = 1;
        while (positions[run.end()] == positions[run.first] + run.count) {
          ++run.count;
        }
      }

      visit(run, positions[run.first]);
      tokens = Range::between(run.end(), tokens.end());
    }
  }
};

/// Reads the table, a dense int64 [samples, header + tokens]. It has for each sample its first
/// packed row, the number of its rows, and then their positions.
class RaggedRows {
 public:
  static constexpr std::int64_t header = 2;

  RaggedRows(const std::byte* table, std::int64_t tokens)
      : table_(reinterpret_cast<const std::int64_t*>(table)), stride_(header + tokens) {}

  RaggedSample operator[](std::int64_t sample) const {
    const std::int64_t* entry = table_ + sample * stride_;
    return {{entry[0], entry[1]}, entry + header};
  }

  /// The live rows of the first so many samples.
  std::int64_t count(std::int64_t samples) const {
    return samples == 0 ? 0 : (*this)[samples - 1].rows.end();
  }

 private:
  const std::int64_t* table_;
  std::int64_t stride_;
};

/// Input: boolean [samples, tokens] with any strides, true where a token is live.
/// Output: the table.
inline constexpr Primitive<NoParameters> find_rows_primitive{"find_rows"};

/// Inputs: [samples, tokens, columns] of any type and strides, and the table. Output: it, packed.
inline constexpr Primitive<NoParameters> pack_rows_primitive{"pack_rows"};

/// The reverse, from a dense input. Tokens that are not live get zeros.
inline constexpr Primitive<NoParameters> unpack_rows_primitive{"unpack_rows"};

}  // namespace headrace
