// The lines of a CSV or JSON lines file.
#pragma once

#include <optional>

#include <string>

#include "audit/json.h"

namespace dbe {

class RowFormat {
 public:
  // A `plain` file is a table; any other is a log of updates.
  RowFormat(bool csv, bool plain, bool guard_formulas) : csv_(csv), plain_(plain), guard_formulas_(guard_formulas) {}

  // What a file starts with.
  std::string Heading(const Layout& layout) const;
  void Append(const Batch& batch, const Update& update, std::string& out);

 private:
  void AppendText(std::string_view text, std::string& out) const;
  void AppendCsvLine(const Batch& batch, const Update& update, UpdateType type, std::optional<uint32_t> row,
                     std::string& out) const;

  const bool csv_;
  const bool plain_;
  const bool guard_formulas_;
  JsonLines json_;
};

}  // namespace dbe
