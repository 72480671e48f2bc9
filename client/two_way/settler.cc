#include "client/two_way/settler.h"

#include <algorithm>
#include <deque>

#include "audit/value_text.h"

namespace dbe {
namespace {

// A null where the target generates a value says that the source has not heard of that value yet.
bool AwaitsValue(const SharedColumn& column, RowRef row) {
  return column.generated_here && row.At(column).tag == Tag::kNull;
}

bool IsLoopedBack(const KeyChange& change, const SharedColumn& column) {
  return std::ranges::count(change.from.origin->loopback(),
                            change.table->source->columns(static_cast<int>(column.source)).name()) > 0;
}

// Either site may still lack a value that the other has generated.
bool SameRow(const SharedTable& table, RowRef row, std::span<const Cell> present) {
  for (size_t index = 0; row.images != nullptr && index < present.size(); ++index) {
    const SharedColumn& column = table.columns[index];
    if (!AwaitsValue(column, row) && !(column.generated_there && present[index].tag == Tag::kNull) &&
        !SameValue(row.At(column), present[index], column.type))
      return false;
  }
  return row.images != nullptr;
}

std::string TextOf(const SharedTable& table, RowRef row) {
  std::vector<Cell> cells;
  for (size_t column = 0; row.images != nullptr && column < table.columns.size(); ++column)
    cells.push_back(row.At(table.columns[column]));
  return row.images == nullptr ? "" : table.RowText(cells);
}

}  // namespace

std::vector<Settler::Merged> Settler::Merge(std::span<const KeyChange> changes) {
  std::vector<Merged> merged;
  absl::flat_hash_map<std::string_view, size_t> by_key;
  by_key.reserve(changes.size());
  for (const KeyChange& change : changes) {
    const size_t index =
        change.table->key.empty() ? merged.size() : by_key.try_emplace(change.key, merged.size()).first->second;
    if (index == merged.size()) merged.push_back({.before = change.before});
    merged[index].last = &change;
    merged[index].known = change.after.images != nullptr ? change.after : change.before;
  }
  return merged;
}

StatusOr<bool> Settler::ReadPresent(std::vector<Merged>& merged, const Versions& own) {
  bool guessed = false;
  std::map<const SharedTable*, std::pair<std::vector<RowRef>, std::vector<Merged*>>> by_table;
  for (Merged& change : merged) {
    change.exists = false;
    change.as_before = change.before.images == nullptr;
    change.as_after = change.last->after.images == nullptr;
    if (change.last->table->key.empty()) continue;
    if (pause_in_guessing_ == 0 && change.before.images == nullptr && !change.last->loops_back &&
        !change.last->restates && change.last->table->key_is_own && !own.contains(change.last->key)) {
      guessed = true;
      continue;
    }
    auto& [keys, changes] = by_table[change.last->table];
    keys.push_back(change.known);
    changes.push_back(&change);
  }
  for (const auto& entry : by_table) {
    const SharedTable& table = *entry.first;
    DBE_TRY(peer_.Read(table, entry.second.first, [&](size_t index, std::span<const Cell> present) {
      Merged& change = *entry.second.second[index];
      change.exists = true;
      change.as_before = SameRow(table, change.before, present);
      change.as_after = SameRow(table, change.last->after, present);
      if (!change.as_before && !change.as_after) change.present_row = table.RowText(present);
    }));
  }
  return guessed;
}

bool Settler::Beats(const Version& own, const KeyChange& change) const {
  if (change.restates) return own.time != change.from.time || own.site != change.from.site;
  if (change.loops_back || rule_ == ConflictRule::kSource) return false;
  if (rule_ == ConflictRule::kTarget) return own.time > change.seen;
  return std::pair(own.time, std::string_view(own.site)) > std::pair(change.from.time, change.from.site);
}

StatusOr<Versions> Settler::LoadVersions(const std::vector<Merged>& merged) {
  std::vector<std::string_view> keys;
  for (const Merged& change : merged) {
    if (change.last->restates ||
        versions_.MayHave(change.last->key,
                          rule_ == ConflictRule::kTarget ? change.last->seen + 1 : change.last->from.time))
      keys.push_back(change.last->key);
  }
  Versions own;
  if (!keys.empty()) DBE_TRY(peer_.LoadVersions(keys, own));
  return own;
}

StatusOr<Write> Settler::WriteFor(const Merged& change) {
  const KeyChange& last = *change.last;
  const SharedTable& table = *last.table;
  Write write = {last.after.images == nullptr ? Write::Kind::kDelete
                 : change.exists              ? Write::Kind::kUpdate
                                              : Write::Kind::kInsert,
                 &table,
                 change.known,
                 {},
                 0,
                 last.from.time};
  std::vector<std::string> generated;
  for (size_t index = 0; index < table.columns.size() && write.kind != Write::Kind::kDelete; ++index) {
    const SharedColumn& column = table.columns[index];
    if (last.loops_back ? IsLoopedBack(last, column) : !AwaitsValue(column, write.row)) continue;
    write.left_out.resize(table.columns.size());
    write.left_out[index] = true;
    generated.push_back(table.NameOf(column));
  }
  if (last.loops_back) {
    write.version = Stamp::kSideEffect;
    return write;
  }
  const bool is_usual = generated.empty() && last.from.origin == nullptr;
  if (is_usual) return write;
  pb::Origin origin = last.from.origin != nullptr ? *last.from.origin : pb::Origin();
  origin.set_site(std::string(last.from.site));
  origin.set_via(sites_.incoming().lineage);
  origin.set_rule(std::string(kConflictRules[static_cast<size_t>(rule_)]));
  origin.mutable_loopback()->Add(generated.begin(), generated.end());
  DBE_ASSIGN(write.origin, peer_.AddOrigin(origin));
  return write;
}

// Changes that come to the same are no conflict.
std::optional<Revision> Settler::ConflictOf(const Merged& change, bool wins) const {
  const KeyChange& last = *change.last;
  if (change.as_after || (wins && change.as_before) || last.table->key.empty()) return std::nullopt;
  const bool creates = change.before.images == nullptr;
  const bool deletes = last.after.images == nullptr;
  const std::string_view kind = creates && !deletes
                                    ? (change.exists ? "insert against insert" : "insert against delete")
                                : deletes       ? "delete against update"
                                : change.exists ? "update against update"
                                                : "update against delete";
  return Revision{"conflict",
                  last.table->own->dataset(),
                  ShownKey(last.key),
                  std::string(last.from.site),
                  last.from.time,
                  kind,
                  wins ? "source" : "target",
                  wins ? (change.exists ? change.present_row : "") : TextOf(*last.table, last.after)};
}

// For an echo of the target's latest write, which differs from the target's row.
void Settler::Restate(const Merged& change, Decision& decision) {
  const KeyChange& last = *change.last;
  const SharedTable& table = *last.table;
  const auto has_one_spelling = [&](size_t column) {
    return TagOf(table.columns[column].type) == Tag::kInteger || table.columns[column].type == pb::COLUMN_TYPE_TEXT;
  };
  decision.winners.push_back(&change);
  if (change.exists) {
    decision.writes.push_back({Write::Kind::kUpdate, &table, last.after, {}, 0, Stamp::kSideEffect});
    decision.revisions.push_back({"loopback",
                                  table.own->dataset(),
                                  ShownKey(last.key),
                                  std::string(last.from.site),
                                  last.from.time,
                                  {},
                                  {},
                                  change.present_row});
  } else if (!std::ranges::all_of(table.key, has_one_spelling)) {
    std::string spelling;
    for (const size_t column : table.key)
      spelling += fmt::format(" '{}'", ToText(last.after.At(table.columns[column])));
    decision.refusal = Refused(
        "the target spells a key of {} otherwise than the source, so its row would be doubled. Change it there to{}",
        table.own->dataset(), spelling);
  }
}

StatusOr<Settler::Decision> Settler::Decide(const std::vector<Merged>& merged, const Versions& own) {
  Decision decision;
  for (const Merged& change : merged) {
    const KeyChange& last = *change.last;
    if (last.loops_back && !change.exists) continue;
    const auto version = own.empty() ? own.end() : own.find(last.key);
    const bool known = version != own.end();
    if (last.restates) {
      if (known && !Beats(version->second, last) && !change.as_after) Restate(change, decision);
      continue;
    }
    // It has come by another way already.
    if (known && !last.loops_back && version->second.time == last.from.time && version->second.site == last.from.site &&
        change.as_after)
      continue;
    const bool wins = !known || !Beats(version->second, last);
    if (last.loops_back) {
      decision.revisions.push_back(
          {"loopback", last.table->own->dataset(), ShownKey(last.key), std::string(last.from.site), last.from.time});
    } else if (std::optional<Revision> conflict = ConflictOf(change, wins)) {
      decision.revisions.push_back(*std::move(conflict));
    }
    if (!wins) continue;
    DBE_ASSIGN(Write write, WriteFor(change));
    // A delete must be made to be in the audit, from which the other sites learn its version.
    if (write.kind == Write::Kind::kDelete && !change.exists)
      decision.placeholders.push_back({Write::Kind::kInsert, write.table, write.row, {}, 0, Stamp::kSideEffect});
    decision.writes.push_back(std::move(write));
    decision.winners.push_back(&change);
  }
  return decision;
}

Status Settler::Carry(const Decision& decision, bool guessed) {
  if (guessed && !decision.placeholders.empty()) DBE_TRY(peer_.Apply(decision.placeholders));
  // A row that cannot be there for a moment leaves no tombstone, which only matters to a later insert of its key.
  for (std::deque<std::span<const Write>> left = {decision.placeholders}; !guessed && !left.empty(); left.pop_front()) {
    const std::span<const Write> rows = left.front();
    if (rows.empty()) continue;
    DBE_TRY(peer_.Query("SAVEPOINT placeholders").status());
    const Status status = peer_.Apply(rows);
    if (!absl::IsFailedPrecondition(status)) DBE_TRY(status);
    if (!status.ok()) DBE_TRY(peer_.Query("ROLLBACK TO placeholders").status());
    DBE_TRY(peer_.Query("RELEASE placeholders").status());
    if (!status.ok() && rows.size() > 1)
      left.insert(left.end(), {rows.first(rows.size() / 2), rows.subspan(rows.size() / 2)});
  }
  return decision.writes.empty() ? Ok() : peer_.Apply(decision.writes);
}

Status Settler::Try(std::span<const KeyChange> changes, std::vector<Revision>& revisions, bool& refused) {
  constexpr int kRunsAfterAWrongGuess = 20;
  if (pause_in_guessing_ > 0) --pause_in_guessing_;
  std::vector<Merged> merged = Merge(changes);
  DBE_ASSIGN(Versions own, LoadVersions(merged));
  for (bool failed_before = false;;) {
    DBE_ASSIGN(const bool guessed, ReadPresent(merged, own));
    DBE_ASSIGN(Decision decision, Decide(merged, own));
    DBE_TRY(peer_.Query("SAVEPOINT decided").status());
    const Status carried = Carry(decision, guessed);
    if (!absl::IsFailedPrecondition(carried)) DBE_TRY(carried);
    if (!carried.ok()) DBE_TRY(peer_.Query("ROLLBACK TO decided").status());
    DBE_TRY(versions_.CatchUp(/*storing=*/false));
    const Versions& fresh = versions_.fresh();
    const bool outdated = !fresh.empty() && std::ranges::any_of(decision.winners, [&](const Merged* change) {
      const auto version = fresh.find(change->last->key);
      return version != fresh.end() && (!carried.ok() || Beats(version->second, *change->last));
    });
    if (outdated && carried.ok()) DBE_TRY(peer_.Query("ROLLBACK TO decided").status());
    DBE_TRY(peer_.Query("RELEASE decided").status());
    for (const auto& [key, version] : fresh) own[key] = version;
    DBE_TRY(versions_.Store());
    if (guessed && !carried.ok()) pause_in_guessing_ = kRunsAfterAWrongGuess;
    if (outdated || (guessed && !carried.ok())) continue;
    DBE_TRY(decision.refusal);
    refused = !carried.ok();
    if (refused && (changes.size() > 1 || std::exchange(failed_before, true))) return carried;
    if (refused) continue;
    std::ranges::move(decision.revisions, std::back_inserter(revisions));
    return Ok();
  }
}

Status Settler::Apply(std::span<const KeyChange> changes, std::vector<Revision>& revisions) {
  pb::Origin usual;
  usual.set_site(sites_.incoming().lineage);
  usual.set_via(sites_.incoming().lineage);
  usual.set_rule(std::string(kConflictRules[static_cast<size_t>(rule_)]));
  DBE_TRY(peer_.AddOrigin(usual).status());
  // A value that is written back cannot be merged with a whole row, nor rows of two layouts with each other.
  absl::flat_hash_map<std::string_view, const KeyChange*> firsts;
  const bool uniform = std::ranges::all_of(
      changes, [&](const KeyChange& change) { return !change.loops_back && change.table == changes.front().table; });
  const auto clash = uniform ? changes.end() : std::ranges::find_if(changes, [&](const KeyChange& change) {
    const KeyChange& first = *firsts.try_emplace(change.key, &change).first->second;
    return first.loops_back != change.loops_back || first.table != change.table;
  });
  size_t split = clash - changes.begin();
  if (split == changes.size()) {
    bool refused = false;
    const Status status = Try(changes, revisions, refused);
    if (!refused || !absl::IsFailedPrecondition(status)) return status;
    if (changes.size() == 1)
      return Refused("cannot apply the change to {}, key {}: {}", changes.front().table->own->dataset(),
                     ShownKey(changes.front().key), Message(status));
    // Merged changes can collide where the updates, in their order, do not.
    split /= 2;
  }
  DBE_TRY(Apply(changes.first(split), revisions));
  return Apply(changes.subspan(split), revisions);
}

}  // namespace dbe
