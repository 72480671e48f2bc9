#include "rpc/remote.h"

#include <grpcpp/grpcpp.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "audit/record.h"
#include "config/run_folder.h"
#include "dbenterprise/v1/control.grpc.pb.h"
#include "dbenterprise/v1/replication.grpc.pb.h"
#include "rpc/grpc_status.h"
#include "rpc/tls.h"

namespace dbe {
namespace {

using Channel = std::shared_ptr<grpc::Channel>;

constexpr auto kShortCallLimit = std::chrono::seconds(30);
constexpr auto kCancelCheckInterval = std::chrono::milliseconds(100);
constexpr int kPingIntervalMs = 10'000;
constexpr int kPingTimeoutMs = 20'000;
constexpr size_t kReadAheadBytes = 2 << 20;
constexpr size_t kMessageOverheadBytes = 512;

pb::SourceRequest RequestFor(const std::string& source) {
  pb::SourceRequest request;
  request.set_source(source);
  return request;
}

}  // namespace

StatusOr<RemoteAddress> WithOwnerAccess(const Config& config, RemoteAddress address) {
  for (const ListenConfig* own : {&config.director.listen, config.host ? &config.host->listen : nullptr}) {
    if (own == nullptr || own->endpoint.ForDialing() != address.endpoint.ForDialing()) continue;
    // Without sources, this configuration starts no director, and the port may be a stranger's.
    if (own == &config.director.listen && config.sources.empty()) continue;
    if (address.key.empty()) {
      DBE_ASSIGN(address.key, RunFolder(config).OwnerToken());
    }
    if (own->client_ca && !address.identity) address.identity = own->tls;
    if (own->tls && !address.ca) {
      address.ca = own->tls->certificate;
      address.pinned = true;
    }
  }
  return address;
}

class Remote::Link {
 public:
  explicit Link(const RemoteAddress& address) : address_(address) {}

  // Gives `context` the key.
  StatusOr<Channel> Prepare(grpc::ClientContext& context) {
    DBE_ASSIGN(const std::string key, address_.key.RevealKey());
    if (!key.empty()) context.AddMetadata(kKeyMetadata, std::string(kKeyPrefix) + key);
    const std::lock_guard lock(mutex_);
    if (!channel_) {
      DBE_ASSIGN(channel_, Connect());
    }
    return channel_;
  }

  Status Outcome(const Channel& channel, const grpc::Status& result) {
    if (result.ok()) return Ok();
    const grpc::StatusCode code = result.error_code();
    if (code == grpc::UNIMPLEMENTED)
      return Refused("the server at {} does not offer this call", address_.endpoint.ToString());
    const bool link_failed =
        code == grpc::CANCELLED || code == grpc::DEADLINE_EXCEEDED || code == grpc::INTERNAL || code == grpc::UNKNOWN ||
        (code == grpc::UNAVAILABLE && !address_.in_process && channel->GetState(false) != GRPC_CHANNEL_READY);
    if (!link_failed) return FromGrpc(result);
    // gRPC would wait ever longer before it connects again; callers have their own pace.
    const std::lock_guard lock(mutex_);
    if (channel_ == channel) channel_.reset();
    const std::string& detail = result.error_message();
    const size_t cause = detail.rfind(": ");
    return Unavailable("cannot reach {} ({}); check that the server runs there{}", address_.endpoint.ToString(),
                       cause == std::string::npos ? detail : detail.substr(cause + 2),
                       detail.contains("refused") ? ""
                       : address_.ca ? " with a certificate that the CA covers, and whether it wants one from clients"
                                     : ", or give a CA if it has TLS");
  }

  // Without `cancelled`, the call has a time limit.
  template <typename Service, typename Response, typename Request, typename Method>
  StatusOr<Response> Call(Method method, const Request& request, const Cancelled& cancelled = nullptr) {
    grpc::ClientContext context;
    if (!cancelled) context.set_deadline(std::chrono::system_clock::now() + kShortCallLimit);
    DBE_ASSIGN(const Channel channel, Prepare(context));
    typename Service::Stub stub(channel);
    grpc::CompletionQueue queue;
    Response response;
    grpc::Status result;
    const auto call = (stub.*method)(&context, request, &queue);
    call->Finish(&response, &result, nullptr);
    void* tag = nullptr;
    bool ok = false;
    while (queue.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kCancelCheckInterval) ==
           grpc::CompletionQueue::TIMEOUT) {
      if (cancelled && cancelled()) context.TryCancel();
    }
    if (!result.ok() && cancelled && cancelled()) return absl::CancelledError("interrupted");
    DBE_TRY(Outcome(channel, result));
    return response;
  }

