// Between a host's records in its code page, and lines of UTF-8.
#pragma once

#include "records/options.h"
#include "records/record_reader.h"

namespace dbe {

class TextConversion {
 public:
  // From the encoding, the record format, which is lines by default, and the record length.
  static StatusOr<TextConversion> For(const RecordOptions& options);

  // Each replaces `to` when it is whole, with the rights of `from`. Nothing is cut or substituted: what does
  // not convert is an error with its place.
  Status ToLines(const Path& from, const Path& to) const;
  Status ToRecords(const Path& from, const Path& to) const;

 private:
  CodePage code_page_;
  RecordFormat format_;
};

}  // namespace dbe
