#include "runtime/memory/io_staging.h"

#include <algorithm>

#include "base/elements.h"
#include "base/memory.h"

namespace headrace {
namespace {

/// At a GPU's bandwidth, a copy of this much takes about as long as its launch. A call with larger
/// tensors has enough work to hide its launches.
constexpr std::size_t most_bytes_in_a_slot = std::size_t{4} << 20;

}  // namespace

IoStaging::IoStaging(const Program& program, const Device& device)
    : program_(program),
      device_(device),
      stream_(device.make_streams(1, 1).front()),
      copied_(device.make_event()),
      slots_(device, Place::device),
      staging_(device, Place::staging) {}

void IoStaging::enter(std::span<const Tensor> inputs, std::span<const CallOutput> outputs,
                      bool may_replay, Interruption& interruption) {
  inputs_.assign(inputs.begin(), inputs.end());
  outputs_.assign(outputs.begin(), outputs.end());

  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (program_.inputs[position].place == Place::device) {
      add_crossing(inputs_[position], /*is_input=*/true, may_replay);
    }
  }
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (outputs[position].requested && !program_.outputs[position].is_dynamic) {
      add_crossing(outputs_[position].tensor, /*is_input=*/false, may_replay);
    }
  }
  provide_slots();

  if (lends_callers_memory_) {
    interruption.wait(*device_.mark_foreign_work(nullptr));
  }
  for (const Crossing& crossing : crossings_) {
    if (crossing.is_input && crossing.outer.is_on_host()) {
      copy_elements(crossing.outer, staging_start_ + crossing.offset);
    }
  }
  copy_all(/*inputs=*/true, interruption);
}

void IoStaging::leave(Interruption& interruption) {
  copy_all(/*inputs=*/false, interruption);

  for (const Crossing& crossing : crossings_) {
    if (!crossing.is_input && crossing.outer.is_on_host()) {
      std::copy_n(staging_start_ + crossing.offset, crossing.bytes,
                  static_cast<std::byte*>(crossing.outer.data()));
    }
  }
}

void IoStaging::settle(Interruption& interruption) {
  if (is_copying_) {
    stream_->record(*copied_);
    interruption.wait(*copied_);
    is_copying_ = false;
  }
}

void IoStaging::end() noexcept {
  inputs_.clear();
  outputs_.clear();
  crossings_.clear();
  lends_callers_memory_ = false;
}

void IoStaging::add_crossing(Tensor& tensor, bool is_input, bool may_replay) {
  const std::size_t bytes = tensor.element_count() * size_of(tensor.dtype());
  lends_callers_memory_ = lends_callers_memory_ || !tensor.is_on_host();

  if (tensor.is_on_host() ||
      (may_replay && bytes <= most_bytes_in_a_slot && tensor.is_contiguous())) {
    crossings_.push_back({.outer = tensor, .inner = &tensor, .is_input = is_input, .bytes = bytes});
  }
}

void IoStaging::provide_slots() {
  std::size_t end = 0;
  std::size_t end_of_staged = 0;

  for (Crossing& crossing : crossings_) {
    crossing.offset = end;
    end += round_up(crossing.bytes, buffer_alignment);
    end_of_staged = crossing.outer.is_on_host() ? end : end_of_staged;
  }

  std::byte* start = slots_.reserve(end);
  staging_start_ = staging_.reserve(end_of_staged);

  for (const Crossing& crossing : crossings_) {
    const Tensor& outer = crossing.outer;
    *crossing.inner = Tensor::view(outer.dtype(), outer.shape(), start + crossing.offset);
  }
}

Address IoStaging::outer_address(const Crossing& crossing) const {
  return crossing.outer.is_on_host() ? Address{staging_start_ + crossing.offset, Place::staging}
                                     : Address{crossing.outer.data(), Place::device};
}

void IoStaging::copy_all(bool inputs, Interruption& interruption) {
  for (const Crossing& crossing : crossings_) {
    if (crossing.is_input == inputs && crossing.bytes > 0) {
      const Address inner{crossing.inner->data(), Place::device};
      const Address outer = outer_address(crossing);

      is_copying_ = true;
      device_.copy(inputs ? inner : outer, inputs ? outer : inner, crossing.bytes, stream_.get());
    }
  }
  settle(interruption);
}

}  // namespace headrace
