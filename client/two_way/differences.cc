#include "client/two_way/differences.h"

#include <algorithm>

#include "audit/canonical_text.h"
#include "audit/record.h"
#include "cli/output.h"
#include "platform/text.h"
#include "sql/sqlite.h"

namespace dbe {
namespace {

constexpr size_t kMostLogged = 100'000;

// Notes a hash of each row in a temporary database, which sorts them on disk.
class RowHasher final : public Consumer {
 public:
  RowHasher(Sites& sites, bool of_own, sqlite::Statement& insert) : sites_(sites), of_own_(of_own), insert_(insert) {}

  Status Take(const Batch& batch, std::span<const Update> updates) override {
    std::string row;
    for (const Update& update : updates) {
      const Images& images = batch.images[update.images];
      DBE_ASSIGN(const SharedTable* table, sites_.TableFor(images.layout, of_own_));
      if (table == nullptr) break;
      row.clear();
      for (const SharedColumn& column : table->columns) {
        const Cell cell = images.columns[of_own_ ? column.own : column.source].At(update.row);
        if (cell.tag > Tag::kNotSent) AppendCanonicalText(cell, column.type, row += '=');
        row += '\0';
      }
      const std::string key = table->KeyOf(images, update.row, of_own_);
      DBE_TRY(insert_.With(table->own->dataset(), key, Hash(row), of_own_ ? -1 : 1).Run());
    }
    return Ok();
  }
  Status Commit(const Position& /*position*/) override { return Ok(); }

 private:
  Sites& sites_;
  const bool of_own_;
  sqlite::Statement& insert_;
};

}  // namespace

StatusOr<Compared> CompareSites(Sites& sites, const std::stop_token& stop, std::vector<Revision>& revisions) {
  DBE_ASSIGN(const sqlite::Database scratch, sqlite::Database::Open("", sqlite::Database::Mode::kCreate));
  DBE_TRY(scratch.Execute("PRAGMA journal_mode = OFF; CREATE TABLE rows (dataset, key, hash, side); BEGIN"));
  DBE_ASSIGN(sqlite::Statement insert, scratch.Prepare("INSERT INTO rows VALUES (?, ?, ?, ?)"));
  Compared compared;
  for (const bool of_own : {false, true}) {
    const SiteSource& site = of_own ? sites.own() : sites.incoming();
    RowHasher hasher(sites, of_own, insert);
    DBE_ASSIGN((of_own ? compared.own : compared.incoming),
               Subscription(*site.remote, {.source = site.name}, stop).Clone(hasher, nullptr, /*fresh=*/true));
  }
  DBE_ASSIGN(sqlite::Statement differing, scratch.Prepare(R"(
    SELECT dataset, key, min(more) > 0, max(more) < 0 FROM (SELECT dataset, key, sum(side) more FROM rows GROUP BY key, hash HAVING more <> 0) GROUP BY key)"));
  constexpr std::array<std::string_view, 3> kKinds = {"only at the source", "only at the target", "not alike"};
  std::map<std::string, std::array<uint64_t, kKinds.size()>> counts;
  while (true) {
    DBE_ASSIGN(const bool found, differing.Step());
    if (!found) break;
    const size_t kind = differing.Integer(2) != 0 ? 0 : differing.Integer(3) != 0 ? 1 : 2;
    ++counts[std::string(differing.Bytes(0))][kind];
    if (revisions.size() < kMostLogged)
      revisions.push_back({"difference", std::string(differing.Bytes(0)), ShownKey(std::string(differing.Bytes(1))), "",
                           0, kKinds[kind]});
  }
  for (const auto& [dataset, count] : counts) {
    PrintLine("{}: {} differs at the start: {} {}, {} {}, {} {}", sites.incoming().name, Printable(dataset),
              Count(count[0], "row"), kKinds[0], count[1], kKinds[1], count[2], kKinds[2]);
  }
  PrintLine("{}: {}", sites.incoming().name,
            counts.empty() ? "the shared tables are equal at the start"
                           : "unless updates are on their way, those rows stay so until they are next written; "
                             "`dbclient revisions` lists them");
  return compared;
}

}  // namespace dbe
