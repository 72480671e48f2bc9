#include "rpc/follow_streams.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "platform/system.h"
#include "rpc/follower.h"
#include "rpc/grpc_status.h"

namespace dbe {
namespace {

constexpr absl::Duration kClockTick = absl::Milliseconds(500);
constexpr absl::Duration kKeyCheckInterval = absl::Seconds(1);
constexpr absl::Duration kStalledAfter = absl::Seconds(5);

}  // namespace

class FollowStreams::Stream : public std::enable_shared_from_this<Stream> {
 public:
  // What gRPC hands back when an operation ends. The owner keeps the stream until all have come.
  struct Completion {
    Stream* stream;
    void (Stream::*handle)(bool succeeded);
  };

  explicit Stream(FollowStreams& owner) : owner_(owner), responder_(&context_) {}

  void AwaitCall() {
    context_.AsyncNotifyWhenDone(&on_done_);
    owner_.service_.RequestFollow(&context_, &request_, &responder_, &owner_.queue_, &owner_.queue_, &on_call_);
  }

  void Wake() {
    if (wakes_.fetch_add(1) == 0) owner_.Schedule(shared_from_this());
  }

  void WakeIfDue(absl::Time now) {
    if (absl::ToUnixMicros(now) >= due_micros_) Wake();
  }

  // On a pool thread. Wakes that come meanwhile put the stream at the back of the queue.
  void Run() {
    const int seen = wakes_;
    Step();
    if (wakes_.fetch_sub(seen) != seen) owner_.Schedule(shared_from_this());
  }

  void Report(pb::ProcessReport& report) const {
    const std::lock_guard lock(report_mutex_);
    if (client_.source().empty()) return;
    pb::ProcessReport::Client& client = *report.add_clients() = client_;
    const bool stalled = operating_ && absl::Now() - last_write_ > kStalledAfter;
    client.set_state(stalled ? "stalled" : owner_.pace_ != Pace::kRun ? "paused" : busy_ ? "reading" : "idle");
  }

 private:
  void Called(bool arrived) {
    if (!arrived) return;
    {
      const std::lock_guard lock(owner_.mutex_);
      owner_.streams_[this] = shared_from_this();
    }
    owner_.AwaitCall();
    caller_ = owner_.gate_.Identify(context_);
    StatusOr<Pass> pass = owner_.gate_.Open(caller_, request_.source());
    refusal_ = pass.status();
    if (!pass.ok()) return Operated(true);
    pass_ = *std::move(pass);
    // Opening may wait for an upstream server, which must not hold up the pool.
    std::thread([self = shared_from_this()] { self->Open(); }).detach();
  }

  void Open() {
    const Offering& offering = *pass_.offering;
    auto follower = Follower::Open(
        offering.name, *offering.source, offering.checkpoint, request_, [this] { return done_.load(); },
        [this] { Wake(); });
    refusal_ = caller_.Outcome(offering, follower.status());
    if (follower.ok()) follower_ = *std::move(follower);
    Operated(true);
  }

  // A client whose key has been replaced comes back with the new one.
  bool StillWelcome(absl::Time now) {
    if (now >= next_key_check_ && owner_.gate_.StillOpens(caller_, *pass_.offering))
      next_key_check_ = now + kKeyCheckInterval;
    return now < next_key_check_ && owner_.gate_.StillOffers(pass_.offering);
  }

  // A write fails only when the call is over, which Done tells.
  void Operated(bool succeeded) {
    if (!succeeded) finishing_ = true;
    operating_ = false;
    Wake();
  }

  void Done(bool /*succeeded*/) {
    done_ = true;
    Wake();
  }

  void Step() {
    if (operating_) return;
    if (done_) {
      follower_.reset();
      pass_.seat.reset();
      return owner_.Forget(this);
    }
    if (finishing_) return;
    if (!follower_) return Finish(refusal_);
    const absl::Time now = absl::Now();
    const Pace pace = StillWelcome(now) ? owner_.pace_.load() : Pace::kStopAtQuietPoint;
    const std::optional<pb::Delivery> message = follower_->Next(pace, now);
    due_micros_ = absl::ToUnixMicros(follower_->next_due());
    NoteProgress(now);
    if (message) {
      operating_ = true;
      responder_.Write(*message, &on_operated_);
    } else if (const std::optional<Status>& outcome = follower_->outcome()) {
      Finish(caller_.Outcome(*pass_.offering, *outcome));
    }
  }

  void Finish(const Status& status) {
    finishing_ = true;
    operating_ = true;
    responder_.Finish(ToGrpc(status), &on_operated_);
  }

