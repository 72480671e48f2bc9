#include "transfer/local_end.h"

#include <map>

#include "audit/record.h"
#include "platform/subtree.h"

namespace dbe {
namespace {

// With its entries, a message stays under the limit on requests.
constexpr size_t kMessageBytes = 256 << 10;
constexpr uint64_t kBytesBetweenWritebacks = 8 << 20;
constexpr std::string_view kPartialPrefix = ".dbenterprise.";
constexpr size_t kLongestName = 255;

std::string Join(const std::string& folder, const std::string& name) {
  return folder.empty() || name.empty() ? folder + name : folder + "/" + name;
}

// Where a file is gathered. One with too long a name cannot be found there again, and so is not resumed.
std::string PartialOf(const std::string& path) {
  const size_t start = path.rfind('/') + 1;
  const std::string name = path.substr(start);
  return path.substr(0, start) + std::string(kPartialPrefix) +
         (kPartialPrefix.size() + name.size() <= kLongestName ? name : fmt::format("{:016x}", Hash(name)));
}

Status HashStart(const File& file, uint64_t bytes, Hasher& hasher) {
  std::string buffer(std::min<uint64_t>(bytes, kMessageBytes), '\0');
  for (uint64_t at = 0; at < bytes; at += buffer.size()) {
    DBE_ASSIGN(const size_t got, file.ReadAt(at, buffer.data(), std::min<uint64_t>(buffer.size(), bytes - at)));
    hasher.Add({buffer.data(), got});
  }
  return Ok();
}

Status Changed(const std::string& path) {
  return Error(StatusCode::kAborted, "{} changed while it was being copied", path);
}

class Receiver {
 public:
  Receiver(Subtree& tree, const std::string& base) : tree_(tree), base_(base) {}

  Status Take(const pb::FilePiece& piece) {
    if (piece.has_entry()) DBE_TRY(Open(piece.entry()));
    if (piece.has_entry() && piece.entry().kind() == pb::Entry::KIND_FOLDER) return Ok();
    if (!file_.is_open() || size_ + piece.data().size() > entry_.size()) return Invalid("a piece belongs to no file");
    DBE_TRY(file_.WriteAt(size_, piece.data()));
    hasher_.Add(piece.data());
    if ((size_ + piece.data().size()) / kBytesBetweenWritebacks != size_ / kBytesBetweenWritebacks) file_.StartSync();
    size_ += piece.data().size();
    return piece.has_checksum() ? Close(piece.checksum()) : Ok();
  }

  // Also after a failure, so that the files which did arrive need not come again.
  Status Finish() {
    if (whole_.empty()) return Ok();
    DBE_TRY(whole_.size() == 1 ? locks_.front().Sync() : tree_.SyncAll());
    for (const std::string& path : whole_) DBE_TRY(tree_.Rename(PartialOf(path), path));
    return whole_.size() == 1 ? tree_.SyncFolderOf(whole_.front()) : tree_.SyncAll();
  }

 private:
  Status Open(const pb::Entry& entry) {
    entry_ = entry;
    path_ = Join(base_, entry.path());
    if (entry.kind() == pb::Entry::KIND_FOLDER) return tree_.MakeFolder(path_, entry.mode());
    const StatusOr<FileFacts> present = tree_.Inspect(path_);
    if (!absl::IsNotFound(present.status())) DBE_TRY(present.status());
    if (present.ok() && !present->is_regular) return Refused("cannot replace {}, which is a folder or a link", path_);
    DBE_ASSIGN(file_, tree_.OpenFile(PartialOf(path_), File::Mode::kWrite));
    DBE_ASSIGN(const bool locked, file_.TryLock());
    if (!locked) return Unavailable("another copy is writing {}", path_);
    DBE_ASSIGN(const FileFacts held, file_.Facts());
    if (held.names > 1) return Refused("{} is a link, and links are not followed; remove it", PartialOf(path_));
    if (held.size != (size_ = entry.resume_at())) DBE_TRY(file_.Truncate(size_));
    hasher_.Finish();
    return HashStart(file_, size_, hasher_);
  }

  Status Close(uint64_t checksum) {
    File file = std::move(file_);
    if (hasher_.Finish() != checksum || size_ != entry_.size()) {
      DBE_TRY(tree_.RemoveFile(PartialOf(path_)));
      return Error(StatusCode::kAborted, "the checksum of {} does not match", path_);
    }
    DBE_TRY(file.SetMode(entry_.mode() | 0600U));
    DBE_TRY(file.SetModified(absl::FromUnixNanos(entry_.modified())));
    whole_.push_back(path_);
    locks_.push_back(std::move(file));
    return whole_.size() > kMostBatchFiles ? Invalid("one call takes at most {} files", kMostBatchFiles) : Ok();
  }

