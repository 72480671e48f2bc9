#include "audit/frame.h"

#include <numeric>
#include <utility>

#include "audit/record.h"
#include "platform/text.h"

namespace dbe {
namespace {

bool Consistent(const pb::FrameHeader& header) {
  const auto total = [](const auto& sizes) { return std::accumulate(sizes.begin(), sizes.end(), uint64_t{0}); };
  const Location begin = Location::From(header.begin());
  const Location end = Location::From(header.end());
  const uint64_t located = begin == end ? 0 : header.update_count();  // An extract has no runs or transactions.
  return begin <= end && header.update_count() <= kMaxFrameUpdates &&
         std::cmp_less_equal(header.layout_ids_size(), header.update_count()) &&
         header.run_blocks_size() == header.run_sizes_size() && header.run_gaps_size() == header.run_sizes_size() &&
         (header.run_parts().empty() || header.run_parts_size() == header.run_sizes_size()) &&
         header.commit_time_steps_size() == header.transaction_sizes_size() && total(header.run_sizes()) == located &&
         total(header.transaction_sizes()) == located;
}

}  // namespace

Status Frame::Parse(std::string_view from) {
  DBE_ASSIGN(const Record record, ParseRecord(from, header));
  if (!Consistent(header)) return DataLoss("inconsistent frame header");
  if (header.plain_body_size() > kMaxPlainBodyBytes)
    return DataLoss("a frame expands past the limit of {}", FormatBytes(kMaxPlainBodyBytes));
  bytes = record.bytes;
  body = record.body;
  return Ok();
}

uint32_t Frame::CountBefore(Location location) const {
  if (location <= begin()) return 0;
  LocationWalker walker(header);
  uint32_t count = 0;
  while (count < header.update_count() && walker.At(count) < location) ++count;
  return count;
}

int64_t Frame::LastCommitTime() const {
  uint64_t time = 0;
  for (const int64_t step : header.commit_time_steps()) time += step;
  return static_cast<int64_t>(time);
}

}  // namespace dbe
