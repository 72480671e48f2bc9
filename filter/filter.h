// A source's filter: images in, filtered images out.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "audit/batch.h"
#include "filter/binder.h"
#include "filter/syntax.h"

namespace dbe {

// What the configuration says, parsed. It does not change, so threads may share it.
// Its errors may name anything in the base source, and so are not for the filtered source's clients.
class Filter {
 public:
  struct Rules {
    std::vector<Select> selects;
    bool pass_others = true;  // Data sets that no SELECT names.
    bool keep_before_images = true;
  };

  explicit Filter(Rules rules);

  // Appended to the base's in Identity::filter. Empty if every row and column passes.
  const std::string& fingerprint() const { return fingerprint_; }
  const Rules& rules() const { return rules_; }
  // Then batches must pass through a LookupRun first.
  bool has_lookups() const {
    return std::ranges::any_of(rules_.selects, [](const Select& select) { return !select.lookups.empty(); });
  }
  bool changes_nothing() const { return fingerprint_.empty() && rules_.keep_before_images; }

  // The layouts that clients see, given the base's current ones. Checks that each SELECT fits them.
  StatusOr<LayoutList> Project(const LayoutList& current, bool base_has_before_images) const;

  // How updates of `layout` pass; empty if none does.
  StatusOr<std::optional<BoundSelect>> BindTo(const LayoutPtr& layout, const LayoutList& current) const;

 private:
  Rules rules_;
  std::string fingerprint_;
};

// The one of `layouts` that a SELECT names.
StatusOr<LayoutPtr> Resolve(const Select& select, const LayoutList& layouts);
// The same among `layout` and the other data sets of `current`, if it is `layout`.
StatusOr<bool> Names(const Select& select, const LayoutPtr& layout, const LayoutList& current);

using FilterPtr = std::shared_ptr<const Filter>;

// Applies a filter to one stream of batches.
class FilterRun {
 public:
  // Gives the base's current layouts, as of layout `id` or later.
  using CurrentLayouts = std::function<StatusOr<LayoutList>(uint32_t id)>;

  FilterRun(FilterPtr filter, CurrentLayouts current) : filter_(std::move(filter)), current_(std::move(current)) {}

  // Extends `out` over `in` with what passes, leaving out the first `skip` updates. After an error `out` is as it was.
  Status Apply(const Batch& in, Batch& out, uint32_t skip = 0);

  // Includes those of all that has passed.
  const LayoutMap& layouts() const { return layouts_; }

 private:
  struct Route {
    std::optional<BoundSelect> select;
    bool drops_unchanged = false;
  };

  StatusOr<Route*> RouteFor(const LayoutPtr& layout);

  FilterPtr filter_;
  CurrentLayouts current_;
  absl::flat_hash_map<uint32_t, std::unique_ptr<Route>> routes_;  // By layout id.
  LayoutMap layouts_;
  std::vector<Pick> picks_;
};

}  // namespace dbe
