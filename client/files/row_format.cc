#include "client/files/row_format.h"

#include <absl/strings/escaping.h>

#include "audit/value_text.h"
#include "platform/text.h"
#include "sql/quote.h"

namespace dbe {

void RowFormat::AppendText(std::string_view text, std::string& out) const {
  // Spreadsheets skip leading blanks before they look for a formula.
  const size_t first = text.find_first_not_of(" \n");
  const bool runs =
      guard_formulas_ && first != text.npos && std::string_view("=+-@\t\r").find(text[first]) != text.npos;
  // Quotes tell empty text from null, and keep a cell whole where a spreadsheet splits at semicolons or tabs.
  if (runs || text.empty() || text.find_first_of(",;\"\t\r\n") != text.npos) {
    out += QuoteName(runs ? "'" + std::string(text) : text);
  } else {
    out += text;
  }
}

std::string RowFormat::Heading(const Layout& layout) const {
  if (!csv_) return "";
  std::string heading = plain_ ? "" : "_update_type,_location";
  for (const pb::Column& column : layout.columns()) {
    if (!heading.empty()) heading += ',';
    AppendText(column.name(), heading);
  }
  return heading + "\n";
}

void RowFormat::AppendCsvLine(const Batch& batch, const Update& update, UpdateType type, std::optional<uint32_t> row,
                              std::string& out) const {
  if (!plain_) fmt::format_to(std::back_inserter(out), "{},{}", UpdateTypeName(type), batch.LocationOf(update));
  bool first = plain_;
  for (const Column& column : batch.images[update.images].columns) {
    if (!std::exchange(first, false)) out += ',';
    const Cell cell = row ? column.At(*row) : Cell();
    if (cell.tag == Tag::kText && IsUtf8(cell.bytes)) {
      AppendText(cell.bytes, out);
    } else if (cell.tag == Tag::kText || cell.tag == Tag::kBytes) {
      AppendText(absl::Base64Escape(Absl(cell.bytes)), out);
    } else {
      dbe::AppendText(cell, out);
    }
  }
  out += '\n';
}

void RowFormat::Append(const Batch& batch, const Update& update, std::string& out) {
  const Images& images = batch.images[update.images];
  if (plain_ && update.type != UpdateType::kExtract) return;
  if (!csv_) {
    json_.Clear();
    plain_ ? json_.Image(images, update.row) : json_.Object([&] { json_.UpdateMembers(batch, update); });
    json_.EndLine();
    out += json_.text();
  } else if (update.type == UpdateType::kModify && (images.layout->key().empty() || !images.KeepsKey(update))) {
    // A line has room for one image, and the new one alone would not say which row it replaces.
    AppendCsvLine(batch, update, UpdateType::kDelete, update.before_row(), out);
    AppendCsvLine(batch, update, UpdateType::kCreate, update.after_row(), out);
  } else if (update.type <= UpdateType::kPurge) {
    AppendCsvLine(
        batch, update, update.type,
        update.type == UpdateType::kPurge ? std::nullopt : std::optional(update.row + ImageCount(update.type) - 1),
        out);
  }
}

}  // namespace dbe
