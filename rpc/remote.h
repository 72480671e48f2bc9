// A connection to a host or a director. It keeps gRPC's headers out of its callers.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "config/config.h"
#include "dbenterprise/v1/control.pb.h"
#include "rpc/source.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace dbe {

struct RemoteAddress {
  Endpoint endpoint;
  Secret key;
  std::optional<Path> ca;  // Turns TLS on.
  std::optional<TlsConfig> identity;
  bool pinned = false;                        // `ca` is the server's own certificate.
  std::shared_ptr<grpc::Channel> in_process;  // Instead of the endpoint.
};

// Fills in what `config` knows of a server that it starts itself: the owner token, unless there is a key already,
// and the certificates. Any other address is left as it is.
StatusOr<RemoteAddress> WithOwnerAccess(const Config& config, RemoteAddress address);

// The messages of one streaming call, read ahead by a thread of its own up to a few MiB, with the pieces of large
// frames joined. Destroying it cancels the call.
class DeliveryStream {
 public:
  virtual ~DeliveryStream() = default;

  // Empty if none comes within `patience`, or the call has ended.
  virtual std::optional<pb::Delivery> Take(absl::Duration patience) = 0;
  virtual bool has_backlog() const = 0;
  // Set once the call has ended and all its messages are taken.
  virtual std::optional<Status> outcome() const = 0;
};

// Thread-safe. It connects when first called and again after a failure, but does not repeat a call.
class Remote {
 public:
  explicit Remote(RemoteAddress address);
  ~Remote();

  const Endpoint& endpoint() const { return address_.endpoint; }

  StatusOr<pb::ListSourcesResponse> ListSources();
  StatusOr<pb::SourceInfo> Describe(const std::string& source);
  StatusOr<LayoutList> Layouts(const std::string& source, bool former_too = false);
  StatusOr<Position> Barrier(const std::string& source, const Cancelled& cancelled);
  StatusOr<pb::SequencePositions> Sequences(const std::string& source, const Cancelled& cancelled);
  Status Acknowledge(const std::string& source, const std::string& reader, const Position& position,
                     bool forget = false);
  // The remote must outlive the stream.
  std::unique_ptr<DeliveryStream> Follow(const pb::FollowRequest& request, Feed::Wake wake = nullptr);
  std::unique_ptr<DeliveryStream> Extract(const pb::ExtractRequest& request);

  StatusOr<uint32_t> CloseAuditFile(const std::string& source);
  StatusOr<pb::AuditFileInfo> DescribeAuditFile(const std::string& source, uint32_t afn);
  Status Notify(const pb::Notice& notice);
  // For other services: `call` makes one with this context, which has the key, and returns how it ended.
  Status WithChannel(absl::FunctionRef<grpc::Status(const std::shared_ptr<grpc::Channel>&, grpc::ClientContext&)> call);

 private:
  class Link;
  class Stream;

  const RemoteAddress address_;
  const std::unique_ptr<Link> link_;
};

// Adds a message's layouts to those seen before.
Status CollectLayouts(const pb::Delivery& message, LayoutMap& layouts);

}  // namespace dbe
