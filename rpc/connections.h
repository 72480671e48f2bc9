// Bounds a serving process's connections. Those that have not yet shown a key are counted apart, so that strangers
// can neither crowd out clients nor stay.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>

#include "config/config.h"
#include "platform/connection.h"

namespace dbe {

// Thread-safe.
class Connections {
 public:
  explicit Connections(const LimitsConfig& limits) : limits_(limits) {}

  void Add(const std::shared_ptr<Connection>& added);
  // The connection from `peer` has shown a key. Fails with kResourceExhausted.
  Status Admit(const Endpoint& peer);
  // Hangs up on strangers whose time is over. Call it several times a second.
  void Sweep();

 private:
  struct Stranger {
    std::shared_ptr<Connection> connection;
    absl::Time arrived;
  };

  void ForgetClosed();

  const LimitsConfig limits_;
  std::mutex mutex_;
  std::deque<Stranger> strangers_;                               // Oldest first. Guarded by mutex_.
  std::map<std::string, std::shared_ptr<Connection>> admitted_;  // By peer. Guarded by mutex_.
  size_t next_cleaning_size_ = 0;                                // Guarded by mutex_.
};

}  // namespace dbe
