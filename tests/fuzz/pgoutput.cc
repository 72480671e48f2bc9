// The input is pgoutput's messages, each after its size as one byte. A relation's types are our own numbers for them.
#include "host/postgres/pgoutput.h"

#include <boost/filesystem/operations.hpp>

#include "audit/value_text.h"
#include "tests/fuzz/fuzz.h"

void dbe::Fuzz(const std::string& input) {
  static const std::unique_ptr<TrailWriter> writer =
      *TrailWriter::Open(TrailFolder(boost::filesystem::absolute("fuzzed-trail")), TrailWriter::Repacking::kNever);
  if (!writer->started()) DBE_CHECK(Journal::Start(*writer, "fuzz", "", {}).ok(), "the trail does not start");
  const std::unique_ptr<Journal> journal = *Journal::Open(*writer, UINT64_MAX);
  const auto resolve = [&](const LoggedRelation& relation) {
    Table table = {NewLayout("postgresql", "public", std::to_string(relation.oid)), {}};
    table.marks.add_relations(relation.oid);
    for (const LoggedRelation::Attribute& attribute : relation.attributes) {
      pb::Column& column = *table.layout.add_columns();
      column.set_name(IsUtf8(attribute.name) ? attribute.name : "");
      column.set_type(static_cast<pb::ColumnType>(attribute.type % pb::ColumnType_ARRAYSIZE));
    }
    // A second layout would close the audit file, and so slow every later input.
    return journal->datasets().contains(table.layout.dataset()) ? StatusOr<LayoutPtr>(nullptr) : journal->Define(table);
  };
  PgoutputDecoder decoder(*journal, resolve, 0);
  for (WireReader in(input); !in.rest().empty() && in.sound();) {
    if (!decoder.Take(in.Bytes(in.Read<uint8_t>())).ok()) return;
  }
}