 private:
  StatusOr<Channel> Connect() const {
    if (address_.in_process) return address_.in_process;
    SilenceGrpcLog();
    DBE_ASSIGN(const auto credentials, CredentialsFor(address_));
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // A key goes to the address given and to no other.
    arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    const Endpoint endpoint =
        address_.ca && address_.endpoint.host == "localhost" ? address_.endpoint : address_.endpoint.ForDialing();
    return grpc::CreateCustomChannel("dns:///" + endpoint.ToString(), credentials, arguments);
  }

  const RemoteAddress& address_;
  std::mutex mutex_;
  Channel channel_;  // Guarded by mutex_.
};

class Remote::Stream final : public DeliveryStream {
 public:
  template <typename Request, typename Method>
  Stream(Link& link, Method method, const Request& request, Feed::Wake wake)
      : wake_(std::move(wake)), thread_([this, &link, method, request](const std::stop_token& stop) {
          const StatusOr<Channel> channel = link.Prepare(context_);
          if (!channel.ok()) return End(channel.status());
          pb::Replication::Stub stub(*channel);
          const std::stop_callback cancel(stop, [this] { context_.TryCancel(); });
          const auto reader = (stub.*method)(&context_, request);
          const Status read = ReadAll(*reader, stop);
          if (!read.ok()) context_.TryCancel();
          const grpc::Status result = reader->Finish();
          if (!stop.stop_requested()) End(read.ok() ? link.Outcome(*channel, result) : read);
        }) {}

  std::optional<pb::Delivery> Take(absl::Duration patience) override {
    std::unique_lock lock(mutex_);
    if (patience > absl::ZeroDuration()) {
      changed_.wait_for(lock, absl::ToChronoMicroseconds(patience), [&] { return !messages_.empty() || outcome_; });
    }
    if (messages_.empty()) return std::nullopt;
    pb::Delivery message = std::move(messages_.front());
    messages_.pop_front();
    if (std::exchange(held_bytes_, held_bytes_ - Cost(message)) >= kReadAheadBytes) changed_.notify_all();
    return message;
  }

  bool has_backlog() const override {
    const std::lock_guard lock(mutex_);
    return !messages_.empty();
  }

  std::optional<Status> outcome() const override {
    const std::lock_guard lock(mutex_);
    return messages_.empty() ? outcome_ : std::nullopt;
  }

 private:
  static size_t Cost(const pb::Delivery& message) {
    return message.frames().size() + kMessageOverheadBytes * (1 + message.checkpoints_size() / 8);
  }

  Status ReadAll(grpc::ClientReader<pb::Delivery>& reader, const std::stop_token& stop) {
    std::string pieces;
    for (pb::Delivery message; reader.Read(&message); message.Clear()) {
      if (message.frames_incomplete() || !pieces.empty()) {
        pieces += message.frames();
        message.clear_frames();
        // The first piece tells the frame's size.
        DBE_ASSIGN(const size_t size, RecordSize(pieces));
        if (message.frames_incomplete() && pieces.size() >= size) return DataLoss("a frame goes on past its end");
        if (!message.frames_incomplete()) message.set_frames(std::exchange(pieces, {}));
      }
      {
        std::unique_lock lock(mutex_);
        if (!changed_.wait(lock, stop, [&] { return held_bytes_ < kReadAheadBytes; })) break;
        held_bytes_ += Cost(message);
        messages_.push_back(std::move(message));
      }
      Announce();
    }
    return Ok();
  }

  void End(const Status& status) {
    {
      const std::lock_guard lock(mutex_);
      outcome_ = status;
    }
    Announce();
  }

  void Announce() {
    changed_.notify_all();
    if (wake_) wake_();
  }

  const Feed::Wake wake_;
  grpc::ClientContext context_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<pb::Delivery> messages_;  // Guarded by mutex_, as are the next two.
  size_t held_bytes_ = 0;
  std::optional<Status> outcome_;
  std::jthread thread_;
};

