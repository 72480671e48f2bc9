// Typed access to one TOML table, which keeps the TOML library out of all other files.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/file.h"

namespace dbe {

// Readers take what they know and need not check each result: the first problem is kept for Finish, which also
// refuses every key that nobody asked for.
class Table {
 public:
  static StatusOr<Table> Parse(const std::string& text, const Path& file);

  bool Has(const std::string& key) const;
  std::vector<std::string> Keys() const;
  // All of its contents, in a form that does not depend on order or comments.
  std::string Canonical() const;

  std::optional<Table> Child(const std::string& key) const;
  std::optional<std::string> Text(const std::string& key) const;
  std::optional<bool> Boolean(const std::string& key) const;
  std::optional<uint64_t> Count(const std::string& key) const;
  // A text, a number or a truth value, as SQL writes it.
  std::string Literal(const std::string& key) const;
  // A single string is a list of one.
  std::vector<std::string> Texts(const std::string& key) const;
  // The index of its value in `words`, in any letter case.
  std::optional<size_t> Choice(const std::string& key, const std::vector<std::string>& words) const;

  template <typename Parser>
  auto Parsed(const std::string& key, Parser parse) const {
    std::optional<typename decltype(parse(key))::value_type> result;
    if (const std::optional<std::string> text = Text(key, /*allow_number=*/true)) {
      auto parsed = parse(*text);
      if (Accept(key, parsed.status())) result = *std::move(parsed);
    }
    return result;
  }

  template <typename Parser>
  auto ParsedList(const std::string& key, Parser parse) const {
    std::vector<typename decltype(parse(key))::value_type> results;
    for (const std::string& text : Texts(key)) {
      auto parsed = parse(text);
      if (Accept(key, parsed.status())) results.push_back(*std::move(parsed));
    }
    return results;
  }

  // Notes a problem at the key's line, or at the table's if it has no such key.
  void Refuse(const std::string& key, const std::string& problem) const;
  bool Accept(const std::string& key, const Status& status) const;

  // For the root table, after all reading.
  Status Finish() const;

 private:
  struct Document;
  struct Node;

  Table(std::shared_ptr<Document> document, std::shared_ptr<const Node> node)
      : document_(std::move(document)), node_(std::move(node)) {}

  std::optional<std::string> Text(const std::string& key, bool allow_number) const;

  std::shared_ptr<Document> document_;
  std::shared_ptr<const Node> node_;
};

}  // namespace dbe
