#include "client/files/file_store.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include "audit/record.h"
#include "client/files/row_format.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr size_t kBufferedBytes = 4 << 20;
constexpr size_t kLongestStem = 200;

// A name that stays one file's name on any system.
std::string StemOf(const std::string& dataset) {
  std::string stem;
  for (const char c : dataset) {
    const bool plain = absl::ascii_isalnum(c) || c == '_' || static_cast<uint8_t>(c) >= 0x80 ||
                       (!stem.empty() && (c == '.' || c == '-' || c == ' '));
    stem += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  // Before a dot, Windows takes these for devices.
  if (RE2::PartialMatch(stem, R"((?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$))"))
    stem.replace(0, 1, fmt::format("%{:02X}", int{stem[0]}));
  return stem.size() <= kLongestStem ? stem : fmt::format("{:016x}", Hash(dataset));
}

class FileStore final : public EventStore {
 public:
  FileStore(Path folder, std::string extension, const StoreOptions& options)
      : folder_(std::move(folder)),
        extension_(std::move(extension)),
        state_file_(folder_ / fmt::format("{}{}.{}.state", kOwnTablePrefix, options.source, extension_)),
        plain_(options.plain),
        format_(extension_ == "csv", options.plain, !options.raw_csv) {}

  std::string name() const override { return fmt::format("{}:{}:{}", extension_, HostName(), folder_.string()); }
  bool commits_data_sets_apart() const override { return true; }

  Status Begin(bool /*lock*/) override { return loaded_ ? Ok() : Load(); }

  StatusOr<std::optional<Position>> ReadPosition() override {
    return record_.has_position() ? std::optional(Position::From(record_.position())) : std::nullopt;
  }

  StatusOr<DataSetStates> ReadDataSets() override {
    return DataSetStates(record_.datasets().begin(), record_.datasets().end());
  }

  Status WritePosition(const Position& position) override {
    position.To(record_.mutable_position());
    return Ok();
  }

  Status WriteDataSet(const std::string& dataset, const pb::TargetDataSet* state) override {
    if (state == nullptr) {
      record_.mutable_datasets()->erase(dataset);
    } else {
      (*record_.mutable_datasets())[dataset] = *state;
    }
    return Ok();
  }

  Status Touch(const Layout& layout) override { return OutputFor(layout).status(); }

  Status Append(const Batch& batch, const Update& update, int64_t /*commit_time*/) override {
    const Layout& layout = *batch.images[update.images].layout;
    DBE_ASSIGN(Output * output, OutputFor(layout));
    const size_t before = output->buffer.size();
    format_.Append(batch, update, output->buffer);
    buffered_bytes_ += output->buffer.size() - before;
    return buffered_bytes_ < kBufferedBytes ? Ok() : WriteAll();
  }

  Status Commit() override {
    DBE_TRY(WriteAll());
    for (auto& [dataset, output] : outputs_) {
      const auto state = record_.datasets().find(dataset);
      const bool being_cloned =
          state != record_.datasets().end() && !state->second.staging_table().empty() && !state->second.has_staged_at();
      pb::TargetRecord::File& file = (*record_.mutable_files())[dataset];
      if (being_cloned || (file.name() == output.file.name() && file.size() == output.file.size())) continue;
      DBE_TRY(SyncFile(output.file.name()));
      file = output.file;
      output.uncommitted.clear();
    }
    committed_ = record_;
    for (const auto& [dataset, output] : outputs_)
      committed_.mutable_uncommitted_files()->Add(output.uncommitted.begin(), output.uncommitted.end());
    return SaveCommitted();
  }

  void RollBack() override {
    loaded_ = false;
    outputs_.clear();
    buffered_bytes_ = 0;
  }

 private:
  struct Output {
    pb::TargetRecord::File file;  // Its size counts what is written, committed or not.
    uint32_t layout_id = 0;
    std::string buffer;
    std::vector<std::string> uncommitted;  // The files begun since its last commit.
  };

  Status SaveCommitted() const {
    std::string stored;
    AppendRecord(committed_, {}, stored);
    return ReplaceFile(state_file_, stored);
  }

  Status SyncFile(const std::string& name) const {
    DBE_ASSIGN(const File file, File::Open(folder_ / name, File::Mode::kWrite));
    return file.Sync();
  }

  Status Load() {
    if (!lock_.is_open()) {
      StatusOr<File> lock = LockFile(state_file_.string() + ".lock", absl::Seconds(1));
      if (absl::IsAborted(lock.status()))
        return Refused("another sync of this source is writing to {}; run only one", folder_.string());
      DBE_ASSIGN(lock_, std::move(lock));
    }
    record_.Clear();
    if (Exists(state_file_)) {
      DBE_ASSIGN(const std::string stored, ReadFile(state_file_));
      DBE_TRY(Within(state_file_.string(), ParseRecord(stored, record_).status()));
    }

    for (const auto& [dataset, file] : record_.files()) {
      const StatusOr<FileFacts> facts = Inspect(folder_ / file.name());
      // A file that its reader has taken away is followed by a new one.
      if (file.name().empty() || absl::IsNotFound(facts.status())) continue;
      DBE_TRY(facts.status());
      if (facts->size < file.size())
        return DataLoss("{} has been cut or edited; move it away, and a new file follows it",
                        (folder_ / file.name()).string());
      DBE_ASSIGN(const File opened, File::Open(folder_ / file.name(), File::Mode::kWrite));
      if (facts->size > file.size()) DBE_TRY(opened.Truncate(file.size()));
    }
    for (const std::string& name : record_.uncommitted_files()) DBE_TRY(Remove(folder_ / name));
    record_.clear_uncommitted_files();
    committed_ = record_;
    loaded_ = true;
    return Ok();
  }

  Status Write(Output& output) const {
    if (output.buffer.empty()) return Ok();
    DBE_ASSIGN(const File file, File::Open(folder_ / output.file.name(), File::Mode::kWrite));
    DBE_ASSIGN(const uint64_t size, file.Size());
    if (size != output.file.size()) return Unavailable("{} was moved or changed", file.path().string());
    DBE_TRY(file.WriteAt(size, output.buffer));
    output.file.set_size(size + output.buffer.size());
    std::string().swap(output.buffer);
    return Ok();
  }

  Status WriteAll() {
    buffered_bytes_ = 0;
    for (auto& [dataset, output] : outputs_) DBE_TRY(Write(output));
    return Ok();
  }

  Status StartFile(const Layout& layout, const std::string& heading, Output& output) {
    DBE_TRY(Write(output));
    if (output.file.number() > 0 && Exists(folder_ / output.file.name())) DBE_TRY(SyncFile(output.file.name()));
    const uint32_t number = output.file.number() + 1;
    const std::string name =
        fmt::format("{}{}.{}", StemOf(layout.dataset()), number == 1 ? "" : fmt::format("~{}", number), extension_);
    if (Exists(folder_ / name))
      return Refused(
          "{} has a file {} that this sync did not create for {}; move it away. Where file names ignore letter case, "
          "tables that differ only in that need a source each",
          folder_.string(), name, layout.dataset());
    // Noted first, so that after a crash it is known to be ours.
    committed_.add_uncommitted_files(name);
    output.uncommitted.push_back(name);
    DBE_TRY(SaveCommitted());
    DBE_TRY(File::Open(folder_ / name, File::Mode::kWrite).status());
    output.file.Clear();
    output.file.set_name(name);
    output.file.set_number(number);
    output.file.set_heading(heading);
    output.buffer = format_.Heading(layout);
    return Ok();
  }

  StatusOr<Output*> OutputFor(const Layout& layout) {
    const auto [entry, added] = outputs_.try_emplace(layout.dataset());
    Output& output = entry->second;
    if (output.layout_id == layout.id()) return &output;
    if (added && record_.files().contains(layout.dataset())) output.file = record_.files().at(layout.dataset());
    const std::string heading = (plain_ ? "table " : "log ") + format_.Heading(layout);
    if ((plain_ && added) || output.file.heading() != heading || !Exists(folder_ / output.file.name()))
      DBE_TRY(StartFile(layout, heading, output));
    output.layout_id = layout.id();
    return &output;
  }

  const Path folder_;
  const std::string extension_;
  const Path state_file_;
  const bool plain_;
  RowFormat format_;
  File lock_;
  bool loaded_ = false;
  pb::TargetRecord committed_;
  pb::TargetRecord record_;
  std::map<std::string, Output> outputs_;  // By data set.
  size_t buffered_bytes_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenFileStore(const Path& folder, const std::string& extension,
                                               const StoreOptions& options) {
  return std::make_unique<FileStore>(folder, extension, options);
}

}  // namespace dbe
