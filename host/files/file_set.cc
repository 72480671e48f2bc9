#include "host/files/file_set.h"

#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "audit/record.h"
#include "host/table_choice.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr absl::Duration kSettleWithoutWriter = absl::Seconds(2);
// When the system does not tell whether a file is open, only time can.
constexpr absl::Duration kSettleUnseen = absl::Minutes(1);

// What decides the values, whatever the layout's comments and spacing are.
void Outline(const Item& item, std::string& out) {
  out += fmt::format("({} {} {} {} {} {} {} {} {} {} {}", item.name, item.alias, item.hidden, item.offset, item.size,
                     item.occurs, item.kind == Item::Kind::kGroup ? "" : item.declared, item.blank_is_zero,
                     item.null_fill.value_or(1), item.null_value.value_or("-"),
                     item.depending_on.empty() ? "" : item.depending_on.front());
  for (const Item& child : item.children) Outline(child, out);
  out += ')';
}

}  // namespace

StatusOr<FileSet> FileSet::Open(const Path& folder, const FileSetConfig& config) {
  FileSet set;
  set.folder_ = folder;
  set.config_ = &config;
  const StatusOr<std::string> text = ReadFile(config.records.layout, kMaxConfigBytes);
  if (!text.ok()) return Invalid("{}", Message(text.status()));
  set.layout_text_ = *text;
  std::optional<RecordPlan::Purpose> purpose;
  if (config.track)
    purpose = config.track == FileSetConfig::Track::kReplace ? RecordPlan::Purpose::kReplaced
                                                             : RecordPlan::Purpose::kAppended;
  DBE_ASSIGN(set.plan_, RecordPlan::Compile(config.name, config.records, set.layout_text_, purpose));
  if (config.track == FileSetConfig::Track::kBatch &&
      std::ranges::any_of(set.plan_->types, &RecordType::numbers_records)) {
    return Invalid(
        "child data sets are keyed by the file's name, which batches use again; give each file its own name, and track "
        "them by \"append\"");
  }
  std::string outline = fmt::format("{} {} {}", config.decoding, set.is_replaced(), set.plan_->record.skip);
  Outline(set.plan_->record.root, outline);
  for (const RecordTable& table : set.plan_->tables) outline += table.layout->SerializeAsString();
  set.fingerprint_ = fmt::format("{:016x}", Hash(outline));
  return set;
}

bool FileSet::LayoutHasChanged() const {
  return ReadFile(config_->records.layout, kMaxConfigBytes).value_or(layout_text_) != layout_text_;
}

StatusOr<std::vector<FoundFile>> FileSet::Find() const {
  // What transfer programs call a file until it is whole.
  static const RE2 kUnfinished(R"((?is)\..*|.*(?:\.tmp|\.part|\.partial|\.filepart|~))", RE2::Latin1);
  const RE2 pattern("(?is)" + absl::StrReplaceAll(RE2::QuoteMeta(config_->pattern), {{"\\*", ".*"}, {"\\?", "."}}));
  if (!Exists(folder_)) return Unavailable("the folder {} is not there", folder_.string());
  DBE_ASSIGN(const std::vector<std::string> names, ListDirectory(folder_));
  std::vector<FoundFile> files;
  for (const std::string& name : names) {
    if (!RE2::FullMatch(name, pattern) || (name != config_->pattern && RE2::FullMatch(name, kUnfinished))) continue;
    if ((!config_->done_suffix.empty() && name.ends_with(config_->done_suffix)) ||
        folder_ / name == config_->records.layout)
      continue;
    if (const StatusOr<FileFacts> facts = Inspect(folder_ / name); facts.ok() && facts->is_regular)
      files.push_back({folder_ / name, *facts});
  }
  if (!is_replaced() || files.empty()) return files;
  const FoundFile& newest = *std::ranges::max_element(
      files, {}, [](const FoundFile& file) { return std::pair(file.facts.modified, NameOrder(file.name())); });
  const FoundFile& last =
      *std::ranges::max_element(files, {}, [](const FoundFile& file) { return NameOrder(file.name()); });
  if (&newest == &last) return std::vector{newest};
  return Refused("in {}, {} is the last by name, but {} was written later; move away the one that is out of date",
                 folder_.string(), last.name(), newest.name());
}

bool FileSet::IsComplete(const FoundFile& found, const File& file) const {
  const std::optional<bool> has_writer = file.HasWriter();
  if (has_writer == true) return false;
  if (!config_->done_suffix.empty())
    return Inspect(found.path.string() + config_->done_suffix).value_or(FileFacts()).changed >= found.facts.changed;
  return absl::AbsDuration(absl::Now() - found.facts.changed) >=
         config_->settle.value_or(has_writer ? kSettleWithoutWriter : kSettleUnseen);
}

StatusOr<std::vector<FileSet>> OpenFileSets(const Path& folder, const HostSourceConfig& source) {
  if (source.file_sets.empty())
    return Invalid("a source of record files needs a [host.source.{}.file.NAME] table, with `pattern` and `layout`",
                   source.name);
  std::vector<FileSet> sets;
  std::set<std::string> datasets;
  for (const FileSetConfig& config : source.file_sets) {
    StatusOr<FileSet> set = FileSet::Open(folder, config);
    DBE_TRY(Within("file." + config.name, set.status()));
    for (const RecordTable& table : set->plan().tables) {
      if (!datasets.insert(table.layout->dataset()).second)
        return Invalid("two data sets would be named {}", table.layout->dataset());
    }
    sets.push_back(*std::move(set));
  }
  return sets;
}

std::vector<Table> TablesOf(const FileSet& set, const HostSourceConfig& source) {
  const TableChoice choice(source.tables);
  std::vector<Table> tables;
  for (const RecordTable& table : set.plan().tables) {
    if (choice.Includes(*table.layout)) tables.push_back({*table.layout, {}});
  }
  return tables;
}

std::string NameOrder(const std::string& name) {
  std::string order;
  re2::StringPiece rest(name);
  static const RE2 kPart(R"(([^0-9]*)([0-9]*))", RE2::Latin1);
  for (std::string text, number; !rest.empty() && RE2::Consume(&rest, kPart, &text, &number);)
    order += fmt::format("{}{:0>24}", Lower(text), number);
  return order;
}

void CopyRow(const Images& from, uint32_t row, Images& to) {
  for (size_t column = 0; column < from.columns.size(); ++column) to.columns[column].Add(from.columns[column].At(row));
}

size_t RowBytes(const Images& images) { return images.ByteSize() / std::max(images.rows, 1U); }

}  // namespace dbe
