// The checksummed envelope of everything that is stored: a fixed prefix, a Protobuf header, and a body.
#pragma once

#include <google/protobuf/message_lite.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "platform/status.h"

namespace dbe {

inline constexpr size_t kRecordPrefixBytes = 20;

void AppendRecord(const google::protobuf::MessageLite& header, std::string_view body, std::string& out);

// The size of the whole record, from its first kRecordPrefixBytes. Fails with kDataLoss.
StatusOr<size_t> RecordSize(std::string_view bytes);

struct Record {
  std::string_view bytes;  // All of it.
  std::string_view body;
};

// Checks the record that `bytes` starts with and parses its header. Fails with kDataLoss.
StatusOr<Record> ParseRecord(std::string_view bytes, google::protobuf::MessageLite& header);

uint64_t Hash(std::string_view bytes);

// Hash, of bytes that come in pieces.
class Hasher {
 public:
  Hasher();
  void Add(std::string_view bytes);
  // Also starts anew.
  uint64_t Finish();

 private:
  std::shared_ptr<void> state_;
};

}  // namespace dbe
