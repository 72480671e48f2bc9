// Cuts a file into records.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "platform/file.h"
#include "records/code_page.h"

namespace dbe {

struct RecordFormat {
  enum class Kind { kFixed, kRdw, kBdw, kLines };
  Kind kind = Kind::kFixed;
  size_t bytes = 0;                          // Of a fixed record; otherwise of the longest.
  std::optional<bool> length_counts_itself;  // Of a record descriptor word. Empty has the file decide.
  bool lines_as_they_are = false;            // Not filled up, and empty ones too.
};

// So many bytes before and after a record can be read.
inline constexpr size_t kRecordSlackBytes = 16;

struct RawRecord {
  std::string_view bytes;  // A line is filled up with blanks.
  size_t stored_size = 0;
  uint64_t offset = 0;
  uint64_t number = 0;  // From 1.
};

class RecordReader {
 public:
  struct Progress {
    uint64_t bytes = 0;
    uint64_t records = 0;
  };

  // Reads from `from` to the byte `end`. Unless `complete`, a last line that has no line end is left for later.
  RecordReader(const File& file, const RecordFormat& format, const CodePage& code_page, Progress from, uint64_t end,
               bool complete)
      : file_(file), format_(format), code_page_(code_page), progress_(from), end_(end), complete_(complete) {}

  // The next whole records, about `most` at the most, valid until the next call. Empty when there are no more.
  StatusOr<std::span<const RawRecord>> Next(size_t most);
  // After the last: an error that gives the sizes, if bytes are left over.
  Status CheckEnd() const;
  // Past the records returned, and so a place to go on from once Next has given none.
  Progress progress() const { return progress_; }

 private:
  Status Fill(size_t most);
  Status DetectLengthConvention();
  // Each returns how many bytes it took from `rest`; 0 if the record is not all there.
  StatusOr<size_t> Cut(std::string_view rest, size_t most);
  StatusOr<size_t> CutDescribed(std::string_view rest);
  StatusOr<size_t> CutBlocked(std::string_view rest);
  StatusOr<size_t> CutLine(std::string_view rest);
  Status Add(std::string_view bytes);
  Status Problem(std::string_view what) const;

  const File& file_;
  RecordFormat format_;
  const CodePage& code_page_;
  Progress progress_;
  const uint64_t end_;
  const bool complete_;
  std::string storage_;
  std::span<char> buffer_;  // Within it, between the slack.
  uint64_t buffer_offset_ = 0;
  size_t block_left_ = 0;
  std::string padded_;
  std::vector<RawRecord> records_;
};

}  // namespace dbe
