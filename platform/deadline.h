#pragma once

#include <absl/time/time.h>

#include <future>
#include <optional>
#include <thread>

namespace dbe {

// For a call that may hang. Empty if it has not returned in time; its thread is then left behind, so `work` must own
// all that it uses.
template <typename Work>
auto WithinTime(absl::Duration patience, Work work) -> std::optional<decltype(work())> {
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto answer = task.get_future();
  std::thread thread(std::move(task));
  const bool ready = answer.wait_for(absl::ToChronoMilliseconds(patience)) == std::future_status::ready;
  ready ? thread.join() : thread.detach();
  return ready ? std::optional(answer.get()) : std::nullopt;
}

}  // namespace dbe
