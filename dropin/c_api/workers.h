#pragma once

#include <functional>

namespace headrace::c_api {

/// Has another thread run the job, which must not throw. It may block, as a client's callback may,
/// without holding up any of the engine's own work. There is up to a thread for each processor, and
/// each ends when it finds no job.
void run_on_worker(std::function<void()> job);

}  // namespace headrace::c_api
