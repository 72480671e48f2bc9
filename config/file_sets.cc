#include "config/file_sets.h"

#include <absl/strings/str_join.h>

#include "config/units.h"
#include "platform/full_path.h"
#include "platform/text.h"

namespace dbe {
namespace {

std::map<std::string, std::string> ReadConditions(const Table& parent, const std::string& key) {
  std::map<std::string, std::string> conditions;
  if (const std::optional<Table> table = parent.Child(key)) {
    for (const std::string& item : table->Keys()) conditions[item] = table->Text(item).value_or("");
  }
  return conditions;
}

FileSetConfig ReadFileSet(const std::string& name, const Table& table, const Path& directory) {
  FileSetConfig set = {.name = Lower(name),
                       .pattern = table.Text("pattern").value_or(""),
                       .settle = table.Parsed("settle", ParseDuration),
                       .done_suffix = table.Text("done_suffix").value_or("")};
  if (!table.Has("pattern"))
    table.Refuse("pattern", R"(missing; give a file's name, or one with * and ? such as "CUST*.dat")");
  if (set.pattern.contains('/')) table.Refuse("pattern", "must be a name within the source's folder");
  if (!table.Has("layout")) table.Refuse("layout", "missing; give a copybook or a DASDL file");
  if (const std::optional<size_t> track = table.Choice("track", {"append", "replace", "batch"}))
    set.track = static_cast<FileSetConfig::Track>(*track);
  set.max_shrink_percent = table.Count("max_shrink_percent").value_or(set.max_shrink_percent);
  if (set.max_shrink_percent > 100) table.Refuse("max_shrink_percent", "must be from 0 to 100");

  const auto noted = [&](auto value, const std::string& text) {
    set.decoding += text + '\n';
    return value;
  };
  const auto text = [&](const std::string& key) {
    return noted(table.Text(key).value_or(""), table.Text(key).value_or(""));
  };
  const auto texts = [&](const std::string& key) {
    return noted(table.Texts(key), absl::StrJoin(table.Texts(key), ","));
  };
  const auto conditions = [&](const std::string& key) {
    return noted(ReadConditions(table, key), absl::StrJoin(ReadConditions(table, key), ",", absl::PairFormatter("=")));
  };
  const bool decimal_comma = table.Boolean("decimal_comma").value_or(false);
  set.records = {
      .layout = FullPath(table.Text("layout").value_or(""), directory),
      .encoding = text("encoding"),
      .record_format = text("record_format"),
      .record_length = noted(table.Count("record_length"), std::to_string(table.Count("record_length").value_or(0))),
      .floats = text("floats"),
      .dialect = text("dialect"),
      .depending = text("depending"),
      .decimal_comma = noted(decimal_comma, decimal_comma ? "," : "."),
      .dataset = text("dataset"),
      .logical_database = text("logical_database"),
      .key = texts("key"),
      .children = texts("children"),
      .when = conditions("when"),
      .types = conditions("types"),
      .skip = text("skip")};
  return set;
}

}  // namespace

std::vector<FileSetConfig> ReadFileSets(const Table& source, const Path& directory) {
  std::vector<FileSetConfig> sets;
  const std::optional<Table> all = source.Child("file");
  for (const std::string& name : all ? all->Keys() : std::vector<std::string>()) {
    const std::optional<Table> table = all->Child(name);
    if (table && all->Accept(name, CheckSourceName(name))) sets.push_back(ReadFileSet(name, *table, directory));
  }
  return sets;
}

}  // namespace dbe
