#include "transfer/copier.h"

#include <absl/container/flat_hash_map.h>

#include <set>

#include "cli/output.h"
#include "platform/log.h"
#include "platform/text.h"
#include "rpc/retry.h"

namespace dbe {
namespace {

constexpr uint64_t kBatchBytes = 256 << 20;
constexpr size_t kBatchNameBytes = 256 << 10;
constexpr int kMostRestarts = 3;

class Copier {
 public:
  Copier(FileEnd& from, FileEnd& to, const std::stop_token& stop)
      : from_(from), to_(to), stop_(stop), retrier_(kUsualRetryPatience, stop) {}

  StatusOr<Copied> Run() {
    for (int restarts = 0;;) {
      const Status status = Attempt();
      if (status.ok()) return copied_;
      if (absl::IsAborted(status) ? ++restarts > kMostRestarts : !retrier_.Again(status)) return status;
    }
  }

 private:
  StatusOr<std::vector<pb::Entry>> Plan() {
    DBE_ASSIGN(std::vector<pb::Entry> wanted, from_.List(/*deep=*/true));
    DBE_ASSIGN(const std::vector<pb::Entry> present, to_.List(/*deep=*/true));
    absl::flat_hash_map<std::string_view, const pb::Entry*> by_path;
    for (const pb::Entry& entry : present) by_path[entry.path()] = &entry;
    std::vector<pb::Entry> plan;
    copied_ = {.sent_bytes = copied_.sent_bytes};
    total_bytes_ = copied_.sent_bytes;
    for (pb::Entry& entry : wanted) {
      if (entry.kind() == pb::Entry::KIND_OTHER && skipped_.insert(entry.path()).second)
        LogWarning("left out {}, which is a link or a device", Printable(entry.path()));
      if (entry.kind() != pb::Entry::KIND_FILE && entry.kind() != pb::Entry::KIND_FOLDER) continue;
      const auto found = by_path.find(entry.path());
      const pb::Entry& have = found == by_path.end() ? pb::Entry::default_instance() : *found->second;
      const bool is_file = entry.kind() == pb::Entry::KIND_FILE;
      copied_.files += is_file ? 1 : 0;
      if (found != by_path.end() && have.kind() == entry.kind() &&
          (!is_file || (have.size() == entry.size() && have.modified() == entry.modified()))) {
        copied_.unchanged_files += is_file ? 1 : 0;
        continue;
      }
      entry.set_resume_at(have.resume_at() <= entry.size() ? have.resume_at() : 0);
      copied_.resumed_bytes += entry.resume_at();
      total_bytes_ += entry.size() - entry.resume_at();
      plan.push_back(std::move(entry));
    }
    if (std::exchange(bytes_left_, total_bytes_ - copied_.sent_bytes) > total_bytes_ - copied_.sent_bytes)
      retrier_.Progressed();
    return plan;
  }

  Status Attempt() {
    DBE_ASSIGN(const std::vector<pb::Entry> plan, Plan());
    for (std::span<const pb::Entry> rest = plan; !rest.empty();) {
      size_t count = 0;
      for (uint64_t bytes = 0, names = 0;
           count < std::min(rest.size(), kMostBatchFiles) && bytes < kBatchBytes && names < kBatchNameBytes; ++count) {
        bytes += rest[count].size();
        names += rest[count].path().size();
      }
      DBE_TRY(to_.Receive([&](TakePieces take) {
        return from_.Send(rest.first(count), [&](pb::Pieces& message) { return Pass(message, take); });
      }));
      rest = rest.subspan(count);
    }
    return Ok();
  }

  Status Pass(pb::Pieces& message, TakePieces take) {
    if (stop_.stop_requested()) return absl::CancelledError("interrupted; the same command goes on from here");
    for (const pb::FilePiece& piece : message.pieces()) copied_.sent_bytes += piece.data().size();
    if (progress_.due())
      progress_.Show(fmt::format("{} of {}", FormatBytes(copied_.sent_bytes), FormatBytes(total_bytes_)),
                     static_cast<double>(copied_.sent_bytes) / static_cast<double>(total_bytes_ + 1));
    return take(message);
  }

  FileEnd& from_;
  FileEnd& to_;
  const std::stop_token& stop_;
  Retrier retrier_;
  Progress progress_;
  Copied copied_;
  uint64_t total_bytes_ = 0;
  uint64_t bytes_left_ = 0;  // At the last plan.
  std::set<std::string> skipped_;
};

}  // namespace

StatusOr<Copied> Copy(FileEnd& from, FileEnd& to, const std::stop_token& stop) { return Copier(from, to, stop).Run(); }

}  // namespace dbe
