#include "transfer/remote_end.h"

#include <grpcpp/channel.h>

#include "dbenterprise/v1/transfer.grpc.pb.h"

namespace dbe {
namespace {

class RemoteEnd final : public FileEnd {
 public:
  RemoteEnd(Remote& host, pb::SharedPlace place) : host_(host), place_(std::move(place)) {}

  StatusOr<std::vector<pb::Entry>> List(bool deep) override {
    pb::ListRequest request;
    *request.mutable_place() = place_;
    request.set_deep(deep);
    std::vector<pb::Entry> entries;
    DBE_TRY(Call([&](pb::Transfer::Stub& stub, grpc::ClientContext& context, Status&) {
      const auto stream = stub.List(&context, request);
      for (pb::Entries message; stream->Read(&message);)
        entries.insert(entries.end(), message.entries().begin(), message.entries().end());
      return stream->Finish();
    }));
    return entries;
  }

  Status Send(std::span<const pb::Entry> entries, TakePieces take) override {
    pb::GetRequest request;
    *request.mutable_place() = place_;
    request.mutable_entries()->Assign(entries.begin(), entries.end());
    return Call([&](pb::Transfer::Stub& stub, grpc::ClientContext& context, Status& own) {
      const auto stream = stub.Get(&context, request);
      for (pb::Pieces message; own.ok() && stream->Read(&message);) own = take(message);
      if (!own.ok()) context.TryCancel();
      return stream->Finish();
    });
  }

  Status Receive(absl::FunctionRef<Status(TakePieces)> send) override {
    return Call([&](pb::Transfer::Stub& stub, grpc::ClientContext& context, Status& own) {
      pb::PutResponse response;
      const auto stream = stub.Put(&context, &response);
      pb::PutRequest request;
      *request.mutable_place() = place_;
      bool cut = false;
      own = send([&](pb::Pieces& message) {
        request.mutable_pieces()->Swap(&message);
        cut = !stream->Write(request);
        return cut ? absl::CancelledError() : Ok();
      });
      if (cut) own = Ok();  // The call's end says why.
      stream->WritesDone();
      return stream->Finish();
    });
  }

 private:
  // A failure at this end, which `call` sets, comes before the call's own.
  Status Call(absl::FunctionRef<grpc::Status(pb::Transfer::Stub&, grpc::ClientContext&, Status&)> call) {
    Status own;
    const Status status =
        host_.WithChannel([&](const std::shared_ptr<grpc::Channel>& channel, grpc::ClientContext& context) {
          pb::Transfer::Stub stub(channel);
          return call(stub, context, own);
        });
    return own.ok() ? Within("host", status) : own;
  }

  Remote& host_;
  const pb::SharedPlace place_;
};

}  // namespace

std::unique_ptr<FileEnd> MakeRemoteEnd(Remote& host, pb::SharedPlace place) {
  return std::make_unique<RemoteEnd>(host, std::move(place));
}

}  // namespace dbe
