#pragma once

#include "dbenterprise/v1/replication.grpc.pb.h"
#include "rpc/gate.h"

namespace dbe {

// The calls that end by themselves, each on a thread of gRPC's. Follow is left to FollowStreams.
class ReplicationService final : public pb::Replication::WithAsyncMethod_Follow<pb::Replication::Service> {
 public:
  explicit ReplicationService(const Gate& gate) : gate_(gate) {}

  grpc::Status ListSources(grpc::ServerContext* context, const pb::ListSourcesRequest* request,
                           pb::ListSourcesResponse* response) override;
  grpc::Status Describe(grpc::ServerContext* context, const pb::SourceRequest* request,
                        pb::SourceInfo* response) override;
  grpc::Status Layouts(grpc::ServerContext* context, const pb::SourceRequest* request,
                       grpc::ServerWriter<Layout>* stream) override;
  grpc::Status Extract(grpc::ServerContext* context, const pb::ExtractRequest* request,
                       grpc::ServerWriter<pb::Delivery>* stream) override;
  grpc::Status Barrier(grpc::ServerContext* context, const pb::SourceRequest* request, pb::Position* response) override;
  grpc::Status Sequences(grpc::ServerContext* context, const pb::SourceRequest* request,
                         pb::SequencePositions* response) override;
  grpc::Status Acknowledge(grpc::ServerContext* context, const pb::AcknowledgeRequest* request,
                           pb::AcknowledgeResponse* response) override;

 private:
  grpc::Status Serve(const grpc::ServerContext& context, const std::string& source,
                     absl::FunctionRef<Status(const Offering&)> work) const;

  const Gate& gate_;
};

}  // namespace dbe
