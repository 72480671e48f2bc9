#include "audit/record.h"

#define XXH_INLINE_ALL  // libpg_query exports an older copy under the same names.
#include <xxhash.h>

#include <bit>
#include <cstring>

#include "audit/limits.h"
#include "platform/text.h"

namespace dbe {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Prefix {
  uint32_t header_size;
  uint32_t body_size;
  uint32_t header_checksum;
  uint32_t body_checksum;
  uint32_t own_checksum;  // So that a size is verified before it is used.
};
static_assert(sizeof(Prefix) == kRecordPrefixBytes);

uint32_t Checksum(std::string_view bytes) { return static_cast<uint32_t>(Hash(bytes)); }

uint32_t OwnChecksum(const Prefix& prefix) {
  return Checksum({reinterpret_cast<const char*>(&prefix), offsetof(Prefix, own_checksum)});
}

size_t SizeOf(const Prefix& prefix) { return sizeof prefix + size_t{prefix.header_size} + prefix.body_size; }

StatusOr<Prefix> ParsePrefix(std::string_view bytes) {
  Prefix prefix = {};
  if (bytes.size() < sizeof prefix) return DataLoss("a record is cut short");
  std::memcpy(&prefix, bytes.data(), sizeof prefix);
  if (prefix.own_checksum != OwnChecksum(prefix)) return DataLoss("bad checksum");
  if (SizeOf(prefix) > kMaxRecordBytes)
    return DataLoss("a record is past the limit of {}", FormatBytes(kMaxRecordBytes));
  return prefix;
}

}  // namespace

uint64_t Hash(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Hasher::Hasher() : state_(XXH3_createState(), &XXH3_freeState) {
  XXH3_64bits_reset(static_cast<XXH3_state_t*>(state_.get()));
}

void Hasher::Add(std::string_view bytes) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state_.get()), bytes.data(), bytes.size());
}

uint64_t Hasher::Finish() {
  auto* state = static_cast<XXH3_state_t*>(state_.get());
  const uint64_t hash = XXH3_64bits_digest(state);
  XXH3_64bits_reset(state);
  return hash;
}

void AppendRecord(const google::protobuf::MessageLite& header, std::string_view body, std::string& out) {
  const size_t start = out.size();
  out.resize(start + sizeof(Prefix));
  header.AppendToString(&out);
  const std::string_view written = std::string_view(out).substr(start + sizeof(Prefix));
  Prefix prefix = {static_cast<uint32_t>(written.size()), static_cast<uint32_t>(body.size()), Checksum(written),
                   Checksum(body), 0};
  prefix.own_checksum = OwnChecksum(prefix);
  std::memcpy(&out[start], &prefix, sizeof prefix);
  out += body;
}

StatusOr<size_t> RecordSize(std::string_view bytes) {
  DBE_ASSIGN(const Prefix prefix, ParsePrefix(bytes));
  return SizeOf(prefix);
}

StatusOr<Record> ParseRecord(std::string_view bytes, google::protobuf::MessageLite& header) {
  DBE_ASSIGN(const Prefix prefix, ParsePrefix(bytes));
  if (bytes.size() < SizeOf(prefix)) return DataLoss("a record is cut short");
  const std::string_view stored_header = bytes.substr(sizeof prefix, prefix.header_size);
  const std::string_view body = bytes.substr(sizeof prefix + prefix.header_size, prefix.body_size);
  if (Checksum(stored_header) != prefix.header_checksum || Checksum(body) != prefix.body_checksum) {
    return DataLoss("bad checksum");
  }
  if (!header.ParseFromArray(stored_header.data(), static_cast<int>(stored_header.size()))) {
    return DataLoss("malformed header");
  }
  return Record{bytes.substr(0, SizeOf(prefix)), body};
}

}  // namespace dbe
