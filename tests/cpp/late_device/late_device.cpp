#include "late_device.h"

#include <deque>
#include <thread>
#include <utility>

#include "base/memory.h"
#include "cpu/device.h"

namespace headrace::testing {
namespace {

/// No process has memory at an address with this bit.
constexpr std::uintptr_t hiding_bit = std::uintptr_t{1} << 54;

std::byte* flip(const void* address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is the point
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) ^ hiding_bit);
}

}  // namespace

class LateDevice::Event final : public DeviceEvent {
 public:
  explicit Event(const LateDevice& device) : device_(&device) {}

  bool is_reached() const;
  bool wait_until(Deadline deadline) override;

  const Stream* stream = nullptr;
  std::size_t position = 0;

 private:
  const LateDevice* device_;
};

class LateDevice::Stream final : public DeviceStream {
 public:
  explicit Stream(const LateDevice& device) : device_(device) {}

  void issue(const Work& work) override { work.run(work.context, work.argument); }

  void record(DeviceEvent& event) override {
    const std::scoped_lock lock(device_.mutex_);
    static_cast<Event&>(event).stream = this;
    static_cast<Event&>(event).position = finished + commands_.size();
  }

  void wait(const DeviceEvent& event) override {
    push([] {}, static_cast<const Event&>(event));
  }

  void abandon() noexcept override {}

  void push(std::function<void()> action, std::optional<Event> awaited = {}) {
    const std::scoped_lock lock(device_.mutex_);
    commands_.push_back({std::move(action), std::move(awaited)});
  }

  bool can_run() const {
    return !commands_.empty() && (!commands_[0].awaited || commands_[0].awaited->is_reached());
  }

  void run_one() {
    try {
      commands_.front().action();
    } catch (const Error&) {
      device_.failure_ = device_.failure_ ? device_.failure_ : std::current_exception();
    }
    commands_.pop_front();
    ++finished;
  }

  std::size_t finished = 0;

 private:
  struct Command {
    std::function<void()> action;
    std::optional<Event> awaited;
  };

  const LateDevice& device_;
  std::deque<Command> commands_;
};

bool LateDevice::Event::is_reached() const {
  return stream == nullptr || stream->finished >= position;
}

bool LateDevice::Event::wait_until(Deadline deadline) {
  std::unique_lock lock(device_->mutex_);
  if (device_->is_stalled_ && !is_reached()) {
    lock.unlock();
    std::this_thread::sleep_until(deadline);
    return false;
  }

  while (!is_reached()) {
    std::vector<std::shared_ptr<Stream>> ready;
    std::ranges::copy_if(device_->streams_, std::back_inserter(ready), &Stream::can_run);
    if (ready.empty()) {
      fail<Error>("the streams wait for each other");
    }

    // Bursts let one stream get far ahead of another.
    Stream& chosen = *ready[device_->random_() % ready.size()];
    for (auto left = 1U << device_->random_() % 5; left > 0 && chosen.can_run(); --left) {
      chosen.run_one();
    }
  }

  if (device_->failure_) {
    std::rethrow_exception(std::exchange(device_->failure_, nullptr));
  }
  return true;
}

const Device& LateDevice::host() const {
  return cpu::device();
}

std::shared_ptr<void> LateDevice::allocate(std::size_t bytes, Place place) const {
  const std::shared_ptr<void> memory = allocate_heap(bytes);

  // As a float it is NaN, so a value that is read too early shows.
  std::fill_n(static_cast<std::byte*>(memory.get()), bytes, std::byte{0xFF});
  return place == Place::device ? std::shared_ptr<void>(memory, flip(memory.get())) : memory;
}

void LateDevice::copy(Address destination, Address source, std::size_t bytes,
                      DeviceStream* stream) const {
  if (bytes == 0) {
    return;
  }

  const auto visible = [](Address address) {
    auto* pointer = static_cast<std::byte*>(address.pointer);
    return address.place == Place::device ? reveal(pointer) : pointer;
  };

  transfer_count_ += destination.place == source.place ? 0 : 1;
  launch(stream, [bytes, from = visible(source), to = visible(destination)] {
    std::copy_n(from, bytes, to);
  });
}

DeviceStreams LateDevice::make_streams(std::size_t count, int /*threads*/) const {
  const std::scoped_lock lock(mutex_);

  DeviceStreams streams;
  while (streams.size() < count) {
    streams.push_back(streams_.emplace_back(std::make_shared<Stream>(*this)));
  }
  return streams;
}

std::unique_ptr<DeviceEvent> LateDevice::make_event() const {
  return std::make_unique<Event>(*this);
}

void LateDevice::stall(bool is_stalled) {
  const std::scoped_lock lock(mutex_);
  is_stalled_ = is_stalled;
}

std::byte* LateDevice::reveal(const std::byte* address) {
  if ((reinterpret_cast<std::uintptr_t>(address) & hiding_bit) == 0) {
    fail<Error>("the device was given memory of the host");
  }
  return flip(address);
}

void LateDevice::launch(DeviceStream* stream, std::function<void()> action) {
  if (stream == nullptr) {
    action();
  } else {
    static_cast<Stream*>(stream)->push(std::move(action));
  }
}

}  // namespace headrace::testing
