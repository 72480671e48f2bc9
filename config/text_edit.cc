#include "config/text_edit.h"

#include <absl/strings/str_join.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <span>
#include <sstream>
#include <toml.hpp>

#include "audit/json.h"
#include "platform/text.h"

namespace dbe {
namespace {

using Value = toml::basic_value<toml::discard_comments, std::map, std::vector>;
using Keys = std::vector<std::string>;

constexpr size_t kDeepestPath = 5;

Value Parse(const std::string& text) {
  std::istringstream stream(text + "\n");
  return toml::parse<toml::discard_comments, std::map, std::vector>(stream);
}

Value FromJson(const google::protobuf::Value& json) {
  if (json.has_bool_value()) return json.bool_value();
  if (json.has_string_value()) return json.string_value();
  if (json.has_number_value()) return ParseNumber<int64_t>(fmt::format("{}", json.number_value())).value();
  if (json.has_null_value()) throw std::invalid_argument("not a setting");
  if (json.has_list_value()) {
    Value::array_type items;
    for (const google::protobuf::Value& item : json.list_value().values()) items.push_back(FromJson(item));
    return items;
  }
  Value::table_type members;
  for (const auto& [key, member] : json.struct_value().fields()) members[key] = FromJson(member);
  return members;
}

// On one line.
std::string Render(const Value& value) {
  if (value.is_array())
    return "[" +
           absl::StrJoin(value.as_array(), ", ", [](std::string* out, const Value& item) { *out += Render(item); }) +
           "]";
  if (value.is_table())
    return "{ " +
           absl::StrJoin(value.as_table(), ", ",
                         [](std::string* out, const auto& entry) {
                           *out += toml::format_key(entry.first) + " = " + Render(entry.second);
                         }) +
           " }";
  if (!value.is_string()) return toml::format(value);
  JsonLines json;  // Its strings are TOML's too.
  json.Text(value.as_string().str);
  return std::string(json.text());
}

class Editor {
 public:
  explicit Editor(std::string& text) : text_(text), line_end_(text.contains("\r\n") ? "\r\n" : "\n") {}

  // False if the result is not what was meant.
  bool Apply(Keys path, const std::optional<Value>& value) {
    const Value root = Parse(text_);
    std::vector<const Value*> chain = {&root};  // As far as the path exists.
    for (std::string& key : path) {
      if (!chain.back()->is_table()) return false;
      const auto& table = chain.back()->as_table();
      const auto found =
          std::ranges::find_if(table, [&](const auto& entry) { return Lower(entry.first) == Lower(key); });
      if (found == table.end()) break;
      key = found->first;
      chain.push_back(&found->second);
    }
    const bool exists = chain.size() > path.size();
    const bool makes_table = value && value->is_table() && value->size() == 0;
    if (exists ? makes_table : !value) return true;

    Value meant = root;
    const auto parent = At(meant, std::span(path).first(path.size() - 1));
    value ? void((*parent)[path.back()] = *value) : void(parent->as_table().erase(path.back()));
    const auto is_inline = [&](const Value* node) { return node->is_table() && text_[Begin(*node)] == '{'; };
    const size_t inline_depth = std::find_if(chain.begin() + 1, chain.end(), is_inline) - chain.begin();
    if (inline_depth < std::min(chain.size(), path.size())) {
      Replace(*chain[inline_depth], *At(meant, std::span(path).first(inline_depth)));
    } else if (!value) {
      Remove(*chain.back(), path.size());
    } else if (exists) {
      Replace(*chain.back(), *value);
    } else if (chain.size() > 1 && text_[Begin(*chain.back())] != '[') {
      AddDotted(chain, path, *value);
    } else if (makes_table) {
      AddHeader(path);
    } else {
      Add(chain.size() == path.size() ? chain.back() : nullptr, path, *value);
    }
    Value result = Parse(text_);
    // A table that was only implied goes with its last member.
    At(result, std::span(path).first(path.size() - 1));
    return Render(result) == Render(meant);
  }

 private:
  // Makes the tables that are missing.
  static Value* At(Value& root, std::span<const std::string> path) {
    Value* node = &root;
    for (const std::string& key : path) node = &node->as_table().try_emplace(key, Value::table_type()).first->second;
    return node;
  }

  size_t LineStart(const Value& node) const {
    size_t offset = 0;
    for (size_t line = 1; line < node.location().line(); ++line) offset = text_.find('\n', offset) + 1;
    return offset;
  }
  size_t Begin(const Value& node) const { return LineStart(node) + node.location().column() - 1; }
  size_t End(const Value& node) const { return Begin(node) + node.location().region(); }

  // A table that is only implied has the place of the header or key that implies it.
  bool HasHeader(const Value& table, size_t depth) const {
    if (!table.is_table() || text_[Begin(table)] != '[') return false;
    const Value header = Parse(text_.substr(Begin(table), table.location().region()));
    for (const Value* node = &header; node->size() > 0; node = &node->as_table().begin()->second) --depth;
    return depth == 0;
  }
  bool IsAssigned(const Value& node) const { return !node.is_table() || text_[Begin(node)] == '{'; }

