#include "records/record_decoder.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "filter/binder.h"

namespace dbe {

RecordDecoder::RecordDecoder(const RecordPlan& plan, Path file)
    : plan_(plan), file_(std::move(file)), records_of_rows_(plan.tables.size()) {
  for (const RecordTable& table : plan.tables) batch_.ImagesFor(table.layout);
}

Status RecordDecoder::BadValue(const Item& item, const Slot& slot, int shift, std::string_view problem) const {
  constexpr size_t kMostShownBytes = 40;
  const RawRecord& record = records_[slot.record];
  const size_t first = std::max(item.offset + shift, 0) / kDigitsPerByte;
  const size_t end = std::max(item.offset + shift + item.size + 1, 0) / kDigitsPerByte;
  const std::string place =
      fmt::format("{}, record {}, item {}{} ({}) at offset {}, byte {} of the file", file_.string(), record.number,
                  item.name, occurrences_.empty() ? "" : "(" + absl::StrJoin(occurrences_, ", ") + ")", item.declared,
                  first, record.offset + first);
  if (end > record.stored_size)
    return Refused("{}: the record has {} bytes, and the layout needs {} up to here", place, record.stored_size, end);
  const std::string bytes(record.bytes.substr(first, std::min(end - first, kMostShownBytes)));
  const bool ebcdic = plan_.code_page.is_ebcdic();
  const int other_zero = ebcdic ? 0x30 : 0xF0;
  const bool other_digits =
      std::ranges::all_of(bytes, [&](uint8_t byte) { return byte >= other_zero && byte <= other_zero + 9; });
  return Refused(
      "{}: the bytes {} {}{}", place, absl::BytesToHexString(bytes), problem,
      other_digits ? fmt::format("; they are digits in {}, so check the encoding", ebcdic ? "ascii" : "cp037") : "");
}

// An item that comes before its user is where the walk found it.
Column RecordDecoder::ValuesOf(const Item& item, const Slots& slots, const Item* user) {
  Slots at = slots;
  if (const auto noted = shifts_.find(&item); noted != shifts_.end() && user != nullptr && item.offset < user->offset) {
    for (Slot& slot : at) slot.shift = noted->second[slot.record];
  }
  Column values;
  DecodeValues(item, at, {.code_page = plan_.code_page, .lenient = true}, values);
  return values;
}

RecordDecoder::Slots RecordDecoder::Choose(const RecordCondition& condition, Slots& slots, const Item* user) {
  TermPtr& term = terms_[&condition];
  if (!term) term = std::move(Bind(condition.select, condition.layout)->condition);
  Images images = {.rows = static_cast<uint32_t>(slots.size())};
  for (const Item* item : condition.items) images.columns.push_back(ValuesOf(*item, slots, user));
  Slots chosen = slots;
  const Column* truths = term ? &term->Evaluate(images) : nullptr;
  for (size_t row = 0; row < slots.size(); ++row) {
    const bool holds = truths == nullptr || (truths->tags[row] == Tag::kBoolean && truths->words[row] != 0);
    (holds ? slots : chosen)[row].present = false;
  }
  return chosen;
}

Status RecordDecoder::WalkOccurrence(const Step& step, Slots& slots, Output& output) {
  if (step.referenced) {
    std::vector<int>& shifts = shifts_[step.item];
    shifts.resize(records_.size());
    for (const Slot& slot : slots) shifts[slot.record] = slot.shift;
  }
  if (step.item->kind == Item::Kind::kGroup) return WalkGroup(step, slots, output);
  if (step.name.empty()) return Ok();
  const ValueRules rules = {plan_.code_page, plan_.purpose == RecordPlan::Purpose::kShow ? Tag::kNotSent : Tag::kNull,
                            output.lenient};
  const Slot* bad = DecodeValues(*step.item, slots, rules, batch_.images[output.table].columns[output.column++]);
  if (bad == nullptr) return Ok();
  return BadValue(
      *step.item, *bad, bad->shift,
      TypeOf(*step.item) == pb::COLUMN_TYPE_TEXT ? "are not text in this encoding" : "are not such a number");
}

Status RecordDecoder::WalkChildRows(const Step& step, Slots& slots, bool lenient) {
  Slots rows;
  std::ranges::copy_if(slots, std::back_inserter(rows), &Slot::present);
  Output output = {*step.child_table, plan_.tables[*step.child_table].parent_columns.size(), lenient};
  Images& images = batch_.images[output.table];
  for (const int occurrence : occurrences_) {
    Column& column = images.columns[output.column++];
    for (size_t row = 0; row < rows.size(); ++row) column.AddWord(Tag::kInteger, occurrence);
  }
  images.rows += rows.size();
  for (const Slot& row : rows) records_of_rows_[output.table].push_back(row.record);
  DBE_TRY(WalkOccurrence(step, rows, output));
  auto row = rows.begin();
  for (Slot& slot : slots) {
    if (slot.present) slot.shift = (row++)->shift;
  }
  return Ok();
}

StatusOr<std::vector<int>> RecordDecoder::CountsOf(const Step& step, const Slots& slots, bool lenient) {
  const Column stored = step.counter == nullptr ? Column() : ValuesOf(*step.counter, slots, step.item);
  std::vector<int> counts(slots.size());
  for (size_t row = 0; row < slots.size(); ++row) {
    const int64_t count = step.counter == nullptr ? step.item->occurs : stored.words[row];
    if (!slots[row].present) continue;
    if (count >= 0 && count <= step.item->occurs) {
      counts[row] = static_cast<int>(count);
    } else if (!lenient) {
      const int shift = shifts_.contains(step.counter) ? shifts_[step.counter][slots[row].record] : 0;
      return BadValue(
          *step.counter, slots[row], shift,
          fmt::format("count {}, but {} occurs at most {} times", count, step.item->name, step.item->occurs));
    }
  }
  return counts;
}

// A shifted record has data in the room of the unused occurrences, and as much room unused at its end.
Status RecordDecoder::CheckPadded(const Item& item, const Slots& slots, const std::vector<int>& counts) const {
  const std::array<char, 2> fill = {'\0', static_cast<char>(plan_.code_page.blank())};
  for (size_t row = 0; row < slots.size(); ++row) {
    const std::string_view bytes = records_[slots[row].record].bytes.substr(0, plan_.record.root.size / kDigitsPerByte);
    const size_t unused = std::min<size_t>((item.occurs - counts[row]) * item.size / kDigitsPerByte, bytes.size());
    const auto is_empty = [&](size_t at) {
      return bytes.substr(std::min(at, bytes.size()), unused).find_first_not_of(fill.data(), 0, fill.size()) ==
             std::string_view::npos;
    };
    if (!slots[row].present || !is_empty(bytes.size() - unused) ||
        is_empty((item.offset + slots[row].shift + counts[row] * item.size) / kDigitsPerByte))
      continue;
    return Refused(
        "{}, record {}: the items after {} seem to follow its last occurrence; say with `depending` whether they are "
        "\"shifted\" or \"padded\"",
        file_.string(), records_[slots[row].record].number, item.name);
  }
  return Ok();
}

Status RecordDecoder::Walk(const Step& step, Slots& slots, Output& output) {
  const Item& item = *step.item;
  if (item.occurs == 0) return WalkOccurrence(step, slots, output);
  DBE_ASSIGN(const std::vector<int> counts, CountsOf(step, slots, output.lenient));
  if (step.placing_is_assumed && !output.lenient) DBE_TRY(CheckPadded(item, slots, counts));
  // Columns need a cell for every occurrence, and rows only for those that are there.
  const int walked = step.child_table && !counts.empty() ? std::ranges::max(counts)
                     : step.child_table                  ? 0
                                                         : item.occurs;
  Slots inner = slots;
  for (int index = 0; index < walked; ++index) {
    for (size_t row = 0; row < inner.size(); ++row) inner[row].present = index < counts[row];
    occurrences_.push_back(index + 1);
    DBE_TRY(step.child_table ? WalkChildRows(step, inner, output.lenient) : WalkOccurrence(step, inner, output));
    occurrences_.pop_back();
    for (Slot& slot : inner) slot.shift += slot.present ? item.size : 0;
  }
  for (size_t row = 0; row < slots.size(); ++row) {
    if (slots[row].present && slots[row].packs_occurs) slots[row].shift = inner[row].shift - item.extent();
  }
  return Ok();
}

// Without conditions nothing says which alternative is meant, so each is read, and none must make sense.
Status RecordDecoder::WalkFamily(std::span<const Step> family, Slots& slots, Output& output) {
  const bool has_conditions = std::ranges::any_of(family, [](const Step& step) { return step.when.has_value(); });
  std::vector<Slots> chosen;
  Slots rest = slots;
  for (const Step& step : family) chosen.push_back(step.when ? Choose(*step.when, rest, step.item) : slots);
  if (!family.front().when) chosen.front() = rest;
  const bool was_lenient = std::exchange(output.lenient, output.lenient || !has_conditions);
  for (size_t member = 0; member < family.size(); ++member) {
    DBE_TRY(Walk(family[member], chosen[member], output));
    for (size_t row = 0; row < slots.size() && (has_conditions || member == 0); ++row) {
      if (chosen[member][row].present) slots[row].shift = chosen[member][row].shift;
    }
  }
  output.lenient = was_lenient;
  return Ok();
}

Status RecordDecoder::WalkGroup(const Step& group, Slots& slots, Output& output) {
  for (auto first = group.steps.begin(); first != group.steps.end();) {
    const auto end = std::find_if_not(first + 1, group.steps.end(), [](const Step& step) { return step.alternative; });
    DBE_TRY(end == first + 1 && !first->when ? Walk(*first, slots, output) : WalkFamily({first, end}, slots, output));
    first = end;
  }
  return Ok();
}

// They were made an occurrence at a time.
void RecordDecoder::OrderChildRows(const RecordType& type, size_t table) {
  Images& images = batch_.images[table];
  std::vector<uint32_t>& records = records_of_rows_[table];
  const std::vector<uint32_t>& parent_columns = plan_.tables[table].parent_columns;
  std::vector<uint32_t> starts(records_.size() + 1);
  for (const uint32_t record : records) ++starts[record + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<uint32_t> order(records.size());
  for (uint32_t row = 0; row < records.size(); ++row) order[starts[records[row]]++] = row;
  const auto arrange = [&](auto& values) {
    const auto before = values;
    for (size_t row = 0; row < order.size(); ++row) values[row] = before[order[row]];
  };
  arrange(records);
  for (Column& column : std::span(images.columns).subspan(parent_columns.size())) {
    arrange(column.tags);
    arrange(column.words);
  }
  if (parent_columns.empty()) return;
  const std::vector<uint32_t>& parents = records_of_rows_[type.table];
  for (size_t row = 0; row < order.size(); ++row)
    order[row] = static_cast<uint32_t>(std::ranges::lower_bound(parents, records[row]) - parents.begin());
  for (size_t column = 0; column < parent_columns.size(); ++column)
    images.columns[column].AddRows(batch_.images[type.table].columns[parent_columns[column]], order);
}

Status RecordDecoder::DecodeType(const RecordType& type, Slots& slots) {
  std::erase_if(slots, [](const Slot& slot) { return !slot.present; });
  Images& images = batch_.images[type.table];
  images.rows = static_cast<uint32_t>(slots.size());
  const std::string file_name = file_.filename().string();
  for (const Slot& slot : slots) {
    records_of_rows_[type.table].push_back(slot.record);
    if (!type.numbers_records) continue;
    images.columns[0].AddBytes(Tag::kText, file_name);
    images.columns[1].AddWord(Tag::kInteger, static_cast<int64_t>(records_[slot.record].number));
  }
  Output output = {type.table, type.numbers_records ? 2U : 0U};
  DBE_TRY(WalkGroup(type.root, slots, output));
  for (const uint32_t column : images.layout->key()) {
    const auto& tags = images.columns[column].tags;
    if (const auto null = std::ranges::find(tags, Tag::kNull); null != tags.end()) {
      return Refused("{}, record {}: the key item {} has no value", file_.string(),
                     records_[slots[null - tags.begin()].record].number,
                     images.layout->columns(static_cast<int>(column)).name());
    }
  }
  for (size_t child = type.table + 1; child < type.table + type.table_count; ++child) OrderChildRows(type, child);
  return Ok();
}

StatusOr<const Batch*> RecordDecoder::Decode(std::span<const RawRecord> records) {
  records_ = records;
  occurrences_.clear();
  shifts_.clear();
  for (size_t table = 0; table < batch_.images.size(); ++table) {
    records_of_rows_[table].clear();
    batch_.images[table].rows = 0;
    for (Column& column : batch_.images[table].columns) column.Clear();
  }
  Slots rest;
  rest.reserve(records.size());
  for (const RawRecord& record : records) {
    rest.push_back({.bytes = reinterpret_cast<const uint8_t*>(record.bytes.data()),
                    .size = static_cast<int>(record.bytes.size()) * kDigitsPerByte,
                    .stored_size = static_cast<int>(record.stored_size) * kDigitsPerByte,
                    .record = static_cast<uint32_t>(rest.size()),
                    .packs_occurs = plan_.packs_occurs.value_or(
                        std::cmp_less(record.stored_size * kDigitsPerByte, plan_.record.root.size))});
  }
  if (plan_.skip) Choose(*plan_.skip, rest, nullptr);
  for (const RecordType& type : plan_.types) {
    Slots chosen = type.when ? Choose(*type.when, rest, nullptr) : std::exchange(rest, {});
    DBE_TRY(DecodeType(type, chosen));
  }
  if (const auto stray = std::ranges::find_if(rest, &Slot::present); stray != rest.end()) {
    const std::vector<const Item*>& items = plan_.types.front().when->items;
    return BadValue(items.empty() ? plan_.record.root : *items.front(), *stray, 0,
                    "fit no record type; add one to `types`, or leave such records out with `skip`");
  }

  batch_.updates.clear();
  std::vector<uint32_t> next_rows(batch_.images.size());
  for (uint32_t record = 0; record < records.size(); ++record) {
    for (uint32_t table = 0; table < next_rows.size(); ++table) {
      for (uint32_t& row = next_rows[table];
           row < records_of_rows_[table].size() && records_of_rows_[table][row] == record; ++row) {
        batch_.updates.push_back({0, 0, table, row, UpdateType::kExtract});
      }
    }
  }
  return &batch_;
}

Status DecodeAll(const RecordPlan& plan, const Path& file, RecordReader& reader,
                 absl::FunctionRef<Status(const Batch&)> take) {
  RecordDecoder decoder(plan, file);
  while (true) {
    DBE_ASSIGN(const std::span<const RawRecord> records, reader.Next(plan.batch_records));
    if (records.empty()) return Ok();
    DBE_ASSIGN(const Batch* batch, decoder.Decode(records));
    DBE_TRY(take(*batch));
  }
}

}  // namespace dbe
