#include "cli/program.h"
#include "host/commands.h"

int main(int argc, char** argv) {
  using dbe::Config;
  dbe::Program program("dbserver", "The host server: reads a database's log once, into numbered audit files.",
                       {"dbserver prepare shop", "dbserver run"});
  std::string source;
  std::string afn;
  dbe::DecodeOptions decode;
  bool dry_run = false;
  bool json = false;
  const auto add = [&](const std::string& name, const std::string& summary,
                       std::function<dbe::Status(const Config&)> action) {
    return program.Add(name, summary, std::move(action))
        .Required("SOURCE", source, "A [host.source.SOURCE] of the configuration");
  };

  add("prepare", "Set the database up for capture; the audit starts here",
      [&](const Config& config) { return PrepareSource(config, source, dry_run); })
      .Flag("--dry-run", dry_run, "Only show the statements")
      .Examples({"dbserver prepare shop --dry-run", "dbserver prepare shop"});
  add("release", "Undo prepare", [&](const Config& config) { return ReleaseSource(config, source, dry_run); })
      .Flag("--dry-run", dry_run, "Only show the statements")
      .Examples({"dbserver release shop"});
  add("reset", "Start anew after a lost slot or a restore: release, then prepare. Clients must clone again",
      [&](const Config& config) { return ResetSource(config, source); })
      .Examples({"dbserver reset shop"});
  program.Add("run", "Capture and serve, in the foreground. A director does this by itself", dbe::RunHost)
      .Examples({"dbserver run --config host.toml"});
  add("close", "Close the audit file after all that is committed, and print its number", [&](const Config& config) {
    return CloseAuditFile(config, source);
  }).Examples({"dbenterprise cache shop \"$(dbserver close shop)\""});
  add("info", "List the audit files and who holds them",
      [&](const Config& config) { return ShowAuditInfo(config, source, json); })
      .Flag("--json", json, "For scripts")
      .Examples({"dbserver info shop"});
  add("remove", "Remove closed audit files that no named reader needs",
      [&](const Config& config) { return RemoveAuditFiles(config, source, afn); })
      .Option("AFN", afn, "The last file to remove; default: as many as can be")
      .Examples({"dbserver remove shop", "dbserver remove shop 12"});
  add("notify", "Tell the directors in `notify` of the newest closed audit file", [&](const Config& config) {
    return NotifyDirectors(config, source);
  }).Examples({"dbserver notify shop"});
  add("accept", "Take a record file as it is now, although it is much shorter or has changed",
      [&](const Config& config) { return AcceptRecordFile(config, source, decode.file); })
      .Required("FILE", decode.file, "In the source's folder")
      .Examples({"dbserver accept bank CUSTOMER.dat"});
  program.Add("decode", "Print a record file as JSON lines", [&] { return DecodeRecordFile(decode); })
      .Required("FILE", decode.file, "The records")
      .Required("--layout", decode.layout, "A COBOL copybook or a DASDL description")
      .Option("--encoding", decode.records.encoding,
              "Default: cp037. Also cp273, cp500, cp1047, cp1140 to cp1148, ascii, utf-8", "NAME")
      .Option("--record-format", decode.records.record_format, "Default: fixed", "fixed|rdw|bdw|lines")
      .Option("--record-length", decode.records.record_length, "In bytes, if not the layout's")
      .Option("--floats", decode.records.floats, "Default: ibm for EBCDIC, otherwise ieee", "ibm|ieee")
      .Option("--dialect", decode.records.dialect, "Whose sizes binary items have. Default: ibm",
              "ibm|gnucobol|microfocus")
      .Option("--depending", decode.records.depending,
              "Where items after an OCCURS DEPENDING ON lie. Default: by the record's length", "padded|shifted")
      .Flag("--decimal-comma", decode.records.decimal_comma, "DECIMAL-POINT IS COMMA")
      .Option("--when", decode.when, "Decode this REDEFINES branch only where the condition holds", "ITEM=CONDITION")
      .Option("--skip", decode.records.skip, "Leave out such records, as headers and trailers", "CONDITION")
      .Option("--dataset", decode.records.dataset, "Of a DASDL. Default: the only one, or the file's name", "NAME")
      .Option("--logical-database", decode.records.logical_database, "Of a DASDL, whose names --dataset then uses",
              "NAME")
      .Option("--format", decode.format, "count decodes every value and prints the number of records", "json|count")
      .Examples(
          {"dbserver decode CUST.dat --layout CUST.cpy",
           "dbserver decode COMP.dat --layout COMP.cpy --record-format rdw --when \"contacts=segment_id = 'P'\""});
  return program.Run(argc, argv);
}
