// A layout file and its options, compiled: the items, what chooses among them, and the data sets that they fill.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "audit/layout.h"
#include "filter/syntax.h"
#include "records/code_page.h"
#include "records/item.h"
#include "records/options.h"
#include "records/record_reader.h"

namespace dbe {

// In the filter language, over items.
struct RecordCondition {
  Select select;
  Layout layout;
  std::vector<const Item*> items;  // One for each column of `layout`.
};

// An item's part in one type of record. Fillers, and the branches of other types, have none.
struct Step {
  const Item* item = nullptr;
  std::string name;          // Unique in its table, without the numbers of occurrences. Empty if it is not shown.
  bool referenced = false;   // A count or a condition reads it.
  bool alternative = false;  // It lies over the step before it.
  std::optional<RecordCondition> when;
  const Item* counter = nullptr;
  bool placing_is_assumed = false;    // Items follow it, and nothing has said that they are not shifted.
  std::optional<size_t> child_table;  // For an OCCURS whose occurrences are rows.
  std::vector<Step> steps;
};

struct RecordTable {
  LayoutPtr layout;
  // A child's columns are these of its record's table, then an index for each OCCURS around its items, then those.
  std::vector<uint32_t> parent_columns;
  size_t indexes = 0;
};

struct RecordType {
  std::optional<RecordCondition> when;  // Empty takes the records that no other type does.
  Step root;
  size_t table = 0;
  size_t table_count = 0;        // Its children follow it.
  bool numbers_records = false;  // Its table starts with the file's name and the record's number, as its key.
};

struct RecordPlan {
  enum class Purpose {
    kShow,      // Every OCCURS is a child, and items that are not chosen are not sent.
    kAppended,  // Data sets without a key.
    kReplaced,
  };

  // `name` is the data set's, and picks among those of a DASDL. Fails with kInvalidArgument.
  static StatusOr<std::shared_ptr<const RecordPlan>> Compile(const std::string& name, const RecordOptions& options,
                                                             std::string_view layout_text,
                                                             std::optional<Purpose> purpose);

  Purpose purpose = Purpose::kShow;
  CodePage code_page;
  RecordFormat format;
  std::optional<bool> packs_occurs;  // Empty: a record does if it is shorter than the longest.
  RecordDescription record;
  std::optional<RecordCondition> skip;
  std::vector<RecordType> types;
  std::vector<RecordTable> tables;  // Their layouts' ids count from 1.
  size_t batch_records = 0;         // So many always fit a frame.
};

// `layout_bytes` is the record length unless the options give one.
StatusOr<RecordFormat> RecordFormatOf(const RecordOptions& options, size_t layout_bytes);

}  // namespace dbe
