#include "client/two_way/shared_table.h"

#include <algorithm>

#include "audit/canonical_text.h"
#include "audit/json.h"
#include "audit/value_text.h"
#include "platform/text.h"

namespace dbe {
namespace {

// SQLite numbers the rows of an integer key by itself.
bool IsGenerated(const Layout& layout, uint32_t index) {
  const pb::Column& column = layout.columns(static_cast<int>(index));
  const bool is_rowid = layout.engine() == "sqlite" && layout.key_size() == 1 && layout.key(0) == index &&
                        Lower(column.declared_type()) == "integer";
  return column.has_sequence() || is_rowid || (column.not_null() && !column.default_expression().empty());
}

template <typename Range, typename NameOf>
auto FindByName(const Range& range, const std::string& name, NameOf name_of) {
  const auto exact = std::ranges::find(range, name, name_of);
  return exact != range.end() ? exact : std::ranges::find(range, Lower(name), [&](const auto& entry) {
    return Lower(std::invoke(name_of, entry));
  });
}

void AppendQuoted(std::string_view text, std::string& out) {
  const bool plain = std::ranges::all_of(text, [](uint8_t c) { return c >= ' ' && c < 0x7F && c != '"' && c != '\\'; });
  if (plain) {
    out.append(1, '"').append(text).append(1, '"');
    return;
  }
  JsonLines json;
  json.Value(Cell::Bytes(Tag::kText, text));
  out += json.text();
}

}  // namespace

StatusOr<SharedTable> SharedTable::Match(const LayoutPtr& source, const LayoutPtr& own) {
  SharedTable table = {source, own};
  // Both directions must choose alike, so columns go by name, and the stricter type counts.
  std::vector<uint32_t> order = Projection::Whole(source).columns;
  std::ranges::stable_sort(order, {},
                           [&](uint32_t index) { return Lower(source->columns(static_cast<int>(index)).name()); });
  for (const uint32_t index : order) {
    const pb::Column& theirs = source->columns(static_cast<int>(index));
    const auto ours = FindByName(own->columns(), theirs.name(), &pb::Column::name);
    if (ours == own->columns().end() || !ours->generated_expression().empty() || !theirs.generated_expression().empty())
      continue;
    const auto own_index = static_cast<uint32_t>(ours - own->columns().begin());
    table.columns.push_back({index, own_index, own->engine() == "postgresql" ? ours->type() : theirs.type(),
                             IsGenerated(*own, own_index), IsGenerated(*source, index)});
  }
  const auto key_of = [&](const Layout& layout, uint32_t SharedColumn::* side) {
    std::vector<size_t> key;
    for (size_t column = 0; column < table.columns.size(); ++column) {
      if (IsKey(layout, table.columns[column].*side)) key.push_back(column);
    }
    return std::ssize(key) == layout.key_size() ? key : std::vector<size_t>();
  };
  const auto is_internal = [&](const std::vector<size_t>& key, bool SharedColumn::* generated) {
    return key.empty() || std::ranges::any_of(key, [&](size_t column) { return table.columns[column].*generated; });
  };
  const std::vector<size_t> theirs = key_of(*source, &SharedColumn::source);
  const std::vector<size_t> ours = key_of(*own, &SharedColumn::own);
  const bool theirs_internal = is_internal(theirs, &SharedColumn::generated_there);
  const bool agree = theirs == ours && (!ours.empty() || (source->key().empty() && own->key().empty()));
  if (table.columns.empty() || (!agree && theirs_internal == is_internal(ours, &SharedColumn::generated_here))) {
    return Refused("{} has different keys at the two sites. Give it the same, or leave it out with `tables`",
                   own->dataset());
  }
  table.key = theirs_internal ? ours : theirs;
  table.key_is_own = table.key == ours;
  return table;
}

std::string SharedTable::KeyOf(const Images& images, uint32_t row, bool of_own) const {
  thread_local std::string value;
  std::string text = "[";
  AppendQuoted(own->dataset(), text);
  for (const size_t index : key) {
    const SharedColumn& column = columns[index];
    const Cell cell = images.columns[of_own ? column.own : column.source].At(row);
    text += ',';
    value.clear();
    if (cell.tag > Tag::kNotSent) AppendCanonicalText(cell, column.type, value);
    cell.tag > Tag::kNotSent ? AppendQuoted(value, text) : void(text += "null");
  }
  return text += ']';
}

std::string SharedTable::RowText(std::span<const Cell> cells) const {
  JsonLines out;
  out.Object([&] {
    for (size_t index = 0; index < columns.size(); ++index) {
      std::string text;
      if (cells[index].tag > Tag::kNotSent) AppendCanonicalText(cells[index], columns[index].type, text);
      const std::optional<int64_t> whole =
          TagOf(columns[index].type) == Tag::kInteger ? ParseNumber<int64_t>(text) : std::nullopt;
      out.Key(NameOf(columns[index]))
          .Value(cells[index].tag <= Tag::kNotSent ? Cell()
                 : whole                           ? Cell::Word(Tag::kInteger, *whole)
                                                   : Cell::Bytes(Tag::kText, text));
    }
  });
  return std::string(out.text());
}

LayoutPtr Counterpart(const Layout& layout, const LayoutList& layouts) {
  const auto found = FindByName(layouts, layout.dataset(), &Layout::dataset);
  return found == layouts.end() ? nullptr : *found;
}

bool SameValue(const Cell& a, const Cell& b, pb::ColumnType type) {
  if (a == b || a.tag <= Tag::kNotSent || b.tag <= Tag::kNotSent) return a == b;
  thread_local std::string left;
  thread_local std::string right;
  left.clear();
  right.clear();
  AppendCanonicalText(a, type, left);
  AppendCanonicalText(b, type, right);
  return left == right;
}

std::string TableMark(const Layout& layout) { return "table " + layout.dataset(); }

std::string ShownKey(const std::string& key) {
  size_t end = 2;
  while (key[end] != '"') end += key[end] == '\\' ? 2 : 1;
  return "[" + key.substr(std::min(end + 2, key.size() - 1));
}

}  // namespace dbe
