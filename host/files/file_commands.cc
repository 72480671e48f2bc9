// dbserver decode and accept.
#include "cli/output.h"
#include "host/commands.h"
#include "host/files/file_set.h"
#include "host/files/state_folder.h"
#include "platform/text.h"
#include "records/record_decoder.h"
#include "records/record_json.h"

namespace dbe {

Status DecodeRecordFile(const DecodeOptions& given) {
  RecordOptions options = given.records;
  options.layout = given.layout;
  for (const std::string& choice : given.when) {
    const size_t equals = choice.find_first_of("=:");
    if (equals == std::string::npos)
      return Invalid("--when takes ITEM=CONDITION, such as \"contacts=segment_id = 'P'\"");
    options.when[Trimmed(choice.substr(0, equals))] = choice.substr(equals + 1);
  }
  if (given.format != "json" && given.format != "count") return Invalid("--format must be json or count");
  const StatusOr<std::string> layout = ReadFile(options.layout, kMaxConfigBytes);
  if (!layout.ok()) return Invalid("{}", Message(layout.status()));
  DBE_ASSIGN(const auto plan,
             RecordPlan::Compile(Path(given.file).stem().string(), options, *layout, RecordPlan::Purpose::kShow));
  DBE_ASSIGN(const FileFacts facts, Inspect(given.file));
  if (!facts.is_regular) return Invalid("{} is not a file; a pipe or a folder cannot be decoded", given.file);
  DBE_ASSIGN(const File file, File::Open(given.file, File::Mode::kRead));
  RecordReader reader(file, plan->format, plan->code_page, {}, facts.size, /*complete=*/true);
  if (plan->format.kind == RecordFormat::Kind::kFixed) DBE_TRY(reader.CheckEnd());
  JsonLines out;
  DBE_TRY(DecodeAll(*plan, given.file, reader, [&](const Batch& batch) {
    out.Clear();
    if (given.format == "json") WriteRecords(*plan, batch, out);
    return WriteOutput(out.text());
  }));
  DBE_TRY(reader.CheckEnd());
  if (given.format == "count") PrintLine("{}", reader.progress().records);
  return Ok();
}

Status AcceptRecordFile(const Config& config, const std::string& name, const std::string& file) {
  DBE_ASSIGN(const HostSourceConfig* source, config.FindHostSource(name));
  DBE_ASSIGN(const std::string database, source->database.Reveal());
  const std::optional<Path> folder = PathAfter("files:", database, config.directory());
  if (!folder) return Invalid("{} is not a source of record files", source->name);
  FoundFile found = {*folder / Path(file).filename(), {}};
  DBE_ASSIGN(found.facts, Inspect(found.path));
  DBE_TRY(ReplaceFile(StateFolder(*source).Acceptance(found.name()), found.stamp()));
  PrintLine("{}: {} will be taken as it is now", source->name, found.path.string());
  return Ok();
}

}  // namespace dbe
