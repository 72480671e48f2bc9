// The database that a two-way sync writes to, and what it keeps there.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <map>
#include <memory>
#include <optional>

#include "audit/batch.h"
#include "client/two_way/shared_table.h"
#include "platform/file.h"

namespace dbe {

// Orders the writes to one key, the same way at every site.
struct Version {
  int64_t time = 0;
  std::string site;
  bool is_first = false;  // A hint: its key was created, so it is unlikely to have a version yet.
};

using Versions = absl::flat_hash_map<std::string, Version>;  // By SharedTable::KeyOf.

struct TwoWayState {
  std::optional<Position> incoming;
  std::optional<Position> own;  // How far the versions follow this database's own audit.
  int64_t seen = 0;             // The other site had applied this one's writes up to that time.
  int64_t newest_version = 0;
};

struct Revision {
  std::string_view kind;
  std::string dataset;
  std::string key;
  std::string site;
  int64_t time = 0;
  std::string_view conflict = {};
  std::string_view winner = {};
  std::string losing_row = {};
};
inline constexpr std::array<std::string_view, 10> kRevisionColumns = {
    "logged_at", "source", "kind", "dataset", "key", "origin_site", "origin_time", "conflict", "winner", "losing_row"};

// A row in the source's columns.
struct RowRef {
  const Images* images = nullptr;  // Null for no row.
  uint32_t row = 0;

  Cell At(const SharedColumn& column) const { return images->columns[column.source].At(row); }
};

struct Write {
  enum class Kind { kDelete, kUpdate, kInsert };

  Kind kind = Kind::kInsert;
  const SharedTable* table = nullptr;
  RowRef row;
  std::vector<bool> left_out;  // Empty, or for each column whether the database is to keep or generate it.
  size_t origin = 0;           // From AddOrigin.
  int64_t version = 0;
};

// One thread at a time may use it. Only the reading of revisions and of the lineages needs no transaction.
class Peer {
 public:
  virtual ~Peer() = default;

  // Without any password.
  virtual std::string name() const = 0;
  // Those under which it is captured.
  virtual StatusOr<std::vector<std::string>> Lineages() = 0;

  // No other sync of this source can write until it ends.
  virtual Status Begin() = 0;
  virtual Status Commit() = 0;
  virtual void RollBack() = 0;
  // Any statement that both engines take, with parameters $1, $2 and so on. NULL comes back as the empty string.
  virtual StatusOr<std::vector<std::vector<std::string>>> Query(const std::string& sql,
                                                                const std::vector<std::string>& parameters = {}) = 0;

  virtual Status StoreVersions(const Versions& versions) = 0;
  // Adds those that it has to `found`.
  virtual Status LoadVersions(const std::vector<std::string_view>& keys, Versions& found) = 0;
  virtual Status Log(const std::vector<Revision>& revisions) = 0;

  // Locks the rows that have these rows' keys, and passes on each with its index and a cell for each shared column.
  virtual Status Read(const SharedTable& table, std::span<const RowRef> keys,
                      absl::FunctionRef<void(size_t, std::span<const Cell>)> take) = 0;
  // For the rest of the transaction.
  virtual StatusOr<size_t> AddOrigin(const pb::Origin& origin) = 0;
  // Each key comes once. kFailedPrecondition means that the database refuses them together.
  virtual Status Apply(std::span<const Write> writes) = 0;
};

StatusOr<std::unique_ptr<Peer>> OpenPeer(const std::string& url, const std::string& source);
std::unique_ptr<Peer> OpenPostgresPeer(const std::string& url, const std::string& source);
std::unique_ptr<Peer> OpenSqlitePeer(const Path& file, const std::string& source);

StatusOr<TwoWayState> LoadState(Peer& peer, const std::string& source);
Status SaveState(Peer& peer, const std::string& source, const TwoWayState& state);
// The values of kRevisionColumns; empty ones are NULL.
std::array<std::string, kRevisionColumns.size()> RevisionRow(const Revision& revision, const std::string& source,
                                                             const std::string& logged_at);

// Each engine makes these, with its own type for a time in place of {0}, and what makes text compare as bytes in place
// of {1}.
inline constexpr char kTwoWayTables[] = R"(
  CREATE TABLE IF NOT EXISTS _dbenterprise_two_way (source text PRIMARY KEY, state text NOT NULL);
  CREATE TABLE IF NOT EXISTS _dbenterprise_versions (
    source text {1}, key text {1}, version bigint NOT NULL, site text NOT NULL, PRIMARY KEY (source, key));
  CREATE TABLE IF NOT EXISTS _dbenterprise_revisions (
    logged_at {0}, source text, kind text, dataset text, key text, origin_site text, origin_time {0}, conflict text,
    winner text, losing_row text))";

}  // namespace dbe
