#include "config/table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <toml.hpp>

#include "audit/value_text.h"
#include "platform/text.h"
#include "sql/quote.h"

namespace dbe {
namespace {

using Value = toml::basic_value<toml::discard_comments, std::map, std::vector>;

// Errors show lines of the file, and must not show secrets.
std::string Masked(std::string text) {
  RE2::GlobalReplace(&text, R"((://[^:/@\s]*:)\S*@)", R"(\1***@)");
  RE2::GlobalReplace(&text, R"((?i)((?:key|passw\w*|secret|token)\s*=\s*["']?)[^\n]*)", R"(\1***)");
  return text;
}

// The TOML library recurses once for each level of brackets, and for each part of a dotted key.
bool NestsTooDeeply(std::string text) {
  constexpr int kMaxDepth = 32;
  RE2::GlobalReplace(&text, R"re((?s)"""(?:[^\\]|\\.)*?"{3,5}|'''.*?'{3,5}|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#[^\n]*)re",
                     "");
  int depth = 0;
  int dots = 0;
  return std::ranges::any_of(text, [&](char c) {
    depth = std::max(0, depth + (c == '[' || c == '{') - (c == ']' || c == '}'));
    dots = c == '\n' || c == ',' ? 0 : dots + (c == '.');
    return std::max(depth, dots) > kMaxDepth;
  });
}

// From the lines of the file that the library's message shows.
const char* LikelyCause(const char* message) {
  for (const auto& [pattern, advice] :
       {std::pair(R"(\d \| .*[\x{2018}-\x{201e}])", "; use straight quotes"),
        std::pair(R"(\d \| .*\x{a0})", "; it has a no-break space"),
        std::pair(R"(\r[^\n])", "; end its lines with LF or CRLF"),
        std::pair(R"(\d \| .*".*\\)", "; put a path with backslashes in 'single quotes'")}) {
    if (RE2::PartialMatch(message, pattern)) return advice;
  }
  return "";
}

std::string Dotted(const std::string& path, const std::string& key) { return path.empty() ? key : path + "." + key; }

}  // namespace

struct Table::Node {
  const Value* value;
  std::string path;
};

struct Table::Document {
  Path file;
  Value root;
  std::map<const Value*, std::set<std::string>> asked;  // For each table that was read.
  Status first_problem;

  Status Problem(const Value& at, const std::string& name, const std::string& problem) const {
    const toml::source_location place = at.location();
    return Invalid("{}, line {}: {}: {}\n  {} | {}", file.string(), place.line(), name, problem, place.line(),
                   Masked(Trimmed(place.line_str())));
  }

  const Value* Take(const Node& table, const std::string& key) {
    asked[table.value].insert(key);
    return table.value->contains(key) ? &table.value->at(key) : nullptr;
  }

  Status FindUnknownKey(const Value& table, const std::string& path) const {
    const auto known = asked.find(&table);
    if (known == asked.end()) return Ok();
    for (const auto& [key, value] : table.as_table()) {
      if (!known->second.contains(key)) {
        return Problem(value, Dotted(path, key), "unknown key; this table takes " + absl::StrJoin(known->second, ", "));
      }
      DBE_TRY(FindUnknownKey(value, Dotted(path, key)));
    }
    return Ok();
  }
};

StatusOr<Table> Table::Parse(const std::string& text, const Path& file) {
  if (!IsUtf8(text) || text.contains('\0')) return Invalid("{} must be saved as UTF-8", file.string());
  if (NestsTooDeeply(text)) return Invalid("{} nests past the limit of 32 levels", file.string());
  auto document = std::make_shared<Document>();
  document->file = file;
  try {
    std::istringstream stream(text + "\n");
    document->root = toml::parse<toml::discard_comments, std::map, std::vector>(stream, file.string());
  } catch (const std::exception& error) {
    return Invalid("{} is not valid TOML{}\n{}", file.string(), LikelyCause(error.what()), Masked(error.what()));
  }
  return Table(document, std::make_shared<Node>(Node{&document->root, ""}));
}

bool Table::Has(const std::string& key) const { return node_->value->contains(key); }

std::vector<std::string> Table::Keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : node_->value->as_table()) keys.push_back(key);
  return keys;
}

std::string Table::Canonical() const { return toml::format(*node_->value); }

void Table::Refuse(const std::string& key, const std::string& problem) const {
  const Value& at = Has(key) ? node_->value->at(key) : *node_->value;
  document_->first_problem.Update(document_->Problem(at, Dotted(node_->path, key), problem));
}

bool Table::Accept(const std::string& key, const Status& status) const {
  if (!status.ok()) Refuse(key, Message(status));
  return status.ok();
}

std::optional<Table> Table::Child(const std::string& key) const {
  const Value* value = document_->Take(*node_, key);
  if (value != nullptr && value->is_table())
    return Table(document_, std::make_shared<Node>(Node{value, Dotted(node_->path, key)}));
  if (value != nullptr) Refuse(key, "expected a table");
  return std::nullopt;
}

std::optional<std::string> Table::Text(const std::string& key) const { return Text(key, /*allow_number=*/false); }

std::optional<std::string> Table::Text(const std::string& key, bool allow_number) const {
  const Value* value = document_->Take(*node_, key);
  if (value == nullptr) return std::nullopt;
  if (value->is_string() && std::ranges::any_of(value->as_string().str, absl::ascii_iscntrl) &&
      RE2::PartialMatch(value->location().line_str(), R"(\\[bfnrt])")) {
    Refuse(key,
           "in double quotes, \\n and \\t are a new line and a tab; put a path with backslashes in 'single quotes'");
    return std::nullopt;
  }
  if (value->is_string() && !value->as_string().str.empty()) return value->as_string().str;
  if (value->is_integer() && allow_number) return std::to_string(value->as_integer());
  Refuse(key, value->is_string() ? "must not be empty" : "expected text in quotes");
  return std::nullopt;
}

std::optional<bool> Table::Boolean(const std::string& key) const {
  const Value* value = document_->Take(*node_, key);
  if (value != nullptr && value->is_boolean()) return value->as_boolean();
  if (value != nullptr) Refuse(key, "expected true or false, without quotes");
  return std::nullopt;
}

std::optional<uint64_t> Table::Count(const std::string& key) const {
  const Value* value = document_->Take(*node_, key);
  if (value != nullptr && value->is_integer() && value->as_integer() >= 0) return value->as_integer();
  if (value != nullptr) Refuse(key, "expected a whole number, 0 or more, without quotes");
  return std::nullopt;
}

std::string Table::Literal(const std::string& key) const {
  const Value& value = *document_->Take(*node_, key);
  if (value.is_string()) return QuoteText(value.as_string().str);
  if (!value.is_integer() && !value.is_floating() && !value.is_boolean())
    Refuse(key, "expected text in quotes, a number, true or false");
  return value.is_floating() ? fmt::format("{}", value.as_floating()) : toml::format(value);
}

std::vector<std::string> Table::Texts(const std::string& key) const {
  const Value* value = document_->Take(*node_, key);
  if (value == nullptr) return {};
  std::vector<std::string> texts;
  for (const Value& item : value->is_array() ? value->as_array() : std::vector{*value}) {
    if (!item.is_string() || item.as_string().str.empty()) {
      Refuse(key, R"(expected a list of texts, such as ["a", "b"])");
      return {};
    }
    texts.push_back(item.as_string().str);
  }
  return texts;
}

std::optional<size_t> Table::Choice(const std::string& key, const std::vector<std::string>& words) const {
  const std::optional<std::string> text = Text(key);
  if (!text) return std::nullopt;
  if (const auto found = std::ranges::find(words, Lower(*text)); found != words.end()) return found - words.begin();
  Refuse(key, fmt::format(R"(expected one of "{}")", absl::StrJoin(words, R"(", ")")));
  return std::nullopt;
}

Status Table::Finish() const {
  // A misspelt key is the likelier cause of a missing one, so it is told first.
  DBE_TRY(document_->FindUnknownKey(document_->root, ""));
  return document_->first_problem;
}

}  // namespace dbe