  void NoteProgress(absl::Time now) {
    const std::lock_guard lock(report_mutex_);
    if (client_.source().empty()) {
      client_.set_source(pass_.offering->name);
      client_.set_reader(request_.reader());
      client_.set_address(caller_.peer.host);
      *client_.mutable_checkpoint() = follower_->policy();
    }
    client_.mutable_served_from()->assign(follower_->tier());
    follower_->position().To(client_.mutable_location());
    busy_ = follower_->has_more();
    last_write_ = now;
  }

  FollowStreams& owner_;
  grpc::ServerContext context_;
  pb::FollowRequest request_;
  grpc::ServerAsyncWriter<pb::Delivery> responder_;

  Completion on_call_ = {this, &Stream::Called};
  Completion on_operated_ = {this, &Stream::Operated};
  Completion on_done_ = {this, &Stream::Done};

  std::atomic<int> wakes_ = 0;          // Not 0 while the stream is queued or running.
  std::atomic<bool> operating_ = true;  // Opening, writing or finishing.
  std::atomic<bool> finishing_ = false;
  std::atomic<bool> done_ = false;
  std::atomic<int64_t> due_micros_ = INT64_MAX;

  // For Open, and after it for Step.
  Caller caller_;
  Pass pass_;
  absl::Time next_key_check_;
  Status refusal_;
  std::unique_ptr<Follower> follower_;

  mutable std::mutex report_mutex_;
  pb::ProcessReport::Client client_;  // Guarded by report_mutex_, as are the next two.
  bool busy_ = false;
  absl::Time last_write_;
};

FollowStreams::FollowStreams(const Gate& gate, ReplicationService& service, grpc::ServerCompletionQueue& queue)
    : gate_(gate), service_(service), queue_(queue) {
  AwaitCall();
  completions_ = std::jthread([this] {
    void* tag = nullptr;
    bool succeeded = false;
    while (queue_.Next(&tag, &succeeded)) {
      const auto* completion = static_cast<const Stream::Completion*>(tag);
      std::invoke(completion->handle, completion->stream->shared_from_this(), succeeded);
    }
  });
  clock_ = std::jthread([this](const std::stop_token& stop) {
    while (SleepUnlessStopped(stop, kClockTick)) {
      const absl::Time now = absl::Now();
      for (const StreamPtr& stream : All()) stream->WakeIfDue(now);
    }
  });
  for (unsigned i = 0; i < std::clamp(std::thread::hardware_concurrency(), 2U, 8U); ++i) {
    pool_.emplace_back(std::bind_front(&FollowStreams::Work, this));
  }
}

FollowStreams::~FollowStreams() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  WaitUntilAllEnd(absl::Hours(1));
  queue_.Shutdown();
}

void FollowStreams::AwaitCall() {
  const std::lock_guard lock(mutex_);
  if (closing_) return;
  awaited_ = std::make_shared<Stream>(*this);
  awaited_->AwaitCall();
}

void FollowStreams::Schedule(StreamPtr stream) {
  {
    const std::lock_guard lock(mutex_);
    runnable_.push_back(std::move(stream));
  }
  work_arrived_.notify_one();
}

void FollowStreams::Forget(Stream* stream) {
  const std::lock_guard lock(mutex_);
  streams_.erase(stream);
  stream_ended_.notify_all();
}

std::vector<FollowStreams::StreamPtr> FollowStreams::All() const {
  const std::lock_guard lock(mutex_);
  std::vector<StreamPtr> all;
  all.reserve(streams_.size());
  for (const auto& [address, stream] : streams_) all.push_back(stream);
  return all;
}

void FollowStreams::Work(const std::stop_token& stop) {
  while (true) {
    StreamPtr stream;
    {
      std::unique_lock lock(mutex_);
      if (!work_arrived_.wait(lock, stop, [&] { return !runnable_.empty(); })) return;
      stream = std::move(runnable_.front());
      runnable_.pop_front();
    }
    stream->Run();
  }
}

void FollowStreams::SetPace(Pace pace) {
  pace_ = pace;
  for (const StreamPtr& stream : All()) stream->Wake();
}

bool FollowStreams::WaitUntilAllEnd(absl::Duration patience) {
  std::unique_lock lock(mutex_);
  return stream_ended_.wait_for(lock, absl::ToChronoMilliseconds(patience), [&] { return streams_.empty(); });
}

void FollowStreams::Report(pb::ProcessReport& report) const {
  for (const StreamPtr& stream : All()) stream->Report(report);
}

}  // namespace dbe
