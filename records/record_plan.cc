// RecordPlan::Compile: the options, and the choice of language. table_planner.cc makes the data sets.
#include "records/record_plan.h"

#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>

#include "platform/text.h"
#include "records/copybook.h"
#include "records/dasdl.h"
#include "records/layout_text.h"
#include "records/table_planner.h"

namespace dbe {
namespace {

// The index of `given` among `words`; empty if it is.
StatusOr<std::optional<size_t>> Choice(std::string_view option, const std::string& given,
                                       const std::vector<std::string>& words) {
  if (given.empty()) return std::nullopt;
  const auto found = std::ranges::find(words, Lower(given));
  if (found == words.end()) return Invalid("the {} must be one of {}", option, absl::StrJoin(words, ", "));
  return found - words.begin();
}

bool IsDasdl(std::string_view text) {
  static const RE2 kDataSet(R"((?im)^[^%*"\n]*\bDATA\s*SET\s*(?:\(|"|%|$|\d{6}|REQUIRED))", RE2::Latin1);
  static const RE2 kPicture(R"((?im)^[^%"\n]*\sPIC(?:TURE)?\s+(?:IS\s+)?[SX9A]\S*[\s.])", RE2::Latin1);
  const re2::StringPiece all(text.data(), text.size());
  return RE2::PartialMatch(all, kDataSet) && !RE2::PartialMatch(all, kPicture);
}

StatusOr<RecordDescription> ChooseDataSet(const std::string& name, const RecordOptions& options,
                                          std::string_view text) {
  DBE_ASSIGN(std::vector<RecordDescription> records,
             ReadDasdl(options.layout.string(), text, options.logical_database));
  const auto found = std::ranges::find(records, ColumnName(options.dataset.empty() ? name : options.dataset),
                                       &RecordDescription::name);
  if (found != records.end()) return std::move(*found);
  if (records.size() == 1 && options.dataset.empty()) return std::move(records.front());
  return Invalid(
      "say with `dataset` which of these the file holds: {}",
      absl::StrJoin(records, ", ", [](std::string* out, const RecordDescription& record) { *out += record.name; }));
}

StatusOr<RecordDescription> Describe(const std::string& name, const RecordOptions& options, std::string_view text,
                                     bool ebcdic) {
  const auto is_foreign = [](char c) { return c == '\0' || c == '\x40' || (c & 0x80) != 0; };
  if (text.contains('\0') || std::ranges::count_if(text, is_foreign) > std::ssize(text) / 2) {
    return Invalid("{} must be saved as ASCII or UTF-8, not as EBCDIC or UTF-16", options.layout.string());
  }
  if (IsDasdl(text) || Lower(options.layout.extension().string()) == ".dasdl")
    return ChooseDataSet(name, options, text);
  DBE_ASSIGN(const std::optional<size_t> dialect,
             Choice("dialect", options.dialect, {"ibm", "gnucobol", "microfocus"}));
  DBE_ASSIGN(const std::optional<size_t> floats, Choice("floats", options.floats, {"ibm", "ieee"}));
  return ReadCopybook(options.layout.string(), text,
                      {static_cast<CobolPlatform::Dialect>(dialect.value_or(0)), !ebcdic,
                       floats ? *floats == 0 : ebcdic, options.decimal_comma});
}

}  // namespace

StatusOr<RecordFormat> RecordFormatOf(const RecordOptions& options, size_t layout_bytes) {
  DBE_ASSIGN(const std::optional<size_t> choice,
             Choice("record format", options.record_format,
                    {"fixed", "rdw", "bdw", "lines", "rdw-inclusive", "rdw-exclusive"}));
  constexpr size_t kInclusive = 4;
  RecordFormat format = {RecordFormat::Kind::kRdw, options.record_length.value_or(layout_bytes), choice == kInclusive};
  if (choice.value_or(0) < kInclusive)
    format = {static_cast<RecordFormat::Kind>(choice.value_or(0)), format.bytes, std::nullopt};
  if (format.bytes == 0 || format.bytes > kMaxRecordFileBytes)
    return Invalid("a record has 1 to {} bytes", kMaxRecordFileBytes);
  return format;
}

StatusOr<std::shared_ptr<const RecordPlan>> RecordPlan::Compile(const std::string& name, const RecordOptions& options,
                                                                std::string_view layout_text,
                                                                std::optional<Purpose> purpose) {
  const auto plan = std::make_shared<RecordPlan>();
  DBE_ASSIGN(plan->code_page, CodePage::Open(options.encoding));
  DBE_ASSIGN(plan->record, Describe(name, options, layout_text, plan->code_page.is_ebcdic()));
  DBE_ASSIGN(plan->format, RecordFormatOf(options, plan->record.root.size / kDigitsPerByte));
  DBE_ASSIGN(const std::optional<size_t> depending, Choice("depending", options.depending, {"padded", "shifted"}));
  // DMSII leaves room for every occurrence.
  if (depending || plan->format.kind == RecordFormat::Kind::kFixed || plan->format.kind == RecordFormat::Kind::kLines ||
      !plan->record.name.empty())
    plan->packs_occurs = depending == 1;

  RecordDescription& record = plan->record;
  if (!options.key.empty()) record.key = options.key;
  plan->purpose = purpose.value_or(record.key.empty() ? Purpose::kAppended : Purpose::kReplaced);
  if (plan->purpose == Purpose::kAppended && !options.key.empty())
    return Invalid("appended records have no key; leave `key` out, or track the file by \"replace\"");
  if (plan->purpose != Purpose::kReplaced) record.key.clear();
  record.types.insert(record.types.end(), options.types.begin(), options.types.end());
  if (!options.skip.empty())
    record.skip = record.skip.empty() ? options.skip : fmt::format("({}) OR ({})", record.skip, options.skip);
  DBE_TRY(PlanTables(name, options, *plan));
  return plan;
}

}  // namespace dbe
