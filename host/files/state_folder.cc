#include "host/files/state_folder.h"

#include <algorithm>

#include "audit/record.h"

namespace dbe {

Path StateFolder::Acceptance(const std::string& file) const {
  return path_ / fmt::format("{:016x}.accepted", Hash(file));
}

StatusOr<pb::RecordFilesState> StateFolder::Load(uint64_t number) const {
  DBE_ASSIGN(const std::string stored, ReadFile(StateFile(number), UINT32_MAX));
  pb::RecordFilesState state;
  DBE_TRY(Within(StateFile(number).string(), ParseRecord(stored, state).status()));
  return state;
}

Status StateFolder::Save(uint64_t number, const pb::RecordFilesState& state) const {
  std::string stored;
  AppendRecord(state, {}, stored);
  return ReplaceFile(StateFile(number), stored);
}

Status StateFolder::KeepOnly(uint64_t number, const pb::RecordFilesState& state) const {
  DBE_ASSIGN(const std::vector<std::string> names, ListDirectory(path_));
  for (const std::string& name : names) {
    const auto uses_it = [&](const auto& entry) { return entry.second.rows_file() == name; };
    const bool stale = name.ends_with(".state")
                           ? path_ / name != StateFile(number)
                           : name.ends_with(".rows") && std::none_of(state.sets().begin(), state.sets().end(), uses_it);
    if (stale) DBE_TRY(Remove(path_ / name));
  }
  return Ok();
}

}  // namespace dbe
