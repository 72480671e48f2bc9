// dbclient tail.
#include "audit/json.h"
#include "cli/output.h"
#include "cli/policy_json.h"
#include "client/commands.h"
#include "client/envelopes.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr size_t kOutputBytes = 64 << 10;

class Printer final : public Consumer {
 public:
  enum class Format { kJson, kDebezium, kCount };

  Printer(Format format, bool checkpoints, std::string source)
      : format_(format), prints_checkpoints_(checkpoints), envelopes_(std::move(source)) {}

  Status Start(const pb::Start& start) override {
    if (!prints_checkpoints_) return Ok();
    return Line([&] {
      out_.Key("type").Text("start");
      out_.Key("source").Text(start.source());
      WritePolicy(start.checkpoint(), out_.Key("checkpoint"));
    });
  }

  Status Take(const Batch& batch, std::span<const Update> updates) override {
    count_ += std::ranges::count_if(updates, [](const Update& update) { return update.type <= UpdateType::kPurge; });
    if (format_ == Format::kCount) return Ok();
    CommitTimes times(batch);
    for (const Update& update : updates) {
      if (format_ == Format::kJson) {
        DBE_TRY(Line([&] { out_.UpdateMembers(batch, update); }));
        continue;
      }
      for (const Envelopes::Event& event : Envelopes::EventsOf(batch, update)) {
        DBE_TRY(Line(
            [&] { envelopes_.ValueMembers(batch, update, event, times.Of(&update - batch.updates.data()), out_); }));
      }
    }
    return Ok();
  }

  Status Commit(const Position& position) override {
    if (prints_checkpoints_ && std::exchange(last_checkpoint_, position.location) != position.location) {
      DBE_TRY(Line([&] {
        out_.Key("type").Text("checkpoint");
        out_.Key("location").Text(position.location.ToString());
      }));
    }
    // The server is told of a commit, so what came before must have left.
    return Pause();
  }

  Status Pause() override {
    Status status = out_.text().empty() ? Ok() : WriteOutput(out_.text());
    out_.Clear();
    return status;
  }

  uint64_t count() const { return count_; }

 private:
  template <typename Members>
  Status Line(Members members) {
    out_.Object(members);
    out_.EndLine();
    return out_.text().size() < kOutputBytes ? Ok() : Pause();
  }

  const Format format_;
  const bool prints_checkpoints_;
  const Envelopes envelopes_;
  JsonLines out_;
  uint64_t count_ = 0;
  Location last_checkpoint_;
};

Status Read(Subscription& subscription, const std::string& from, Printer& printer) {
  StatusOr<Position> start = Position();
  if (from != "latest" && from != "earliest" && from != "clone") {
    const StatusOr<Location> location = Location::Parse(from);
    if (!location.ok()) return Invalid("--from takes latest, earliest, clone, or a location such as 3:121:5");
    start->location = *location;
  }
  DBE_TRY(subscription.Begin());
  if (from == "latest") start = subscription.Latest();
  if (from == "earliest") start = subscription.Earliest();
  if (from == "clone") start = subscription.Clone(printer);
  return start.ok() ? subscription.Follow(*start, printer) : start.status();
}

}  // namespace

Status Tail(Remote& remote, const FollowFlags& follow, const TailFlags& flags) {
  DBE_ASSIGN(const SubscriptionOptions options, follow.Check());
  const std::string format = Lower(flags.format);
  if (format != "json" && format != "debezium" && format != "count")
    return Invalid("--format takes json, debezium or count");
  Subscription subscription(remote, options, StopOnSignals().get_token());
  Printer printer(format == "json"    ? Printer::Format::kJson
                  : format == "count" ? Printer::Format::kCount
                                      : Printer::Format::kDebezium,
                  flags.checkpoints, options.source);
  Status status = Ended(options, Read(subscription, Lower(flags.from), printer));
  status.Update(printer.Pause());
  if (status.ok() && format == "count") PrintLine("{}", printer.count());
  return status;
}

}  // namespace dbe
