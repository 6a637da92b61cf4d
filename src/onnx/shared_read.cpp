#include "onnx/shared_read.h"

#include <atomic>
#include <vector>

#include "base/load_threads.h"

namespace headrace::onnx {
namespace {

/// Passes on, in order, pieces that arrive in any. No thread waits for another: one that finds a
/// second at work leaves its piece to that. So a piece that never comes holds up nothing.
class ReorderBuffer {
 public:
  ReorderBuffer(std::span<const std::byte> bytes, const PieceReader& reader)
      : bytes_(bytes), reader_(reader), has_arrived_(LoadThreads::count_pieces(bytes.size())) {}

  void arrive(std::size_t offset) {
    has_arrived_[offset / piece_bytes] = true;
    if (unseen_arrivals_++ > 0) {
      return;
    }

    do {
      for (; next_ < has_arrived_.size() && has_arrived_[next_]; ++next_) {
        const std::span rest = bytes_.subspan(next_ * piece_bytes);
        reader_(rest.first(std::min(piece_bytes, rest.size())));
      }
    } while (--unseen_arrivals_ > 0);
  }

 private:
  static constexpr std::size_t piece_bytes = LoadThreads::piece_bytes;

  std::span<const std::byte> bytes_;
  const PieceReader& reader_;
  std::vector<std::atomic<bool>> has_arrived_;

  /// The thread that raises it from zero owns `next_` and the reader, until it is zero again.
  std::atomic<int> unseen_arrivals_ = 0;
  std::size_t next_ = 0;
};

}  // namespace

void read_shared(InputFile& file, std::size_t offset, std::span<std::byte> destination,
                 const PieceReader& in_order) {
  ReorderBuffer pieces(destination, in_order);
  file.reopen();

  LoadThreads::for_each_piece(destination.size(), [&](std::size_t start, std::size_t size) {
    file.read(offset + start, size, destination.data() + start);
    if (in_order) {
      pieces.arrive(start);
    }
  });
}

}  // namespace headrace::onnx
