#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/executor.h"

namespace headrace {

/// A loaded program with one executor per concurrent call. Safe from many threads.
class ExecutorPool {
 public:
  /// An executor that is the caller's alone, until the lease ends.
  class Lease {
   public:
    explicit Lease(ExecutorPool& pool) : pool_(pool), executor_(pool.take()) {}

    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    ~Lease() { pool_.give_back(std::move(executor_)); }

    Executor& operator*() const { return *executor_; }

   private:
    ExecutorPool& pool_;
    std::unique_ptr<Executor> executor_;
  };

  ExecutorPool(Program program, const Device& device) : loaded_(std::move(program), device) {}

  const LoadedProgram& loaded() const { return loaded_; }

 private:
  struct Idle {
    std::unique_ptr<Executor> executor;
    std::uint64_t since_call = 0;
  };

  std::unique_ptr<Executor> take();
  void give_back(std::unique_ptr<Executor> executor) noexcept;

  LoadedProgram loaded_;
  std::mutex mutex_;

  /// The last one was used last, and is taken first, while its memory is warm.
  std::vector<Idle> idle_;
  std::size_t executor_count_ = 0;
  std::uint64_t call_count_ = 0;
};

}  // namespace headrace
