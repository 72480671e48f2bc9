#pragma once

#include <memory>
#include <string>

#include "rpc/remote.h"

namespace dbe {

// A source of an upstream server.
class RemoteSource final : public Source {
 public:
  // Readers are passed on as `reader_prefix` plus their name.
  RemoteSource(RemoteAddress address, std::string name, std::string reader_prefix)
      : remote_(std::move(address)), name_(std::move(name)), reader_prefix_(std::move(reader_prefix)) {}

  StatusOr<SourceFacts> Describe() override;
  StatusOr<Position> Earliest() override;
  StatusOr<LayoutList> Layouts(Freshness freshness) override;
  StatusOr<Position> Barrier(const Cancelled& cancelled) override;
  FeedPtr Follow(const Position& from, Feed::Wake wake) override;
  Status Extract(const ExtractOptions& options, ExtractSink& sink) override;
  StatusOr<pb::SequencePositions> Sequences(const Cancelled& cancelled) override;
  Status Acknowledge(const Identity& identity, const NamedReader& reader) override;

  FeedPtr FollowEnds(const Position& from, Feed::Wake wake) override;

  Remote& remote() { return remote_; }
  const std::string& name() const { return name_; }

 private:
  FeedPtr OpenFeed(const Position& from, Feed::Wake wake, bool ends_only);

  Remote remote_;
  const std::string name_;
  const std::string reader_prefix_;
};

// Runs an Extract call into `sink`.
Status ReadExtract(Remote& remote, pb::ExtractRequest request, const Cancelled& cancelled, ExtractSink& sink);

}  // namespace dbe
