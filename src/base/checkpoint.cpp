#include "base/checkpoint.h"

#include <utility>

namespace headrace {
namespace {

thread_local StopSource* current_stop_source = nullptr;

}  // namespace

StopSource::Scope::Scope(StopSource* source) : outer_(std::exchange(current_stop_source, source)) {}

StopSource::Scope::~Scope() {
  current_stop_source = outer_;
}

StopSource* StopSource::current() {
  return current_stop_source;
}

void checkpoint() {
  if (StopSource* source = current_stop_source) {
    source->check();
  }
}

}  // namespace headrace
