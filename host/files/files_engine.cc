#include "host/files/files_engine.h"

#include "host/files/file_set.h"
#include "host/files/files_capture.h"
#include "host/files/state_folder.h"
#include "host/table_choice.h"

namespace dbe {
namespace {

// The files as they are now, for a source that is not prepared.
class FolderSnapshot final : public Snapshot {
 public:
  explicit FolderSnapshot(std::vector<FileSet> sets) : sets_(std::move(sets)) {}

  Status Read(const Layout& layout, AddRow add_row) override {
    for (const FileSet& set : sets_) {
      for (uint32_t table = 0; table < set.plan().tables.size(); ++table) {
        if (set.plan().tables[table].layout->dataset() != layout.dataset()) continue;
        DBE_ASSIGN(const std::vector<FoundFile> files, set.Find());
        for (const FoundFile& found : files) DBE_TRY(ReadFile(set, found, table, add_row));
      }
    }
    return Ok();
  }
  uint64_t EstimateRows(const Layout& /*layout*/) override { return 0; }
  std::unique_ptr<Snapshot> Fork() override { return nullptr; }

 private:
  static Status ReadFile(const FileSet& set, const FoundFile& found, uint32_t table, AddRow add_row) {
    DBE_ASSIGN(const File file, File::Open(found.path, File::Mode::kRead));
    if (file.HasWriter() == true) return Refused("{} is still being written", found.path.string());
    RecordReader reader(file, set.plan().format, set.plan().code_page, {}, found.facts.size, /*complete=*/true);
    DBE_TRY(DecodeAll(set.plan(), found.path, reader, [&](const Batch& batch) -> Status {
      const Images& rows = batch.images[table];
      for (uint32_t row = 0; row < rows.rows; ++row) {
        DBE_ASSIGN(Images * images, add_row(RowBytes(rows)));
        CopyRow(rows, row, *images);
      }
      return Ok();
    }));
    return reader.CheckEnd();
  }

  const std::vector<FileSet> sets_;
};

class FilesEngine final : public Engine {
 public:
  FilesEngine(Path folder, const HostSourceConfig& source)
      : folder_(std::move(folder)), source_(source), state_(source) {}

  std::string DescribeDatabase() const override { return "files:" + folder_.string(); }

  StatusOr<std::optional<std::string>> PreparedLineage() const override {
    if (!Exists(state_.LineageFile())) return std::nullopt;
    return ReadFile(state_.LineageFile());
  }

  StatusOr<std::vector<Table>> Tables() const override {
    if (!Exists(folder_)) return Invalid("there is no folder {}", folder_.string());
    DBE_ASSIGN(const std::vector<FileSet> sets, OpenFileSets(folder_, source_));
    std::vector<Table> tables;
    for (const FileSet& set : sets) std::ranges::move(TablesOf(set, source_), std::back_inserter(tables));
    return tables;
  }

  StatusOr<Extraction> OpenPlainExtraction() const override {
    DBE_ASSIGN(const std::vector<Table> tables, Tables());
    DBE_ASSIGN(std::vector<FileSet> sets, OpenFileSets(folder_, source_));
    return Extraction{{}, NumberedLayouts(tables), std::make_unique<FolderSnapshot>(std::move(sets))};
  }

  StatusOr<pb::SequencePositions> Sequences(const LayoutList& /*layouts*/) const override {
    return pb::SequencePositions();
  }
  StatusOr<uint64_t> HeldLogBytes() const override { return absl::UnimplementedError("files have no log"); }

  StatusOr<Plan> Prepare(const std::string& lineage, Action action) const override {
    Plan plan = {
        .notices = {"Nothing is written there. The records of the files that are there now become the first creates."},
        .capture_state = "0"};
    DBE_ASSIGN(plan.tables, Tables());
    DBE_TRY(TableChoice(source_.tables).CheckNames(plan.tables));
    if (action == Action::kShow) return plan;
    DBE_TRY(Remove(state_.path()));
    DBE_TRY(MakeDirectories(state_.path()));
    DBE_TRY(state_.Save(0, {}));
    DBE_TRY(ReplaceFile(state_.LineageFile(), lineage));
    return plan;
  }

  StatusOr<Plan> Release(Action action) const override {
    if (action == Action::kCarryOut) DBE_TRY(Remove(state_.path()));
    return Plan{.notices = {"The host forgets which files it has taken, and its copy of their rows."}};
  }

  StatusOr<std::unique_ptr<Capture>> Connect(const CaptureContext& context) const override {
    return ConnectFiles(folder_, source_, context);
  }

 private:
  const Path folder_;
  const HostSourceConfig& source_;
  const StateFolder state_;
};

}  // namespace

std::unique_ptr<Engine> MakeFilesEngine(const Path& folder, const HostSourceConfig& source) {
  return std::make_unique<FilesEngine>(folder, source);
}

}  // namespace dbe
