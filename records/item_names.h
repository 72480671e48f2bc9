// Finding a record's items by name, and naming their columns.
#pragma once

#include <map>
#include <span>

#include "records/record_plan.h"

namespace dbe {

class ItemNames {
 public:
  explicit ItemNames(const Item& root) { Collect(root); }

  // By its own name and perhaps those of groups around it, or by its column's.
  StatusOr<const Item*> Find(std::span<const std::string> qualified) const;
  StatusOr<const Item*> Find(const std::string& name) const;
  std::vector<const Item*> AllNamed(const std::string& name) const;
  // Its own name, after as many of its groups' as tell it from others.
  std::string ColumnOf(const Item& item) const;
  const Item* ParentOf(const Item& item) const;
  bool IsWithin(const Item& item, const Item& group) const;
  // The nearest OCCURS around it, itself included; null if there is none.
  const Item* OccursOf(const Item& item) const;

  StatusOr<RecordCondition> Condition(const std::string& text) const;

 private:
  void Collect(const Item& group);
  std::string Qualified(const Item& item, int groups) const;
  Status AddItems(const Expression& expression, RecordCondition& condition) const;

  std::map<const Item*, const Item*> parents_;
  std::multimap<std::string, const Item*> by_name_;  // Under its alias too.
};

}  // namespace dbe
