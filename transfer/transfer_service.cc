#include "transfer/transfer_service.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include "dbenterprise/v1/transfer.grpc.pb.h"
#include "platform/log.h"
#include "platform/text.h"
#include "rpc/grpc_status.h"
#include "transfer/local_end.h"

namespace dbe {
namespace {

Status Written(bool succeeded) { return succeeded ? Ok() : absl::CancelledError("the client has gone"); }

class TransferService final : public pb::Transfer::Service {
 public:
  TransferService(const Gate& gate, const HostConfig& host) : gate_(gate), host_(host) {}

  grpc::Status List(grpc::ServerContext* context, const pb::ListRequest* request,
                    grpc::ServerWriter<pb::Entries>* stream) override {
    return Serve(*context, request->place(), /*writes=*/false, [&](FileEnd& end) -> Status {
      constexpr int kEntriesAMessage = 500;
      DBE_ASSIGN(std::vector<pb::Entry> entries, end.List(request->deep()));
      pb::Entries message;
      for (pb::Entry& entry : entries) {
        *message.add_entries() = std::move(entry);
        if (message.entries_size() == kEntriesAMessage) DBE_TRY(Written(stream->Write(std::exchange(message, {}))));
      }
      return Written(stream->Write(message));
    });
  }

  grpc::Status Get(grpc::ServerContext* context, const pb::GetRequest* request,
                   grpc::ServerWriter<pb::Pieces>* stream) override {
    return Serve(*context, request->place(), /*writes=*/false, [&](FileEnd& end) {
      return end.Send(std::vector(request->entries().begin(), request->entries().end()),
                      [&](pb::Pieces& message) { return Written(stream->Write(message)); });
    });
  }

  grpc::Status Put(grpc::ServerContext* context, grpc::ServerReader<pb::PutRequest>* stream,
                   pb::PutResponse* /*response*/) override {
    pb::PutRequest request;
    stream->Read(&request);
    return Serve(*context, pb::SharedPlace(request.place()), /*writes=*/true, [&](FileEnd& end) {
      return end.Receive([&](TakePieces take) -> Status {
        do {
          DBE_TRY(take(*request.mutable_pieces()));
        } while (stream->Read(&request));
        return Ok();
      });
    });
  }

 private:
  grpc::Status Serve(const grpc::ServerContext& context, const pb::SharedPlace& place, bool writes,
                     absl::FunctionRef<Status(FileEnd&)> work) const {
    const Caller caller = gate_.Identify(context);
    const StatusOr<Pass> pass = gate_.Open(caller, place.source());
    if (!pass.ok()) return ToGrpc(pass.status());
    const auto& shares = host_.sources.at(pass->offering->name).shares;
    const auto share = shares.find(Lower(place.share()));
    const std::string shown = absl::CEscape(place.share().substr(0, 64));
    if (share == shares.end()) {
      const std::string names =
          absl::StrJoin(shares, ", ", [](std::string* out, const auto& entry) { *out += entry.first; });
      return ToGrpc(caller.Refuse(Error(StatusCode::kPermissionDenied, "{} has no share \"{}\"; it has {}",
                                        pass->offering->name, shown, shares.empty() ? "none" : names)));
    }
    if (writes && !share->second.writable)
      return ToGrpc(caller.Refuse(Error(StatusCode::kPermissionDenied, "the share {} is not writable", shown)));
    const StatusOr<std::unique_ptr<FileEnd>> end = OpenLocalEnd(share->second.folder, place.path());
    const Status status = end.ok() ? work(**end) : end.status();
    if (absl::IsInvalidArgument(status))
      LogWarning("refused {}: {}", caller.peer.host, absl::CEscape(status.message()));
    return ToGrpc(status);
  }

  const Gate& gate_;
  const HostConfig& host_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeTransferService(const Gate& gate, const HostConfig& host) {
  return std::make_unique<TransferService>(gate, host);
}

}  // namespace dbe