Remote::Remote(RemoteAddress address) : address_(std::move(address)), link_(std::make_unique<Link>(address_)) {}

Remote::~Remote() = default;

StatusOr<pb::ListSourcesResponse> Remote::ListSources() {
  return link_->Call<pb::Replication, pb::ListSourcesResponse>(&pb::Replication::Stub::AsyncListSources,
                                                               pb::ListSourcesRequest());
}

StatusOr<pb::SourceInfo> Remote::Describe(const std::string& source) {
  return link_->Call<pb::Replication, pb::SourceInfo>(&pb::Replication::Stub::AsyncDescribe, RequestFor(source));
}

StatusOr<LayoutList> Remote::Layouts(const std::string& source, bool former_too) {
  pb::SourceRequest request = RequestFor(source);
  request.set_former_layouts(former_too);
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kShortCallLimit);
  DBE_ASSIGN(const Channel channel, link_->Prepare(context));
  pb::Replication::Stub stub(channel);
  const auto reader = stub.Layouts(&context, request);
  LayoutList layouts;
  for (Layout layout; reader->Read(&layout);) layouts.push_back(Share(layout));
  DBE_TRY(link_->Outcome(channel, reader->Finish()));
  for (const LayoutPtr& layout : layouts) DBE_TRY(CheckLayout(*layout));
  return layouts;
}

StatusOr<Position> Remote::Barrier(const std::string& source, const Cancelled& cancelled) {
  DBE_ASSIGN(const pb::Position position, link_->Call<pb::Replication, pb::Position>(
                                              &pb::Replication::Stub::AsyncBarrier, RequestFor(source), cancelled));
  return Position::From(position);
}

StatusOr<pb::SequencePositions> Remote::Sequences(const std::string& source, const Cancelled& cancelled) {
  return link_->Call<pb::Replication, pb::SequencePositions>(&pb::Replication::Stub::AsyncSequences, RequestFor(source),
                                                             cancelled);
}

Status Remote::Acknowledge(const std::string& source, const std::string& reader, const Position& position,
                           bool forget) {
  pb::AcknowledgeRequest request;
  request.set_source(source);
  request.set_reader(reader);
  request.set_forget(forget);
  position.To(request.mutable_position());
  return link_->Call<pb::Replication, pb::AcknowledgeResponse>(&pb::Replication::Stub::AsyncAcknowledge, request)
      .status();
}

std::unique_ptr<DeliveryStream> Remote::Follow(const pb::FollowRequest& request, Feed::Wake wake) {
  return std::make_unique<Stream>(*link_, &pb::Replication::Stub::Follow, request, std::move(wake));
}

std::unique_ptr<DeliveryStream> Remote::Extract(const pb::ExtractRequest& request) {
  return std::make_unique<Stream>(*link_, &pb::Replication::Stub::Extract, request, nullptr);
}

StatusOr<uint32_t> Remote::CloseAuditFile(const std::string& source) {
  DBE_ASSIGN(const pb::ClosedAuditFile closed,
             link_->Call<pb::HostControl, pb::ClosedAuditFile>(&pb::HostControl::Stub::AsyncCloseAuditFile,
                                                               RequestFor(source), [] { return false; }));
  return closed.afn();
}

StatusOr<pb::AuditFileInfo> Remote::DescribeAuditFile(const std::string& source, uint32_t afn) {
  pb::AuditFileRequest request;
  request.set_source(source);
  request.set_afn(afn);
  return link_->Call<pb::HostControl, pb::AuditFileInfo>(&pb::HostControl::Stub::AsyncDescribeAuditFile, request);
}

Status Remote::WithChannel(absl::FunctionRef<grpc::Status(const Channel&, grpc::ClientContext&)> call) {
  grpc::ClientContext context;
  DBE_ASSIGN(const Channel channel, link_->Prepare(context));
  return link_->Outcome(channel, call(channel, context));
}

Status Remote::Notify(const pb::Notice& notice) {
  return link_->Call<pb::Notification, pb::NotifyResponse>(&pb::Notification::Stub::AsyncNotify, notice).status();
}

Status CollectLayouts(const pb::Delivery& message, LayoutMap& layouts) {
  for (const Layout& layout : message.layouts()) {
    DBE_TRY(CheckLayout(layout));
    layouts[layout.id()] = Share(layout);
  }
  return Ok();
}

}  // namespace dbe
