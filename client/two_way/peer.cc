#include "client/two_way/peer.h"

#include <absl/strings/str_split.h>

#include <boost/filesystem/operations.hpp>

#include "audit/value_text.h"
#include "platform/text.h"
#include "sql/postgres.h"
#include "sql/sqlite.h"

namespace dbe {

StatusOr<std::unique_ptr<Peer>> OpenPeer(const std::string& url, const std::string& source) {
  if (postgres::IsUrl(url)) return OpenPostgresPeer(url, source);
  if (const std::optional<Path> file = sqlite::FileOfUrl(url, boost::filesystem::current_path()))
    return OpenSqlitePeer(*file, source);
  return Invalid("two-way replication needs --to postgresql://USER@HOST/DATABASE or sqlite:FILE");
}

// The lineage and the location of each position, and then the two times.
StatusOr<TwoWayState> LoadState(Peer& peer, const std::string& source) {
  DBE_ASSIGN(const auto rows, peer.Query("SELECT state FROM _dbenterprise_two_way WHERE source = $1", {source}));
  if (rows.empty()) return TwoWayState();
  const std::vector<std::string> words = absl::StrSplit(rows[0][0], ' ');
  if (words.size() != 6) return DataLoss("the target's _dbenterprise_two_way is damaged");
  DBE_ASSIGN(const Location incoming, Location::Parse(words[1]));
  DBE_ASSIGN(const Location own, Location::Parse(words[3]));
  return TwoWayState{Position{{words[0], ""}, incoming}, Position{{words[2], ""}, own},
                     ParseNumber<int64_t>(words[4]).value_or(0), ParseNumber<int64_t>(words[5]).value_or(0)};
}

Status SaveState(Peer& peer, const std::string& source, const TwoWayState& state) {
  const std::string text =
      fmt::format("{} {} {} {} {} {}", state.incoming->identity.lineage, state.incoming->location,
                  state.own->identity.lineage, state.own->location, state.seen, state.newest_version);
  return peer
      .Query(
          "INSERT INTO _dbenterprise_two_way VALUES ($1, $2) ON CONFLICT (source) DO UPDATE SET state = excluded.state",
          {source, text})
      .status();
}

std::array<std::string, kRevisionColumns.size()> RevisionRow(const Revision& revision, const std::string& source,
                                                             const std::string& logged_at) {
  return {logged_at,
          source,
          std::string(revision.kind),
          revision.dataset,
          revision.key,
          revision.site,
          revision.time <= 0 ? "" : ToText(TimeCell(absl::FromUnixMicros(revision.time))),
          std::string(revision.conflict),
          std::string(revision.winner),
          revision.losing_row};
}

}  // namespace dbe
