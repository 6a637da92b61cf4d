#include "base/memory_budget.h"

#include <limits>
#include <utility>

#include "base/errors.h"

namespace headrace {
namespace {

thread_local MemoryBudget* current_budget = nullptr;

/// A copy shares its text. Never destroyed, since a call may fail during an exit.
// NOLINTNEXTLINE(bugprone-throw-keyword-missing)
const auto* const refusal_by_the_system = new OutOfMemory("the system has no more memory to give");

/// As a deleter, it holds the memory that it pays for.
struct Charge {
  MemoryBudget::Reservation reservation;
  std::shared_ptr<void> memory;

  void operator()(void* /*start*/) {
    memory.reset();
    reservation.refund();
  }
};

}  // namespace

MemoryBudget::Reservation& MemoryBudget::Reservation::operator=(Reservation&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

void MemoryBudget::Reservation::add(std::size_t bytes) {
  if (budget_ == nullptr) {
    if (current_budget == nullptr) {
      return;
    }
    budget_ = current_budget->shared_from_this();
    bytes_ = 0;
  }

  std::size_t used = budget_->used_;
  do {
    if (bytes > budget_->limit_ - used) {
      budget_->refuse(static_cast<double>(bytes), used);
    }
  } while (!budget_->used_.compare_exchange_weak(used, used + bytes));
  bytes_ += bytes;
}

void MemoryBudget::Reservation::refund() noexcept {
  if (const std::shared_ptr<MemoryBudget> budget = std::exchange(budget_, nullptr)) {
    budget->used_ -= bytes_;
  }
}

MemoryBudget::Scope::Scope(MemoryBudget* budget) : outer_(std::exchange(current_budget, budget)) {}

MemoryBudget::Scope::~Scope() {
  current_budget = outer_;
}

std::shared_ptr<MemoryBudget> MemoryBudget::of(std::optional<std::int64_t> limit) {
  if (limit && *limit < 1) {
    fail<InputError>("memory_limit must be at least 1, but is {}", *limit);
  }
  return limit ? std::make_shared<MemoryBudget>(*limit) : nullptr;
}

MemoryBudget* MemoryBudget::current() {
  return current_budget;
}

std::shared_ptr<void> MemoryBudget::charge(
    std::size_t bytes, const std::function<std::shared_ptr<void>(std::size_t)>& allocate) {
  if (current_budget == nullptr) {
    return allocate(bytes);
  }

  // However small a tensor is, it takes about this much to describe and own it.
  constexpr std::size_t least_bytes = 512;

  Charge charge;
  charge.reservation.add(std::max(bytes, least_bytes));
  charge.memory = allocate(bytes);

  void* start = charge.memory.get();
  return {start, std::move(charge)};
}

void MemoryBudget::disown(const std::shared_ptr<void>& memory) {
  if (auto* charge = std::get_deleter<Charge>(memory)) {
    charge->reservation.refund();
  }
}

std::size_t MemoryBudget::room() {
  return current_budget == nullptr ? std::numeric_limits<std::size_t>::max()
                                   : current_budget->limit_ - current_budget->used_;
}

void MemoryBudget::require_room(std::int64_t count, std::size_t item_bytes) {
  if (current_budget == nullptr) {
    return;
  }

  const std::size_t used = current_budget->used_;
  const double bytes = static_cast<double>(count) * static_cast<double>(item_bytes);
  if (bytes > static_cast<double>(current_budget->limit_ - used)) {
    current_budget->refuse(bytes, used);
  }
}

void MemoryBudget::refuse(double bytes, std::size_t used) const {
  fail<OutOfMemory>("{:.0f} bytes are needed beside the {} in use, but the memory_limit is {}",
                    bytes, used, limit_);
}

void throw_out_of_memory() {
  throw OutOfMemory(*refusal_by_the_system);
}

}  // namespace headrace
