#include "records/record_json.h"

#include <algorithm>

namespace dbe {
namespace {

class RecordWriter {
 public:
  RecordWriter(const RecordPlan& plan, const Batch& batch, JsonLines& out)
      : plan_(plan), batch_(batch), out_(out), next_rows_(plan.tables.size()), row_ends_(plan.tables.size()) {}

  void Run() {
    for (auto update = batch_.updates.begin(); update != batch_.updates.end();) {
      const RecordType& type = *std::ranges::find(plan_.types, update->images, &RecordType::table);
      Row row = {batch_.images[type.table], update->row};
      for (++update; update != batch_.updates.end() && update->images > type.table &&
                     update->images < type.table + type.table_count;
           ++update)
        row_ends_[update->images] = update->row + 1;
      out_.Object([&] { Members(type.root, row); });
      out_.EndLine();
    }
  }

 private:
  struct Row {
    const Images& images;
    uint32_t row = 0;
    size_t column = 0;  // The next to write.
    size_t indexes = 0;
  };

  void Members(const Step& group, Row& row) {
    for (const Step& step : group.steps) {
      if (step.child_table) {
        Occurrences(step, row);
      } else if (step.item->kind == Item::Kind::kGroup) {
        Members(step, row);
      } else if (!step.name.empty()) {
        const Cell cell = row.images.columns[row.column++].At(row.row);
        if (cell.tag != Tag::kNotSent) out_.Key(step.name).Value(cell);
      }
    }
  }

  void Occurrences(const Step& step, const Row& parent) {
    const size_t table = *step.child_table;
    const Images& images = batch_.images[table];
    const auto is_parents = [&](uint32_t row) {
      for (size_t index = 0; index < parent.indexes; ++index) {
        if (images.columns[index].words[row] != parent.images.columns[index].words[parent.row]) return false;
      }
      return true;
    };
    std::vector<uint32_t> rows;
    for (uint32_t& row = next_rows_[table]; row < row_ends_[table] && is_parents(row); ++row) rows.push_back(row);
    if (rows.empty() && step.counter == nullptr) return;  // It is in a branch that was not chosen.
    out_.Key(step.name).Array(rows, [&](uint32_t number) {
      Row row = {images, number, plan_.tables[table].indexes, plan_.tables[table].indexes};
      if (step.item->kind != Item::Kind::kGroup) return out_.Value(images.columns[row.column].At(number));
      out_.Object([&] { Members(step, row); });
    });
  }

  const RecordPlan& plan_;
  const Batch& batch_;
  JsonLines& out_;
  std::vector<uint32_t> next_rows_;  // By table.
  std::vector<uint32_t> row_ends_;   // By table: past the rows of the record at hand.
};

}  // namespace

void WriteRecords(const RecordPlan& plan, const Batch& batch, JsonLines& out) { RecordWriter(plan, batch, out).Run(); }

}  // namespace dbe
