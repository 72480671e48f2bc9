#include "records/record_reader.h"

#include <absl/strings/escaping.h>

#include <algorithm>

#include "platform/big_endian.h"
#include "platform/text.h"

namespace dbe {
namespace {

using Framing = RecordFormat::Kind;

// Small enough that a batch's records stay in the processor's cache while each item is read from all of them.
constexpr size_t kBatchBytes = 256 << 10;
constexpr size_t kDescriptorBytes = 4;
constexpr size_t kLongestDescribed = 1 << 16;

// With its descriptor word; 0 if that is none.
size_t DescribedSize(std::string_view word, bool counts_itself) {
  const size_t size = ReadBigEndian<uint16_t>(word) + (counts_itself ? 0 : kDescriptorBytes);
  return ReadBigEndian<uint16_t>(word.substr(2)) == 0 && size >= kDescriptorBytes ? size : 0;
}

}  // namespace

Status RecordReader::Problem(std::string_view what) const {
  return Refused("{}, record {}, at byte {}: {}", file_.path().string(), progress_.records + 1, progress_.bytes, what);
}

Status RecordReader::Fill(size_t most) {
  // Room for the longest record, so that a batch is never empty for want of bytes.
  const size_t wanted = format_.kind == Framing::kFixed
                            ? most * format_.bytes
                            : kBatchBytes + (std::max(2 * format_.bytes, kLongestDescribed) + 2 * kDescriptorBytes);
  buffer_offset_ = progress_.bytes;
  const size_t size = std::min<uint64_t>(wanted, end_ - buffer_offset_);
  storage_.resize(size + 2 * kRecordSlackBytes);
  buffer_ = std::span(storage_).subspan(kRecordSlackBytes, size);
  DBE_ASSIGN(const size_t got, file_.ReadAt(buffer_offset_, buffer_.data(), buffer_.size()));
  return got == buffer_.size()
             ? Ok()
             : Error(StatusCode::kAborted, "{} became shorter while it was read", file_.path().string());
}

// The wrong convention soon lands on bytes that are no descriptor word, or misses the file's end.
Status RecordReader::DetectLengthConvention() {
  std::string start(std::min<uint64_t>(end_, 4 * kLongestDescribed), '\0');
  DBE_TRY(file_.ReadAt(0, start.data(), start.size()).status());
  const auto fit = [&](bool counts_itself) {
    size_t at = 0;
    size_t words = 0;
    for (size_t size = 0; at + kDescriptorBytes <= start.size(); at += size, ++words) {
      size = DescribedSize(std::string_view(start).substr(at), counts_itself);
      if (size == 0 || size > format_.bytes + kDescriptorBytes) return std::tuple(false, false, words);
    }
    return std::tuple(true, at == end_, words);
  };
  format_.length_counts_itself = fit(true) >= fit(false);
  return Ok();
}

Status RecordReader::Add(std::string_view bytes) {
  if (bytes.size() > format_.bytes) {
    return Problem(
        fmt::format("it has {} bytes, and the layout at most {}; check the layout, the record format and the encoding",
                    bytes.size(), format_.bytes));
  }
  records_.push_back({bytes, bytes.size(), buffer_offset_ + static_cast<uint64_t>(bytes.data() - buffer_.data()),
                      ++progress_.records});
  return Ok();
}

StatusOr<size_t> RecordReader::CutDescribed(std::string_view rest) {
  if (rest.size() < kDescriptorBytes) return 0;
  const size_t size = DescribedSize(rest, format_.length_counts_itself.value_or(true));
  if (size == 0) {
    return Problem(
        fmt::format("{} is not a record descriptor word; check the record format. Spanned records are not read",
                    absl::BytesToHexString(Absl(rest.substr(0, kDescriptorBytes)))));
  }
  if (size > rest.size()) return 0;
  DBE_TRY(Add(rest.substr(kDescriptorBytes, size - kDescriptorBytes)));
  return size;
}

StatusOr<size_t> RecordReader::CutBlocked(std::string_view rest) {
  if (block_left_ > 0) {
    DBE_ASSIGN(const size_t size, CutDescribed(rest.substr(0, block_left_)));
    if (size == 0 && rest.size() >= block_left_) return Problem("it runs past the end of its block");
    block_left_ -= size;
    return size;
  }
  if (rest.size() < kDescriptorBytes) return 0;
  constexpr size_t kLargeBlock = size_t{1} << 31;
  const size_t word = ReadBigEndian<uint32_t>(rest);
  const size_t size = word >= kLargeBlock ? word - kLargeBlock : DescribedSize(rest, /*counts_itself=*/true);
  if (size < kDescriptorBytes)
    return Problem(fmt::format("{:08x} is not a block descriptor word; check the record format", word));
  if (size > end_ - progress_.bytes) return 0;
  block_left_ = size - kDescriptorBytes;
  return kDescriptorBytes;
}

StatusOr<size_t> RecordReader::CutLine(std::string_view rest) {
  if (progress_.bytes == 0 && !code_page_.is_ebcdic() && rest.starts_with("\xEF\xBB\xBF")) return 3;
  // EBCDIC has both a new-line and a line-feed character.
  size_t end = code_page_.is_ebcdic()
                   ? std::ranges::find_if(rest, [](char c) { return c == 0x15 || c == 0x25; }) - rest.begin()
                   : std::min(rest.find('\n'), rest.size());
  const bool at_file_end = progress_.bytes + rest.size() == end_;
  if (end == rest.size() && (at_file_end ? !complete_ : rest.size() <= 2 * format_.bytes + kLongestDescribed)) return 0;
  const size_t taken = std::min(end + 1, rest.size());
  while (end > 0 && (rest[end - 1] == '\r' || (end == rest.size() && rest[end - 1] == '\x1a') ||
                     (end > format_.bytes && static_cast<uint8_t>(rest[end - 1]) == code_page_.blank())))
    --end;
  if (end == 0 && !format_.lines_as_they_are) return taken;
  DBE_TRY(Add(rest.substr(0, end)));
  if (end < format_.bytes && !format_.lines_as_they_are) {
    const size_t start = padded_.size();
    padded_.append(rest.substr(0, end)).append(format_.bytes - end, static_cast<char>(code_page_.blank()));
    records_.back().bytes = std::string_view(padded_).substr(start);
  }
  return taken;
}

StatusOr<size_t> RecordReader::Cut(std::string_view rest, size_t most) {
  switch (format_.kind) {
    case Framing::kRdw:
      return CutDescribed(rest);
    case Framing::kBdw:
      return CutBlocked(rest);
    case Framing::kLines:
      return CutLine(rest);
    case Framing::kFixed:
      break;
  }
  const size_t count = std::min(rest.size() / format_.bytes, most - records_.size());
  for (size_t at = 0; at < count * format_.bytes; at += format_.bytes)
    records_.push_back({{rest.data() + at, format_.bytes}, format_.bytes, progress_.bytes + at, ++progress_.records});
  return count * format_.bytes;
}

StatusOr<std::span<const RawRecord>> RecordReader::Next(size_t most) {
  if (format_.kind == Framing::kRdw && !format_.length_counts_itself) DBE_TRY(DetectLengthConvention());
  if (!format_.lines_as_they_are)
    most = std::clamp<size_t>(kBatchBytes / format_.bytes, std::min<size_t>(most, 16), most);

  records_.clear();
  padded_.assign(kRecordSlackBytes, 0);
  if (format_.kind == Framing::kLines && !format_.lines_as_they_are)
    padded_.reserve(most * format_.bytes + 2 * kRecordSlackBytes);  // Records view it.
  for (bool fresh = false; records_.size() < most;) {
    const std::string_view rest =
        progress_.bytes < buffer_offset_ + buffer_.size()
            ? std::string_view(buffer_.data(), buffer_.size()).substr(progress_.bytes - buffer_offset_)
            : "";
    DBE_ASSIGN(const size_t taken, rest.empty() ? 0 : Cut(rest, most));
    progress_.bytes += taken;
    if (taken == 0 && (fresh || !records_.empty())) break;
    if (taken == 0) DBE_TRY(Fill(most));
    fresh = taken == 0;
  }
  return records_;
}

Status RecordReader::CheckEnd() const {
  if (format_.kind == Framing::kFixed && end_ % format_.bytes != 0) {
    return Refused(
        "{} has {} bytes, which is no multiple of the layout's {} bytes a record ({} over); check the layout and the "
        "record format",
        file_.path().string(), end_, format_.bytes, end_ % format_.bytes);
  }
  if (format_.kind == Framing::kFixed || progress_.bytes == end_) return Ok();
  return Problem(
      fmt::format("the file ends inside it, at {} bytes; the layout's records have up to {}", end_, format_.bytes));
}

}  // namespace dbe
