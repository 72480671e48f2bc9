#include "rpc/follower.h"

#include <absl/time/clock.h>

#include "audit/record.h"
#include "tests/support/frames.h"

namespace dbe {
namespace {

class OneFrameFeed final : public Feed {
 public:
  explicit OneFrameFeed(std::string bytes) : bytes_(std::move(bytes)) {}

  StatusOr<const Frame*> Next() override {
    if (std::exchange(given_, true)) return nullptr;
    DBE_TRY(frame_.Parse(bytes_));
    return &frame_;
  }
  bool caught_up() const override { return true; }
  const LayoutMap& layouts() const override { return layouts_; }
  std::string_view tier() const override { return "test"; }

 private:
  const std::string bytes_;
  const LayoutMap layouts_ = ById({NumbersLayout()});
  Frame frame_;
  bool given_ = false;
};

TEST(Follower, ServesFramesAndPlacesCheckpointsWithoutDecodingABody) {
  Batch merged = Block({1, 1, 0}, {1, 2, 3});
  merged.Append(Block(merged.end, {4, 5}));
  std::string stored;
  AppendRecord(Encoded(merged)->frame.header, "not a body that anything could decode", stored);
  pb::Start start;
  Position{{}, {1, 1, 1}}.To(start.mutable_position());
  start.mutable_checkpoint()->set_every_quiet_point(true);
  pb::FollowRequest request;
  request.set_format(pb::FORMAT_FRAMES);

  const pb::Delivery sent = Follower(std::make_unique<OneFrameFeed>(stored), start, request)
                                .Next(Pace::kRun, absl::Now())
                                .value_or(pb::Delivery());

  EXPECT_EQ(sent.frames(), stored);
  EXPECT_EQ(sent.skip(), 1);
  EXPECT_EQ(sent.update_count(), 4);
  ASSERT_EQ(sent.checkpoints_size(), 2);
  EXPECT_EQ(sent.checkpoints(0).after_updates(), 2);
  EXPECT_EQ(Location::From(sent.checkpoints(0).location()), (Location{1, 1, 3}));
  EXPECT_EQ(Location::From(sent.checkpoints(1).location()), (Location{1, 2, 2}));
}

TEST(Checkpointer, SecondsCountFromTheFirstWorkAfterACheckpoint) {
  pb::CheckpointPolicy policy;
  policy.set_seconds(5);
  Checkpointer checkpointer(policy, {1, 1, 0}, {});
  const auto checkpoints_at = [&](int seconds) {
    return checkpointer.Plan(Encoded(Block(checkpointer.position(), {1}))->frame, absl::FromUnixSeconds(seconds))
        .checkpoints.size();
  };
  EXPECT_EQ(checkpoints_at(100), 0);
  EXPECT_EQ(checkpoints_at(104), 0);
  EXPECT_EQ(checkpoints_at(105), 1);
  EXPECT_EQ(checkpoints_at(900), 0);
  EXPECT_EQ(checkpoints_at(905), 1);
}

}  // namespace
}  // namespace dbe