  // Those between an array's items, each as a line.
  std::string CommentsIn(const Value& node) const {
    std::string comments;
    if (!node.is_array()) return comments;
    std::string gaps = text_.substr(Begin(node), node.location().region());
    for (const Value& item : node.as_array())
      gaps.replace(Begin(item) - Begin(node), item.location().region(), item.location().region(), ' ');
    for (size_t at = gaps.find('#'); at != std::string::npos; at = gaps.find('#', gaps.find('\n', at)))
      comments += gaps.substr(at, gaps.find_first_of("\r\n", at) - at) + line_end_;
    return comments;
  }

  void Replace(const Value& node, const Value& value) {
    const std::string comments = CommentsIn(node);
    text_.replace(Begin(node), node.location().region(), Render(value));
    text_.insert(LineStart(node), comments);
  }

  void Collect(const Value& node, size_t depth, std::map<size_t, const Value*, std::greater<>>& stretches) const {
    if (IsAssigned(node) || HasHeader(node, depth)) stretches[LineStart(node)] = &node;
    if (IsAssigned(node)) return;
    for (const auto& [key, child] : node.as_table()) Collect(child, depth + 1, stretches);
  }

  void Remove(const Value& node, size_t depth) {
    std::map<size_t, const Value*, std::greater<>> stretches;
    Collect(node, depth, stretches);
    for (const auto& [begin, part] : stretches) {
      const size_t rest = std::min(text_.find_first_not_of(" \t\r", End(*part)), text_.size());
      text_.replace(begin, rest - begin + (text_[rest] == '\n' ? 1 : 0), CommentsIn(*part));
    }
  }

  void EndLastLine() {
    if (!text_.ends_with('\n')) text_ += line_end_;
  }

  static std::string Dotted(std::span<const std::string> path) {
    return absl::StrJoin(path, ".", [](std::string* out, const std::string& key) { *out += toml::format_key(key); });
  }

  void AddHeader(std::span<const std::string> path) {
    EndLastLine();
    text_ += line_end_ + "[" + Dotted(path) + "]" + line_end_;
  }

  // Into a table that dotted keys have made, beside the first of them.
  void AddDotted(const std::vector<const Value*>& chain, const Keys& path, const Value& value) {
    size_t depth = chain.size() - 1;
    while (depth > 0 && !HasHeader(*chain[depth], depth)) --depth;
    text_.insert(LineStart(*chain.back()), Dotted(std::span(path).subspan(depth)) + " = " + Render(value) + line_end_);
  }

  void Add(const Value* table, const Keys& path, const Value& value) {
    EndLastLine();
    const std::string line = toml::format_key(path.back()) + " = " + Render(value) + line_end_;
    if (table == nullptr || !HasHeader(*table, path.size() - 1)) {
      AddHeader(std::span(path).first(path.size() - 1));
      text_ += line;
      return;
    }
    size_t last = End(*table);
    for (const auto& [key, child] : table->as_table()) last = std::max(last, IsAssigned(child) ? End(child) : 0);
    text_.insert(text_.find('\n', last) + 1, line);
  }

  std::string& text_;
  const std::string line_end_;
};

void WriteJson(const Value& value, const Keys& secrets, bool is_secret, JsonLines& out) {
  if (value.is_table()) {
    out.Object([&] {
      for (const auto& [key, child] : value.as_table())
        WriteJson(child, secrets, std::ranges::count(secrets, key) > 0, out.Key(key));
    });
  } else if (value.is_array()) {
    out.Array(value.as_array(), [&](const Value& item) { WriteJson(item, secrets, is_secret, out); });
  } else if (value.is_string()) {
    const std::string& text = value.as_string();
    out.Text(is_secret && !text.starts_with("env:") && !text.starts_with("file:") ? "(hidden)" : text);
  } else {
    value.is_integer() || value.is_boolean() ? out.Raw(Render(value)) : out.Text(Render(value));
  }
}

}  // namespace

StatusOr<std::string> EditToml(std::string text, const std::vector<TextEdit>& edits) {
  for (const TextEdit& edit : edits) {
    const Status refusal = Refused("{} cannot be changed here; edit the file itself", absl::StrJoin(edit.path, "."));
    google::protobuf::Value json;
    if (edit.path.size() < 2 || edit.path.size() > kDeepestPath ||
        !google::protobuf::util::JsonStringToMessage(edit.json, &json).ok())
      return refusal;
    try {
      if (!Editor(text).Apply(edit.path, json.has_null_value() ? std::nullopt : std::optional(FromJson(json))))
        return refusal;
    } catch (const std::exception&) {
      return refusal;
    }
  }
  return text;
}

StatusOr<std::string> TomlTableAsJson(const std::string& text, const std::string& name, const Keys& secrets) {
  try {
    JsonLines out;
    WriteJson(Parse(text).at(name), secrets, /*is_secret=*/false, out);
    return std::string(out.text());
  } catch (const std::exception&) {
    return Refused("the configuration has no [{}]", name);
  }
}

}  // namespace dbe
