// What the Replication service serves. A host's trail, an upstream server, a cache and a filter are each a Source,
// and the last two wrap another, so a local cache over a base cache over a host is just those stacked.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "audit/frame.h"
#include "audit/layout.h"
#include "cache/catalog.h"
#include "dbenterprise/v1/replication.pb.h"

namespace dbe {

// Asked now and then during a long wait: true once the caller has gone.
using Cancelled = std::function<bool()>;

// A source's frames from some position on. One thread at a time may use it.
class Feed {
 public:
  // Called from any thread when Next may have more. It must be quick.
  using Wake = std::function<void()>;

  virtual ~Feed() = default;

  // The next frame, valid until the next call, or null; it does not wait for one. A frame may begin before the end
  // of the last, and then its earlier updates are to be skipped.
  virtual StatusOr<const Frame*> Next() = 0;
  // After a null: the audit has run out at a quiet point, as opposed to more being on its way.
  virtual bool caught_up() const = 0;
  // Includes those of the last frame.
  virtual const LayoutMap& layouts() const = 0;
  // Where the frames come from, for status.
  virtual std::string_view tier() const = 0;
};

using FeedPtr = std::unique_ptr<Feed>;

class ExtractSink {
 public:
  virtual ~ExtractSink() = default;
  virtual Status Begin(const Position& position, const LayoutList& layouts) = 0;
  virtual Status Add(const Frame& frame) = 0;
};

struct ExtractOptions {
  Cancelled cancelled;
  bool fresh = false;
  std::optional<Location> not_after;  // Only a wish: the sink checks what it gets.
  bool cached_only = false;
  std::vector<std::string> datasets;  // Empty means all.
  // Whether a cached extract with these layouts will do. Null takes any.
  std::function<bool(const LayoutList&)> accepts;

  LayoutList Chosen(LayoutList layouts) const {
    std::erase_if(layouts, [&](const LayoutPtr& layout) {
      return !datasets.empty() && std::ranges::count(datasets, layout->dataset()) == 0;
    });
    return layouts;
  }
};

struct SourceFacts {
  Position end;
  bool before_images = true;
  bool held_back = false;
  std::string audit_folder;  // Only an unfiltered host source has one.
};

// Any thread may call any method. All but Follow may wait for a network or a database.
class Source {
 public:
  enum class Freshness { kCached, kLatest, kFormerToo };  // The last is for a source with an audit folder.

  virtual ~Source() = default;

  virtual StatusOr<SourceFacts> Describe() = 0;
  virtual StatusOr<Position> Earliest() = 0;
  virtual StatusOr<LayoutList> Layouts(Freshness freshness) = 0;
  virtual StatusOr<Position> Barrier(const Cancelled& cancelled) = 0;
  // The feed gives nothing from any identity but that of `from`. The source must outlive it.
  virtual FeedPtr Follow(const Position& from, Feed::Wake wake) = 0;
  // For a source with an audit folder: frames without updates, each reaching as far as it is durable. Otherwise null.
  virtual FeedPtr FollowEnds(const Position& /*from*/, Feed::Wake /*wake*/) { return nullptr; }
  virtual Status Extract(const ExtractOptions& options, ExtractSink& sink) = 0;
  virtual StatusOr<pb::SequencePositions> Sequences(const Cancelled& cancelled) = 0;
  virtual Status Acknowledge(const Identity& identity, const NamedReader& reader) = 0;
};

using SourcePtr = std::shared_ptr<Source>;

}  // namespace dbe
