// Decodes a batch of records an item at a time, so that each loop does one thing to thousands of them.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <span>

#include "audit/batch.h"
#include "filter/terms.h"
#include "records/item_values.h"
#include "records/record_plan.h"

namespace dbe {

class RecordDecoder {
 public:
  // `plan` must outlive it.
  RecordDecoder(const RecordPlan& plan, Path file);

  // An extract update for each row, in the order of the records, with a record's own row before its children's.
  // Batch::images matches the plan's tables. Valid until the next call. Errors name the record, item and bytes.
  StatusOr<const Batch*> Decode(std::span<const RawRecord> records);

 private:
  using Slots = std::vector<Slot>;
  // Where the next cells go.
  struct Output {
    size_t table = 0;
    size_t column = 0;
    bool lenient = false;
  };

  Column ValuesOf(const Item& item, const Slots& slots, const Item* user);
  // Splits `slots`: the result has those present for which it holds, and `slots` keeps the rest.
  Slots Choose(const RecordCondition& condition, Slots& slots, const Item* user);
  Status DecodeType(const RecordType& type, Slots& slots);
  Status WalkGroup(const Step& group, Slots& slots, Output& output);
  Status WalkFamily(std::span<const Step> family, Slots& slots, Output& output);
  Status Walk(const Step& step, Slots& slots, Output& output);
  StatusOr<std::vector<int>> CountsOf(const Step& step, const Slots& slots, bool lenient);
  Status CheckPadded(const Item& item, const Slots& slots, const std::vector<int>& counts) const;
  Status WalkOccurrence(const Step& step, Slots& slots, Output& output);
  Status WalkChildRows(const Step& step, Slots& slots, bool lenient);
  void OrderChildRows(const RecordType& type, size_t table);
  Status BadValue(const Item& item, const Slot& slot, int shift, std::string_view problem) const;

  const RecordPlan& plan_;
  const Path file_;
  std::map<const RecordCondition*, TermPtr> terms_;

  std::span<const RawRecord> records_;
  Batch batch_;
  std::vector<std::vector<uint32_t>> records_of_rows_;  // By table.
  std::map<const Item*, std::vector<int>> shifts_;      // Where each record has a referenced item.
  std::vector<int> occurrences_;                        // Of each OCCURS around the item at hand, from 1.
};

// Passes on all that `reader` has, a batch at a time.
Status DecodeAll(const RecordPlan& plan, const Path& file, RecordReader& reader,
                 absl::FunctionRef<Status(const Batch&)> take);

}  // namespace dbe
