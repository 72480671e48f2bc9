#include "host/postgres/pgoutput.h"

#include <algorithm>

#include "audit/value_text.h"
#include "host/origin_marks.h"
#include "host/postgres/values.h"
#include "platform/text.h"

namespace dbe {
namespace {

std::string_view NextLine(std::string_view text, size_t& at) {
  const size_t end = std::min(text.find('\n', at), text.size());
  const std::string_view line = text.substr(at, end - at);
  at = std::min(end + 1, text.size());
  return line;
}

}  // namespace

// The position; then the witness's time, if there is one; then its end, unless that is the position.
std::string PgoutputDecoder::CaptureState(Lsn lsn, const Witness& witness) {
  std::string state(reinterpret_cast<const char*>(&lsn), sizeof lsn);
  state += witness.time;
  if (witness.end != 0 && witness.end != lsn) state.append(reinterpret_cast<const char*>(&witness.end), sizeof lsn);
  return state;
}

PgoutputDecoder::Witness PgoutputDecoder::WitnessOf(std::string_view capture_state) {
  constexpr size_t kWord = sizeof(Lsn);
  if (capture_state.size() < 2 * kWord) return {};
  return {LsnOf(capture_state.substr(capture_state.size() > 2 * kWord ? 2 * kWord : 0)),
          std::string(capture_state.substr(kWord, kWord))};
}

Lsn PgoutputDecoder::LsnOf(std::string_view capture_state) {
  Lsn lsn = 0;
  std::memcpy(&lsn, capture_state.data(), std::min(sizeof lsn, capture_state.size()));
  return lsn;
}

Status PgoutputDecoder::Take(std::string_view message) {
  WireReader in(message);
  const auto kind = in.Read<char>();
  const bool taking = state_ == State::kTaking;
  switch (kind) {
    case 'B':
      DBE_TRY(Begin(in));
      break;
    case 'C':
      DBE_TRY(Commit(in));
      break;
    case 'R':
      Describe(in);
      break;
    case 'I':
    case 'U':
    case 'D':
      if (taking)
        DBE_TRY(Change(kind == 'I'   ? UpdateType::kCreate
                       : kind == 'U' ? UpdateType::kModify
                                     : UpdateType::kDelete,
                       in));
      break;
    case 'T':
      if (taking) DBE_TRY(Truncate(in));
      break;
    case 'M':
      if (taking) TakeMark(in);
      break;
    case 'O':
      in.Read<Lsn>();
      if (taking) NameWriter(in.Text());
      break;
    case 'Y':
      break;
    default:
      return DataLoss("pgoutput sent a message of unknown kind {}", int{kind});
  }
  return in.sound() ? Ok() : DataLoss("pgoutput sent a short message of kind {}", kind);
}

Status PgoutputDecoder::Begin(WireReader& in) {
  if (inside_transaction()) return DataLoss("pgoutput began a transaction inside another");
  origins_.clear();
  stamped_oid_ = 0;
  const auto commit_start = in.Read<Lsn>();
  const auto commit_time = in.Read<uint64_t>();
  if (commit_start >= limit_) AdvanceTo(limit_);
  state_ = commit_start >= position_ && commit_start < limit_ ? State::kTaking : State::kDropping;
  if (state_ == State::kTaking) journal_.Begin(static_cast<int64_t>(commit_time + absl::ToUnixMicros(CellEpoch())));
  return Ok();
}

Status PgoutputDecoder::Commit(WireReader& in) {
  in.Bytes(sizeof(uint8_t) + sizeof(Lsn));  // Flags, and the start of the commit record.
  const auto commit_end = in.Read<Lsn>();
  const std::string_view commit_time = in.Bytes(sizeof(int64_t));
  if (!in.sound() || std::exchange(state_, State::kBetween) != State::kTaking) return Ok();
  position_ = commit_end;
  last_commit_ = {commit_end, std::string(commit_time)};
  return journal_.End(CaptureState());
}

void PgoutputDecoder::NameWriter(std::string_view name) {
  constexpr size_t kLongestName = 200;
  pb::Origin origin;
  origin.set_writer(IsUtf8(name.substr(0, kLongestName)) ? std::string(name.substr(0, kLongestName)) : "?");
  journal_.SetOrigin(name.empty() ? nullptr : &origin);
}

void PgoutputDecoder::StampLast(std::string_view stamp) {
  const size_t space = std::min(stamp.find(' '), stamp.size());
  const size_t number = ParseNumber<size_t>(stamp.substr(0, space)).value_or(SIZE_MAX);
  const int64_t version = ParseNumber<int64_t>(stamp.substr(std::min(space + 1, stamp.size()))).value_or(0);
  if (number < origins_.size() && (version > 0 || version == Stamp::kSideEffect) && version < INT64_MAX / 2)
    journal_.StampLast(origins_[number], version);
}

// A barrier's message, and any other program's, matters only by the commit that follows it.
void PgoutputDecoder::TakeMark(WireReader& in) {
  in.Bytes(sizeof(uint8_t) + sizeof(Lsn));  // Flags, and its place.
  const std::string_view prefix = in.Text();
  const std::string_view content = in.Bytes(in.Read<uint32_t>());
  if (prefix == kStampPrefix) {
    StampLast(content);
  } else if (prefix == kStampsPrefix) {
    stamps_ = content;
    next_stamp_ = 0;
    stamped_oid_ = ParseNumber<uint32_t>(NextLine(stamps_, next_stamp_)).value_or(0);
  } else if (prefix == kOriginPrefix) {
    if (pb::Origin& origin = origins_.emplace_back();
        !origin.ParseFromArray(content.data(), static_cast<int>(content.size())))
      origin.Clear();
  } else if (prefix == kWriterPrefix) {
    NameWriter(content);
  }
}

void PgoutputDecoder::Describe(WireReader& in) {
  LoggedRelation logged = {.oid = in.Read<uint32_t>()};
  in.Text();  // The schema and the name, which for a partition are not the data set's.
  in.Text();
  logged.full_identity = in.Read<char>() == 'f';
  for (int left = in.Read<uint16_t>(); left > 0 && in.sound(); --left) {
    in.Read<uint8_t>();  // Flags.
    logged.attributes.push_back({std::string(in.Text()), in.Read<uint32_t>(), in.Read<int32_t>()});
  }
  const uint32_t oid = logged.oid;
  relations_[oid] = {.logged = std::move(logged)};
}

StatusOr<const PgoutputDecoder::Relation*> PgoutputDecoder::Resolved(uint32_t oid) {
  const auto found = relations_.find(oid);
  if (found == relations_.end()) return DataLoss("pgoutput sent an update of relation {} without describing it", oid);
  Relation& relation = found->second;
  if (std::exchange(relation.resolved, true)) return &relation;
  DBE_ASSIGN(relation.layout, resolve_(relation.logged));
  if (!relation.layout) return &relation;
  const auto& columns = relation.layout->columns();
  for (const LoggedRelation::Attribute& attribute : relation.logged.attributes) {
    relation.columns.push_back(
        static_cast<uint32_t>(std::ranges::find(columns, attribute.name, &pb::Column::name) - columns.begin()));
  }
  if (!std::ranges::is_permutation(relation.columns, Projection::Whole(relation.layout).columns)) {
    return DataLoss("pgoutput's columns of {} do not match its layout", relation.layout->dataset());
  }
  return &relation;
}

bool PgoutputDecoder::ReadImage(const Relation& relation, bool may_repeat, WireReader& in, Images& images) {
  bool sound = in.Read<uint16_t>() == relation.columns.size();
  for (const uint32_t index : relation.columns) {
    Column& column = images.columns[index];
    const auto form = in.Read<char>();
    if (form == 'n') {
      column.Add(Cell());
    } else if (form == 'u' && may_repeat) {
      column.RepeatLast();  // A large value that did not change is sent only in the before-image.
    } else {
      const auto add = form == 'b' ? &AddBinaryValue : &AddTextValue;
      sound = sound && (form == 'b' || form == 't') &&
              add(relation.layout->columns(static_cast<int>(index)), in.Bytes(in.Read<uint32_t>()), column);
    }
    if (!sound) return false;
  }
  return sound;
}

Status PgoutputDecoder::Change(UpdateType type, WireReader& in) {
  DBE_ASSIGN(const Relation* relation, Resolved(in.Read<uint32_t>()));
  if (!relation->layout) return Ok();
  DBE_ASSIGN(Images * images, journal_.Add(type, relation->layout, in.rest().size()));
  bool sound = true;
  if (HasBefore(type)) sound = in.Read<char>() == 'O' && ReadImage(*relation, /*may_repeat=*/false, in, *images);
  if (HasAfter(type)) sound = sound && in.Read<char>() == 'N' && ReadImage(*relation, HasBefore(type), in, *images);
  if (type == UpdateType::kCreate && relation->logged.oid == stamped_oid_) StampLast(NextLine(stamps_, next_stamp_));
  return sound ? Ok() : DataLoss("pgoutput sent a row of {} that cannot be read", relation->layout->dataset());
}

Status PgoutputDecoder::Truncate(WireReader& in) {
  std::map<std::string, std::pair<LayoutPtr, int>> emptied;  // With how many of its relations, by data set.
  auto left = in.Read<uint32_t>();
  in.Read<uint8_t>();  // Options.
  for (; left > 0 && in.sound(); --left) {
    DBE_ASSIGN(const Relation* relation, Resolved(in.Read<uint32_t>()));
    if (!relation->layout) continue;
    auto& [layout, count] = emptied[relation->layout->dataset()];
    layout = relation->layout;
    ++count;
  }
  for (const auto& [dataset, entry] : emptied) {
    // The log does not say which rows a partition had.
    const bool whole = entry.second == journal_.datasets().at(dataset).marks.relations_size();
    DBE_TRY(whole ? journal_.Add(UpdateType::kPurge, entry.first).status() : journal_.MakeReloadDue(dataset));
  }
  return Ok();
}

}  // namespace dbe
