// Answers a filter's lookups along a stream, as they stood at each update.
//
// It hands FilterRun the same updates with each lookup's result as a further column. Where a value comes or goes, it
// adds a modify for each row that has it, in which only that result changes; FilterRun makes creates and deletes of
// those.
#pragma once

#include "enterprise/lookup_state.h"
#include "rpc/source.h"

namespace dbe {

class LookupRun final : public ExtractSink {
 public:
  using Emit = absl::FunctionRef<Status(const Batch&)>;

  static StatusOr<std::unique_ptr<LookupRun>> Open(const Path& folder, FilterPtr filter,
                                                   FilterRun::CurrentLayouts current);

  // How far it has taken the base's audit. Empty until it has had an extract.
  const std::optional<Position>& position() const { return position_; }
  const std::optional<Position>& committed() const { return state_->position(); }

  // An extract of the base replaces the state. Commit it afterwards.
  Status Begin(const Position& position, const LayoutList& layouts) override;
  Status Add(const Frame& frame) override;

  // `in` must hold position().
  Status Apply(const Batch& in, Emit emit);
  // Does nothing inside a transaction.
  Status Commit();
  Status RollBack();

 private:
  struct Keys {
    size_t lookup = 0;
    std::vector<std::string> of_rows;
  };

  LookupRun(FilterPtr filter, FilterRun::CurrentLayouts current, std::unique_ptr<LookupState> state)
      : filter_(std::move(filter)),
        current_(std::move(current)),
        state_(std::move(state)),
        position_(state_->position()) {}

  StatusOr<LookupRoles*> RolesOf(const LayoutPtr& layout);
  Status Adopt(const LayoutPtr& layout, const LookupRoles& roles);
  Status Keep(const Update& update, const Images& images, const LookupRoles& roles);
  Status Take(const Batch& in, const Update& update, const std::vector<Keys>& supplied, Emit emit);
  Images& AddUpdate(Location at, UpdateType type, const LayoutPtr& layout, const LookupRoles& roles);
  void AddResults(const LookupRoles& roles, Images& images, uint32_t row) const;
  Status Recount(size_t lookup, const std::string& key, int64_t count, Location& at, Emit emit);

  const FilterPtr filter_;
  const FilterRun::CurrentLayouts current_;
  const std::unique_ptr<LookupState> state_;
  std::optional<Position> position_;
  bool inside_transaction_ = false;
  absl::flat_hash_map<uint32_t, std::unique_ptr<LookupRoles>> roles_;  // By layout id.
  LayoutMap extract_layouts_;
  Batch out_;
};

}  // namespace dbe
