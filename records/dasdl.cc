#include "records/dasdl.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "platform/text.h"
#include "records/dasdl_grammar.h"
#include "records/dasdl_items.h"
#include "sql/quote.h"

namespace dbe {
namespace {

std::string NameIn(const Syntax& node) { return ColumnName(node.Find("name")->text); }

// Null if there is none.
Item* FindItem(Item& group, const std::string& name) {
  for (Item& item : group.children) {
    if (Item* found = item.name == name ? &item : FindItem(item, name)) return found;
  }
  return nullptr;
}

void SetHidden(Item& item, bool hidden) {
  item.hidden = hidden && item.kind != Item::Kind::kGroup;
  for (Item& child : item.children) SetHidden(child, hidden);
}

// From DASDL's conditions to the filter language.
std::string Translated(std::string_view condition) {
  static const std::map<std::string, std::string> kWords = {
      {"eql", "="},  {"neq", "<>"},  {"^=", "<>"}, {"lss", "<"},   {"leq", "<="},   {"gtr", ">"},
      {"geq", ">="}, {"and", "AND"}, {"or", "OR"}, {"not", "NOT"}, {"null", "NULL"}};
  static const RE2 kToken(R"re(\s*("[^"]*"|[A-Za-z][\w-]*|[\d.]+|[<>^=]+|\S))re", RE2::Latin1);
  std::string sql;
  re2::StringPiece rest(condition.data(), condition.size());
  for (std::string token; RE2::Consume(&rest, kToken, &token); sql += ' ') {
    if (const auto word = kWords.find(Lower(token)); word != kWords.end()) {
      sql += word->second;
    } else if (token[0] == '"') {
      sql += QuoteText(std::string(absl::StripTrailingAsciiWhitespace(token.substr(1, token.size() - 2))));
    } else {
      sql += absl::ascii_isalpha(token[0]) ? QuoteName(ColumnName(token)) : token;
    }
  }
  RE2::GlobalReplace(&sql, " = NULL ", " IS NULL ");
  RE2::GlobalReplace(&sql, " <> NULL ", " IS NOT NULL ");
  return sql;
}

class DasdlCompiler {
 public:
  explicit DasdlCompiler(const LayoutText& code) : code_(code) {}

  StatusOr<std::vector<RecordDescription>> Run(const Syntax& tree, const std::string& logical_database) {
    Collect(tree);
    DBE_TRY(AddDataSets(tree, {}));
    for (const Syntax* remap : structures_["remap"]) DBE_TRY(AddRemap(*remap));
    for (const Syntax* set : structures_["set"]) {
      if (!Declared(ColumnName(set->children[1].text)))
        return code_.ErrorAt(set->children[1].offset, "there is no such data set");
    }
    if (records_.empty()) return code_.ErrorAt(0, "it describes no data set");
    return logical_database.empty() ? records_ : Members(logical_database);
  }

 private:
  void Collect(const Syntax& node) {
    for (const Syntax& child : node.children) {
      structures_[child.kind].push_back(&child);
      if (child.kind == "data set" || child.kind == "part") Collect(child);
    }
  }

  bool Declared(const std::string& name) {
    return std::ranges::count(structures_["data set"], name, [](const Syntax* node) { return NameIn(*node); }) > 0;
  }

  // On the data set itself, in a statement of its own, or for all.
  bool IsExtended(const Syntax& dataset) {
    std::string general;
    std::string own(dataset.Find("attributes")->text);
    for (const Syntax* attributes : structures_["attributes"]) {
      std::string subject;
      RE2::PartialMatch(std::string(attributes->text), R"(^([\w-]+)\s*\()", &subject);
      if (ColumnName(subject) == "defaults") general += attributes->text;
      if (ColumnName(subject) == NameIn(dataset)) own += attributes->text;
    }
    std::string value;
    const RE2 setting(R"((?i)(?:^|[^\w-])EXTENDED(?:\s*=\s*(\w+))?(?:[^\w-]|$))");
    return (RE2::PartialMatch(own, setting, &value) || RE2::PartialMatch(general, setting, &value)) &&
           Lower(value) != "false";
  }

  // The set without duplicates that has fewest items. A group stands for the items in it.
  StatusOr<std::vector<std::string>> KeyOf(RecordDescription& record) {
    std::vector<std::string> best;
    for (const Syntax* set : structures_["set"]) {
      if (ColumnName(set->children[1].text) != record.name) continue;
      std::vector<std::string> key;
      for (const Syntax& name : set->Find("key")->children) {
        const Item* item = FindItem(record.root, ColumnName(name.text));
        if (item == nullptr) return code_.ErrorAt(name.offset, fmt::format("{} has no such item", record.name));
        key.push_back(item->name);
      }
      if (set->Find("duplicates") == nullptr && (best.empty() || key.size() < best.size())) best = key;
    }
    return best;
  }

