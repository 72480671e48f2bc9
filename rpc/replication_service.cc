#include "rpc/replication_service.h"

#include "audit/value_text.h"
#include "rpc/follower.h"
#include "rpc/grpc_status.h"

namespace dbe {
namespace {

class ExtractSender final : public ExtractSink {
 public:
  ExtractSender(const Offering& offering, const pb::ExtractRequest& request, grpc::ServerWriter<pb::Delivery>& stream)
      : offering_(offering), request_(request), stream_(stream), writer_(request.format()) {}

  Status Begin(const Position& position, const LayoutList& layouts) override {
    location_ = position.location;
    if (request_.has_not_after() && location_.IsPast(Location::From(request_.not_after()))) {
      return OutOfRange("there is no extract at or before {}; one taken now is at {}",
                        Location::From(request_.not_after()), location_);
    }
    if (!request_.reader().empty()) DBE_TRY(NoteReader(*offering_.source, request_.reader(), position));
    pb::Start start;
    start.set_source(offering_.name);
    position.To(start.mutable_position());
    writer_.AddStart(std::move(start));
    layouts_ = ById(layouts);
    for (const LayoutPtr& layout : layouts) writer_.AddLayout(*layout);
    return Send();
  }

  Status Add(const Frame& frame) override {
    DBE_TRY(writer_.AddFrame(frame, layouts_, {.stop = frame.header.update_count(), .reached = location_}));
    return Send();
  }

  Status Finish() {
    writer_.AddCheckpoint(location_, /*caught_up=*/false);
    writer_.Flush();
    return Send();
  }

 private:
  Status Send() {
    while (writer_.has_message()) {
      if (!stream_.Write(writer_.TakeMessage())) return absl::CancelledError("the client has gone");
    }
    return Ok();
  }

  const Offering& offering_;
  const pb::ExtractRequest& request_;
  grpc::ServerWriter<pb::Delivery>& stream_;
  DeliveryWriter writer_;
  LayoutMap layouts_;
  Location location_;
};

Cancelled WhenGone(const grpc::ServerContext* context) {
  return [context] { return context->IsCancelled(); };
}

}  // namespace

grpc::Status ReplicationService::Serve(const grpc::ServerContext& context, const std::string& source,
                                       absl::FunctionRef<Status(const Offering&)> work) const {
  return ToGrpc(gate_.Serve(context, source, work));
}

grpc::Status ReplicationService::ListSources(grpc::ServerContext* context, const pb::ListSourcesRequest*,
                                             pb::ListSourcesResponse* response) {
  const Caller caller = gate_.Identify(*context);
  for (const OfferingPtr& offering : gate_.AllOpenTo(caller)) {
    pb::ListSourcesResponse::Source& listed = *response->add_sources();
    listed.set_name(offering->name);
    if (caller.owner) listed.set_base(offering->base);
  }
  if (caller.owner || response->sources_size() > 0)
    return ToGrpc(caller.Refuse(gate_.connections().Admit(caller.peer)));
  return ToGrpc(caller.Refuse(absl::UnauthenticatedError(caller.key.empty()
                                                             ? "no key was given; give the key of a source"
                                                             : "wrong key: it opens no source from this address")));
}

grpc::Status ReplicationService::Describe(grpc::ServerContext* context, const pb::SourceRequest* request,
                                          pb::SourceInfo* response) {
  return Serve(*context, request->source(), [&](const Offering& offering) -> Status {
    DBE_ASSIGN(const SourceFacts facts, offering.source->Describe());
    DBE_ASSIGN(const Position earliest, offering.source->Earliest());
    earliest.To(response->mutable_earliest());
    facts.end.location.To(response->mutable_end());
    response->set_before_images(facts.before_images);
    response->set_held_back(facts.held_back);
    if (offering.is_hosted && IsUtf8(facts.audit_folder)) response->set_audit_folder(facts.audit_folder);
    return Ok();
  });
}

grpc::Status ReplicationService::Layouts(grpc::ServerContext* context, const pb::SourceRequest* request,
                                         grpc::ServerWriter<Layout>* stream) {
  return Serve(*context, request->source(), [&](const Offering& offering) -> Status {
    if (request->former_layouts() && (!offering.is_hosted || offering.filtered))
      return Refused("only an unfiltered host source has former layouts to give");
    DBE_ASSIGN(const LayoutList layouts,
               offering.source->Layouts(request->former_layouts() ? Source::Freshness::kFormerToo
                                                                  : Source::Freshness::kLatest));
    for (const LayoutPtr& layout : layouts) stream->Write(*layout, grpc::WriteOptions());
    return Ok();
  });
}

grpc::Status ReplicationService::Extract(grpc::ServerContext* context, const pb::ExtractRequest* request,
                                         grpc::ServerWriter<pb::Delivery>* stream) {
  return Serve(*context, request->source(), [&](const Offering& offering) -> Status {
    ExtractOptions options = {.cancelled = WhenGone(context), .fresh = request->fresh()};
    if (request->has_not_after()) options.not_after = Location::From(request->not_after());
    options.datasets.assign(request->datasets().begin(), request->datasets().end());
    ExtractSender sender(offering, *request, *stream);
    DBE_TRY(offering.source->Extract(options, sender));
    return sender.Finish();
  });
}

grpc::Status ReplicationService::Barrier(grpc::ServerContext* context, const pb::SourceRequest* request,
                                         pb::Position* response) {
  return Serve(*context, request->source(), [&](const Offering& offering) -> Status {
    DBE_ASSIGN(const Position position, offering.source->Barrier(WhenGone(context)));
    position.To(response);
    return Ok();
  });
}

grpc::Status ReplicationService::Sequences(grpc::ServerContext* context, const pb::SourceRequest* request,
                                           pb::SequencePositions* response) {
  return Serve(*context, request->source(), [&](const Offering& offering) -> Status {
    DBE_ASSIGN(*response, offering.source->Sequences(WhenGone(context)));
    return Ok();
  });
}

grpc::Status ReplicationService::Acknowledge(grpc::ServerContext* context, const pb::AcknowledgeRequest* request,
                                             pb::AcknowledgeResponse*) {
  return Serve(*context, request->source(), [&](const Offering& offering) -> Status {
    DBE_ASSIGN(const SourceFacts facts, offering.source->Describe());
    Position position = Position::From(request->position());
    if (position.identity.lineage.empty()) position.identity = facts.end.identity;
    DBE_TRY(CheckIdentity(position.identity, facts.end.identity));
    return NoteReader(*offering.source, request->reader(), position, request->forget());
  });
}

}  // namespace dbe
