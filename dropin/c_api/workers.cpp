#include "c_api/workers.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <thread>

namespace headrace::c_api {
namespace {

class Workers {
 public:
  void add(std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    if (count_ < std::max(std::thread::hardware_concurrency(), 2U)) {
      std::thread([this] { work(); }).detach();
      ++count_;
    }
    jobs_.push_back(std::move(job));
  }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    while (!jobs_.empty()) {
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();

      lock.unlock();
      job();
      lock.lock();
    }
    --count_;
  }

  std::mutex mutex_;
  std::deque<std::function<void()>> jobs_;
  unsigned count_ = 0;
};

}  // namespace

void run_on_worker(std::function<void()> job) {
  // Never destroyed: a worker may still be leaving when the program does.
  static auto* const workers = new Workers();
  workers->add(std::move(job));
}

}  // namespace headrace::c_api