  // The records of an embedded data set begin with their master's key.
  Status AddDataSets(const Syntax& holder, const std::vector<Item>& master_key) {
    for (const Syntax& dataset : holder.children) {
      if (dataset.kind == "part") DBE_TRY(AddDataSets(dataset, master_key));
      if (dataset.kind != "data set" || dataset.Find("restart") != nullptr) continue;
      DBE_ASSIGN(RecordDescription record, ArrangeDmsRecord(code_, dataset, master_key, IsExtended(dataset)));
      DBE_ASSIGN(record.key, KeyOf(record));
      if (!record.key.empty()) {
        for (auto item = master_key.rbegin(); item != master_key.rend(); ++item)
          record.key.insert(record.key.begin(), record.root.children[master_key.rend() - item - 1].name);
      }
      std::vector<Item> key;
      for (const std::string& name : record.key) key.push_back(*FindItem(record.root, name));
      records_.push_back(std::move(record));
      DBE_TRY(AddDataSets(dataset, key));
    }
    return Ok();
  }

  Status Show(const Syntax& list, RecordDescription& record) const {
    for (const Syntax& entry : list.children) {
      if (entry.kind == "part") DBE_TRY(Show(entry, record));
      if (entry.kind != "item") continue;
      const Syntax* regrouped = entry.Find("group") != nullptr ? entry.Find("group") : entry.Find("field");
      if (regrouped != nullptr && regrouped->Find("item") != nullptr) {
        DBE_TRY(Show(*regrouped, record));
        continue;
      }
      const Syntax* original = entry.Find("original");
      Item* item = FindItem(record.root, NameIn(original != nullptr ? *original : entry));
      if (item == nullptr && Known(NameIn(original != nullptr ? *original : entry))) continue;
      if (item == nullptr) return code_.ErrorAt(entry.offset, "the data set has no such item");
      SetHidden(*item, entry.Find("hidden") != nullptr);
      item->alias = NameIn(entry);
    }
    return Ok();
  }

  // Structures and the items that are left out of records can be named in a remap too.
  bool Known(const std::string& name) const {
    return std::ranges::any_of(structures_, [&](const auto& entry) {
      return std::ranges::any_of(entry.second, [&](const Syntax* node) {
        return node->Find("name") != nullptr && NameIn(*node) == name && (node->kind != "item" || IsControlItem(*node));
      });
    });
  }

  Status AddRemap(const Syntax& remap) {
    const auto base = std::ranges::find(records_, ColumnName(remap.children[1].text), &RecordDescription::name);
    if (base == records_.end())
      return Declared(ColumnName(remap.children[1].text))
                 ? Ok()
                 : code_.ErrorAt(remap.children[1].offset, "there is no such data set");
    RecordDescription record = *base;
    record.name = NameIn(remap);
    SetHidden(record.root, true);
    DBE_TRY(Show(remap, record));
    if (std::ranges::any_of(record.key, [&](const std::string& name) { return FindItem(record.root, name)->hidden; }))
      record.key.clear();
    if (const Syntax* select = remap.Find("select"))
      record.skip = fmt::format("({}) IS NOT TRUE", Translated(select->text));
    records_.push_back(std::move(record));
    return Ok();
  }

  StatusOr<std::vector<RecordDescription>> Members(const std::string& logical_database) {
    const auto& databases = structures_["database"];
    const auto database =
        std::ranges::find(databases, ColumnName(logical_database), [](const Syntax* node) { return NameIn(*node); });
    if (database == databases.end()) return Invalid("the layout has no logical database {}", logical_database);
    std::vector<RecordDescription> members;
    for (const Syntax& member : (*database)->children) {
      if (member.kind != "member") continue;
      const std::string original = NameIn(member.Find("original") != nullptr ? *member.Find("original") : member);
      const auto record = std::ranges::find(records_, original, &RecordDescription::name);
      if (record == records_.end() && !Declared(original))
        return code_.ErrorAt(member.offset, "there is no such data set or remap");
      if (record != records_.end()) members.emplace_back(*record).name = NameIn(member);
    }
    return members;
  }

  const LayoutText& code_;
  std::map<std::string_view, std::vector<const Syntax*>> structures_;  // By kind, embedded ones too.
  std::vector<RecordDescription> records_;
};

}  // namespace

StatusOr<std::vector<RecordDescription>> ReadDasdl(const std::string& file, std::string_view text,
                                                   const std::string& logical_database) {
  LayoutText code(file);
  DBE_ASSIGN(const Syntax tree, ParseDasdlSyntax(text, code));
  return DasdlCompiler(code).Run(tree, logical_database);
}

}  // namespace dbe
