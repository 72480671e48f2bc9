#include "rpc/connections.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "platform/log.h"

namespace dbe {
namespace {

// However low the limit is, a burst of clients must get as far as showing their keys.
constexpr uint64_t kLeastStrangers = 64;

}  // namespace

void Connections::Add(const std::shared_ptr<Connection>& added) {
  const std::lock_guard lock(mutex_);
  admitted_.erase(added->peer().ToString());  // An earlier connection from that port.
  strangers_.push_back({added, absl::Now()});
  if (strangers_.size() <= std::max(limits_.connections, kLeastStrangers)) return;
  strangers_.front().connection->HangUp();
  strangers_.pop_front();
}

void Connections::ForgetClosed() {
  std::erase_if(admitted_, [](const auto& entry) { return !entry.second->IsOpen(); });
  next_cleaning_size_ = std::min<size_t>(2 * admitted_.size() + kLeastStrangers, limits_.connections);
}

Status Connections::Admit(const Endpoint& peer) {
  const std::lock_guard lock(mutex_);
  if (admitted_.contains(peer.ToString())) return Ok();
  if (admitted_.size() >= next_cleaning_size_) ForgetClosed();
  if (admitted_.size() >= limits_.connections) {
    return Error(StatusCode::kResourceExhausted, "the server is at its limit of {} connections; see `limits`",
                 limits_.connections);
  }
  const auto found = std::find_if(strangers_.rbegin(), strangers_.rend(),
                                  [&](const Stranger& stranger) { return stranger.connection->peer() == peer; });
  if (found == strangers_.rend()) return Ok();  // It has been hung up on.
  admitted_.emplace(peer.ToString(), found->connection);
  strangers_.erase(std::next(found).base());
  return Ok();
}

void Connections::Sweep() {
  const std::lock_guard lock(mutex_);
  for (; !strangers_.empty() && absl::Now() - strangers_.front().arrived >= limits_.unauthenticated;
       strangers_.pop_front()) {
    Connection& connection = *strangers_.front().connection;
    if (!connection.IsOpen()) continue;
    LogWarning("refused {}: it showed no key in {}", connection.peer().host,
               absl::FormatDuration(limits_.unauthenticated));
    connection.HangUp();
  }
}

}  // namespace dbe