  Subtree& tree_;
  const std::string& base_;
  pb::Entry entry_;
  std::string path_;
  File file_;
  uint64_t size_ = 0;
  Hasher hasher_;
  std::vector<std::string> whole_;
  std::vector<File> locks_;  // Until the renames, so that a second copy cannot write on them.
};

class LocalEnd final : public FileEnd {
 public:
  LocalEnd(Subtree tree, std::string base) : tree_(std::move(tree)), base_(std::move(base)) {}

  StatusOr<std::vector<pb::Entry>> List(bool deep) override {
    std::vector<pb::Entry> entries;
    DBE_TRY(Add("", !base_.empty(), deep, entries));
    return entries;
  }

  Status Send(std::span<const pb::Entry> entries, TakePieces take) override {
    pb::Pieces message;
    size_t bytes = 0;
    const auto flush = [&] {
      Status status = take(message);
      message.Clear();
      bytes = 0;
      return status;
    };
    Hasher hasher;
    for (const pb::Entry& entry : entries) {
      if (bytes >= kMessageBytes) DBE_TRY(flush());
      pb::FilePiece* piece = message.add_pieces();
      *piece->mutable_entry() = entry;
      bytes += entry.ByteSizeLong();
      if (entry.kind() == pb::Entry::KIND_FOLDER) continue;
      const std::string path = Join(base_, entry.path());
      const StatusOr<File> file = tree_.OpenFile(path, File::Mode::kRead);
      if (!file.ok()) return absl::IsNotFound(file.status()) ? Changed(path) : file.status();
      uint64_t at = std::min(entry.resume_at(), entry.size());
      DBE_TRY(HashStart(*file, at, hasher));
      for (;; piece = message.add_pieces()) {
        std::string& data = *piece->mutable_data();
        data.resize(std::min<uint64_t>(kMessageBytes, entry.size() - at));
        DBE_ASSIGN(const size_t got, file->ReadAt(at, data.data(), data.size()));
        if (got != data.size()) return Changed(path);
        hasher.Add(data);
        bytes += got;
        if ((at += got) == entry.size()) break;
        DBE_TRY(flush());
      }
      DBE_ASSIGN(const FileFacts after, file->Facts());
      if (after.size != entry.size() || absl::ToUnixNanos(after.modified) != entry.modified()) return Changed(path);
      piece->set_checksum(hasher.Finish());
    }
    return flush();
  }

  Status Receive(absl::FunctionRef<Status(TakePieces)> send) override {
    Receiver receiver(tree_, base_);
    Status status = send([&](pb::Pieces& message) -> Status {
      for (const pb::FilePiece& piece : message.pieces()) DBE_TRY(receiver.Take(piece));
      return Ok();
    });
    status.Update(receiver.Finish());
    return status;
  }

 private:
  Status Add(const std::string& relative, bool may_be_partial, bool deep, std::vector<pb::Entry>& entries) {
    const std::string path = Join(base_, relative);
    const StatusOr<FileFacts> facts = tree_.Inspect(path);
    if (!absl::IsNotFound(facts.status())) DBE_TRY(facts.status());
    const FileFacts partial = may_be_partial ? tree_.Inspect(PartialOf(path)).value_or(FileFacts()) : FileFacts();
    if (!facts.ok() && partial.size == 0) return Ok();
    pb::Entry& entry = entries.emplace_back();
    entry.set_path(relative);
    entry.set_resume_at(partial.size);
    entry.set_kind(pb::Entry::KIND_AWAITED);
    if (!facts.ok()) return Ok();
    entry.set_kind(facts->is_regular  ? pb::Entry::KIND_FILE
                   : facts->is_folder ? pb::Entry::KIND_FOLDER
                                      : pb::Entry::KIND_OTHER);
    entry.set_size(facts->is_regular ? facts->size : 0);
    entry.set_modified(absl::ToUnixNanos(facts->modified));
    entry.set_mode(facts->mode);
    if (!facts->is_folder || !deep) return Ok();
    DBE_ASSIGN(const std::vector<std::string> names, tree_.List(path));
    std::map<std::string, bool> children;  // With whether each has partly arrived.
    for (const std::string& name : names)
      children[name.substr(name.starts_with(kPartialPrefix) ? kPartialPrefix.size() : 0)] |=
          name.starts_with(kPartialPrefix);
    for (const auto& [name, is_partial] : children) {
      if (!name.empty() && name != "." && name != "..") DBE_TRY(Add(Join(relative, name), is_partial, deep, entries));
    }
    return Ok();
  }

  Subtree tree_;
  const std::string base_;
};

}  // namespace

StatusOr<std::unique_ptr<FileEnd>> OpenLocalEnd(const Path& root, std::string path) {
  DBE_ASSIGN(Subtree tree, Subtree::Open(root));
  return std::make_unique<LocalEnd>(std::move(tree), std::move(path));
}

}  // namespace dbe
