// The input is a SELECT, which is run over the extremes of every type.
#include "filter/filter.h"

#include "audit/value_text.h"
#include "tests/fuzz/fuzz.h"

void dbe::Fuzz(const std::string& input) {
  StatusOr<Select> select = ParseSelect(input);
  if (!select.ok() || !select->lookups.empty()) return;
  select->SetMaskKey("key");
  const LayoutPtr layout = Share(EveryType());
  Batch batch = {.begin = {1, 1}, .end = {1, 2}};
  Images& images = batch.images[batch.ImagesFor(layout)];
  for (const int64_t word : {INT64_MIN, int64_t{-1}, int64_t{0}, int64_t{7}, INT64_MAX, int64_t{1}}) {
    for (int column = 0; column < layout->columns_size(); ++column) {
      const Tag tag = TagOf(layout->columns(column).type());
      const Cell cell = HasBytes(tag) ? Cell::Bytes(tag, word < 0 ? "" : "7\xff ")
                                      : Cell::Word(tag == Tag::kDecimal ? DecimalTag(2) : tag, word);
      images.columns[column].Add(word == 1 ? Cell() : cell);
    }
    if (images.rows++ % 2 == 0) batch.updates.push_back({1, images.rows, 0, images.rows - 1, UpdateType::kModify});
  }
  batch.transactions = {{3, 0}};
  Batch passed;
  FilterRun run(std::make_shared<Filter>(Filter::Rules{.selects = {*select}}),
                [&](uint32_t) { return LayoutList{layout}; });
  if (run.Apply(batch, passed).ok()) Printed(passed);
}
