#pragma once

#include <memory>
#include <vector>

#include "config/run_folder.h"
#include "platform/descriptor.h"
#include "rpc/gate.h"

namespace grpc {
class Channel;
class Service;
}  // namespace grpc

namespace dbe {

// The Replication service with health and reflection, on connections that others accept. Thread-safe.
class Server {
 public:
  // `gate` and `other_services` must outlive it.
  static StatusOr<std::unique_ptr<Server>> Start(const ListenConfig& listen, const Gate& gate,
                                                 const std::vector<grpc::Service*>& other_services);
  // Gives streams a few seconds to reach a quiet point, then cuts them.
  ~Server();

  void Adopt(Descriptor socket);
  std::shared_ptr<grpc::Channel> InProcessChannel();
  // Call it after a change to the gate too: streams of a source that has changed then end, and their clients reconnect.
  void SetPace(Pace pace);
  // These two are for one thread, to call often.
  pb::ProcessReport Tend();
  void SetHealthy(bool healthy);

 private:
  struct Parts;
  explicit Server(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace dbe
