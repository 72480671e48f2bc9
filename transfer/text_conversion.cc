#include "transfer/text_conversion.h"

#include <absl/functional/function_ref.h>

#include "platform/system.h"
#include "records/record_plan.h"

namespace dbe {
namespace {

using Kind = RecordFormat::Kind;

constexpr size_t kWordBytes = 4;
constexpr size_t kBatchRecords = 4096;
constexpr size_t kLongestBlock = 32'760;

void AppendDescriptor(size_t size, std::string& out) {
  out += {static_cast<char>(size >> 8), static_cast<char>(size), '\0', '\0'};
}

// `convert` appends a batch's bytes.
Status Rewrite(const Path& from, const Path& to, const RecordFormat& format, const CodePage& page,
               absl::FunctionRef<Status(std::span<const RawRecord>, std::string&)> convert) {
  DBE_ASSIGN(const File input, File::Open(from, File::Mode::kRead));
  DBE_ASSIGN(const FileFacts facts, input.Facts());
  RecordReader reader(input, format, page, {}, facts.size, /*complete=*/true);
  const Path temporary = to.parent_path() / ("." + RandomHex(8) + ".tmp");
  const auto write = [&]() -> Status {
    DBE_ASSIGN(const File output, File::Open(temporary, File::Mode::kReplace));
    std::string bytes;
    for (uint64_t size = 0;; size += std::exchange(bytes, {}).size()) {
      DBE_ASSIGN(const std::span<const RawRecord> records, reader.Next(kBatchRecords));
      if (records.empty()) break;
      DBE_TRY(Within(from.filename().string(), convert(records, bytes)));
      DBE_TRY(output.WriteAt(size, bytes));
    }
    DBE_TRY(reader.CheckEnd());
    DBE_TRY(output.SetMode(facts.mode));

    DBE_TRY(output.Sync());
    return Rename(temporary, to);
  };
  Status status = write();
  if (!status.ok()) Remove(temporary).IgnoreError();
  return status;
}

}  // namespace

StatusOr<TextConversion> TextConversion::For(const RecordOptions& options) {
  TextConversion conversion;
  DBE_ASSIGN(conversion.code_page_, CodePage::Open(options.encoding));
  RecordOptions given = options;
  if (given.record_format.empty()) given.record_format = options.record_length ? "fixed" : "lines";
  DBE_ASSIGN(conversion.format_, RecordFormatOf(given, kLongestBlock - 2 * kWordBytes));
  const Kind kind = conversion.format_.kind;
  if (kind == Kind::kFixed && !options.record_length) return Invalid("fixed records need --record-length");
  if (kind == Kind::kLines && !options.record_length) conversion.format_.bytes = kMaxRecordFileBytes;
  if ((kind == Kind::kRdw || kind == Kind::kBdw) && conversion.format_.bytes > kLongestBlock - 2 * kWordBytes)
    return Invalid("such records have at most {} bytes", kLongestBlock - 2 * kWordBytes);
  conversion.format_.lines_as_they_are = true;
  return conversion;
}

Status TextConversion::ToLines(const Path& from, const Path& to) const {
  return Rewrite(from, to, format_, code_page_, [&](std::span<const RawRecord> records, std::string& out) -> Status {
    for (const RawRecord& record : records) {
      const size_t start = out.size();
      const std::string_view text =
          format_.kind == Kind::kFixed
              ? record.bytes.substr(0, record.bytes.find_last_not_of(static_cast<char>(code_page_.blank())) + 1)
              : record.bytes;
      if (!code_page_.AppendUtf8(text, out) || out.find('\n', start) != std::string::npos) {
        return Refused("record {} is not one line of text in this encoding; copy it without --text", record.number);
      }
      out += '\n';
    }
    return Ok();
  });
}

Status TextConversion::ToRecords(const Path& from, const Path& to) const {
  DBE_ASSIGN(const CodePage utf8, CodePage::Open("utf-8"));
  return Rewrite(from, to, {.kind = Kind::kLines, .bytes = kMaxRecordFileBytes, .lines_as_they_are = true}, utf8,
                 [&](std::span<const RawRecord> lines, std::string& out) -> Status {
                   std::string record;
                   std::string block;
                   const auto end_block = [&] {
                     if (!block.empty()) AppendDescriptor(block.size() + kWordBytes, out);
                     out += std::exchange(block, {});
                   };
                   for (const RawRecord& line : lines) {
                     record.clear();
                     if (!code_page_.AppendEncoded(line.bytes, record))
                       return Refused("line {} is not UTF-8, or has a character that the encoding lacks", line.number);
                     if (record.size() > format_.bytes)
                       return Refused("line {} takes {} bytes, and a record has at most {}", line.number, record.size(),
                                      format_.bytes);
                     if (format_.kind == Kind::kFixed)
                       record.resize(format_.bytes, static_cast<char>(code_page_.blank()));
                     if (format_.kind == Kind::kLines) record += code_page_.is_ebcdic() ? '\x15' : '\n';
                     if (block.size() + record.size() + 2 * kWordBytes > kLongestBlock) end_block();
                     std::string& into = format_.kind == Kind::kBdw ? block : out;
                     if (format_.kind == Kind::kRdw || format_.kind == Kind::kBdw)
                       AppendDescriptor(record.size() + (format_.length_counts_itself.value_or(true) ? kWordBytes : 0),
                                        into);
                     into += record;
                   }
                   end_block();
                   return Ok();
                 });
}

}  // namespace dbe
