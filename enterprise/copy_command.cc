// dbenterprise copy.
#include <re2/re2.h>

#include <boost/filesystem/operations.hpp>

#include "audit/record.h"
#include "cli/output.h"
#include "enterprise/commands.h"
#include "enterprise/source_stacks.h"
#include "platform/full_path.h"
#include "platform/subtree.h"
#include "platform/system.h"
#include "platform/text.h"
#include "rpc/retry.h"
#include "transfer/copier.h"
#include "transfer/local_end.h"
#include "transfer/remote_end.h"
#include "transfer/text_conversion.h"

namespace dbe {
namespace {

// FROM or TO: a path, or SOURCE:SHARE/PATH.
struct Operand {
  std::shared_ptr<RemoteSource> host;  // Null on this machine.
  std::string share;
  Path root;  // On this machine.
  std::string path;
  bool names_a_folder = false;

  static StatusOr<Operand> Parse(const Config& config, const std::string& text, bool must_exist) {
    Operand operand = {.names_a_folder = text.ends_with('/') || text.ends_with(Path::preferred_separator)};
    const bool names_a_drive = Path(text).root_name().size() == 2;
    if (std::string source;
        !names_a_drive && RE2::FullMatch(text, RE2(R"((?s)([\w-]+):/?([^/]*)/*(.*?)/*)", RE2::Latin1), &source,
                                         &operand.share, &operand.path)) {
      DBE_ASSIGN(operand.host, ReachHost(config, source));
      operand.names_a_folder |= operand.path.empty();
      return operand;
    }
    // Links in what the user has typed are the user's own; only those under it are not followed.
    boost::system::error_code error;
    const Path full = FullPath(boost::filesystem::weakly_canonical(boost::filesystem::absolute(text), error));
    if (error) return SystemError(error.value(), "find", text);
    if (operand.names_a_folder && !must_exist) DBE_TRY(MakeDirectories(full));
    operand.names_a_folder |= text == ".";
    operand.root = full.has_relative_path() ? full.parent_path() : full;
    operand.path = full.has_relative_path() ? full.filename().string() : "";
    return operand;
  }

  std::string name() const { return path.empty() ? share : path.substr(path.rfind('/') + 1); }

  void Enter(const std::string& name) {
    if (!host) root /= std::exchange(path, "");
    path += (path.empty() ? "" : "/") + name;
  }

  StatusOr<std::unique_ptr<FileEnd>> Open() const {
    if (!host) return OpenLocalEnd(root, path);
    pb::SharedPlace place;
    place.set_source(host->name());
    place.set_share(share);
    place.set_path(path);
    return MakeRemoteEnd(host->remote(), place);
  }

