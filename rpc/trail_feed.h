#pragma once

#include <string>

#include "cache/trail_reader.h"
#include "platform/file_watch.h"
#include "rpc/source.h"

namespace dbe {

// Stored frames as they are. It is woken when the trail's writer publishes or dies.
class TrailFeed final : public Feed {
 public:
  TrailFeed(const TrailFolder& folder, const Position& from, std::string tier, Wake wake)
      : watch_(folder.TipFile(), std::move(wake)), reader_(folder, from), tier_(std::move(tier)) {}

  StatusOr<const Frame*> Next() override {
    StatusOr<const Frame*> frame = reader_.Next();
    // A watch that had lapsed may have missed a publication.
    if (frame.ok() && *frame == nullptr && watch_.Renew()) frame = reader_.Next();
    if (frame.ok() && *frame == nullptr && must_stay_ && !reader_.end())
      return Unavailable("the audit is being started anew");
    return frame;
  }
  bool caught_up() const override { return reader_.AtEnd(); }
  const LayoutMap& layouts() const override { return reader_.layouts(); }
  std::string_view tier() const override { return tier_; }

  // For a trail with nothing behind it: the client reconnects, and learns why its position no longer holds.
  void FailIfStartedAnew() { must_stay_ = true; }
  TrailReader& reader() { return reader_; }

 private:
  FileWatch watch_;
  TrailReader reader_;
  std::string tier_;
  bool must_stay_ = false;
};

}  // namespace dbe