  // Empty if nothing is there.
  StatusOr<std::optional<pb::Entry::Kind>> Kind(const std::stop_token& stop) const {
    DBE_ASSIGN(const std::unique_ptr<FileEnd> end, Open());
    StatusOr<std::vector<pb::Entry>> entries;
    DBE_TRY(Retry(kUsualRetryPatience, stop, [&] { return (entries = end->List(/*deep=*/false)).status(); }));
    return entries->empty() || entries->front().kind() == pb::Entry::KIND_AWAITED
               ? std::nullopt
               : std::optional(entries->front().kind());
  }
};

// From one place on this machine to another.
Status ConvertAll(const Operand& from, const Operand& to, absl::FunctionRef<Status(const Path&, const Path&)> convert) {
  DBE_ASSIGN(const std::unique_ptr<FileEnd> end, from.Open());
  DBE_ASSIGN(const std::vector<pb::Entry> entries, end->List(/*deep=*/true));
  DBE_ASSIGN(Subtree target, Subtree::Open(to.root));
  for (const pb::Entry& entry : entries) {
    const std::string under = entry.path().empty() ? "" : "/" + entry.path();
    // This fails where a link is in the way.
    if (entry.kind() == pb::Entry::KIND_FOLDER) DBE_TRY(target.MakeFolder(to.path + under, entry.mode()));
    if (entry.kind() == pb::Entry::KIND_FILE)
      DBE_TRY(convert(from.root / (from.path + under), to.root / (to.path + under)));
  }
  return Ok();
}

StatusOr<Copied> CopyBytes(const Operand& from, const Operand& to, const std::stop_token& stop) {
  DBE_ASSIGN(const std::unique_ptr<FileEnd> source, from.Open());
  DBE_ASSIGN(const std::unique_ptr<FileEnd> target, to.Open());
  return Copy(*source, *target, stop);
}

// The host's form of the files is kept on this machine meanwhile, so that text is resumed and checked like the rest.
StatusOr<Copied> CopyText(const Config& config, const CopyOptions& options, const Operand& from, const Operand& to,
                          const std::stop_token& stop) {
  DBE_ASSIGN(const TextConversion conversion, TextConversion::For(options.records));
  const Operand staged = {
      .root = config.data_directory / "copy" / fmt::format("{:016x}", Hash(options.from + "\n" + options.to)),
      .path = from.name()};
  if (!from.host) DBE_TRY(Remove(staged.root));
  DBE_TRY(MakeDirectories(staged.root));
  Status converted = from.host ? Ok() : ConvertAll(from, staged, [&](const Path& lines, const Path& records) {
    return conversion.ToRecords(lines, records);
  });
  StatusOr<Copied> copied = !converted.ok() ? converted
                            : from.host     ? CopyBytes(from, staged, stop)
                                            : CopyBytes(staged, to, stop);
  if (from.host) {
    DBE_TRY(copied.status());
    converted = ConvertAll(staged, to,
                           [&](const Path& records, const Path& lines) { return conversion.ToLines(records, lines); });
  }
  DBE_TRY(Remove(staged.root));
  return converted.ok() ? copied : converted;
}

}  // namespace

Status RunCopy(const Config& config, const CopyOptions& options) {
  const std::stop_token stop = StopOnSignals().get_token();
  BecomeServer();
  DBE_ASSIGN(const Operand from, Operand::Parse(config, options.from, /*must_exist=*/true));
  DBE_ASSIGN(Operand to, Operand::Parse(config, options.to, /*must_exist=*/false));
  if (!from.host == !to.host)
    return Invalid("one of FROM and TO must be on the host, as SOURCE:SHARE/PATH, and the other here");
  DBE_ASSIGN(const std::optional<pb::Entry::Kind> kind, from.Kind(stop));
  if (!kind) return NotFound("there is no {}", options.from);
  if (kind == pb::Entry::KIND_OTHER) return Refused("{} is a link or a device, which is not copied", options.from);
  DBE_ASSIGN(const std::optional<pb::Entry::Kind> present, to.Kind(stop));
  if (to.names_a_folder && !present && to.host) return NotFound("there is no folder {}", options.to);
  if (to.names_a_folder || (kind == pb::Entry::KIND_FILE && present == pb::Entry::KIND_FOLDER)) to.Enter(from.name());

  const RecordOptions& records = options.records;
  const bool text =
      options.text || !records.encoding.empty() || !records.record_format.empty() || records.record_length;
  const absl::Time began = absl::Now();
  DBE_ASSIGN(const Copied copied, text ? CopyText(config, options, from, to, stop) : CopyBytes(from, to, stop));
  PrintLine("copied {} in {:.1f} s: sent {}{}{}", Count(copied.files, "file"),
            absl::ToDoubleSeconds(absl::Now() - began), FormatBytes(copied.sent_bytes),
            copied.resumed_bytes == 0 ? "" : ", resumed after " + FormatBytes(copied.resumed_bytes),
            copied.unchanged_files == 0 ? "" : fmt::format(", {} there already", copied.unchanged_files));
  return Ok();
}

}  // namespace dbe
