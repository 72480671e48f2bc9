// The input is a layout, then after a zero byte the data to decode with it.
#pragma once

#include "records/record_decoder.h"
#include "records/record_json.h"
#include "tests/fuzz/fuzz.h"

namespace dbe {

inline void FuzzLayout(const std::string& file_name, const std::string& input) {
  const size_t split = std::min(input.find('\0'), input.size());
  const std::string data = input.substr(std::min(split + 1, input.size()));
  RecordOptions options = {.layout = file_name,
                           .encoding = input.size() % 3 == 0 ? "ascii" : "",
                           .record_format = std::array{"fixed", "rdw", "bdw", "lines"}[data.size() % 4]};
  if (input.contains("CHOICE")) options.when = {{"choice", "k = 1"}};
  if (input.contains("ROWS")) options.children = {"*"};
  static const File file = *File::Open("fuzzed-records", File::Mode::kWrite);
  DBE_CHECK(file.WriteAt(0, data).ok(), "{} bytes", data.size());
  for (const auto purpose :
       {RecordPlan::Purpose::kShow, RecordPlan::Purpose::kAppended, RecordPlan::Purpose::kReplaced}) {
    const auto plan = RecordPlan::Compile("a", options, input.substr(0, split), purpose);
    DBE_CHECK(plan.ok() || absl::IsInvalidArgument(plan.status()), "{}", plan.status().ToString());
    if (!plan.ok() || (*plan)->format.bytes > 1 << 14) return;  // Allowed, and only slow.
    RecordReader reader(file, (*plan)->format, (*plan)->code_page, {}, data.size(), /*complete=*/true);
    DecodeAll(**plan, "f", reader, [&](const Batch& batch) {
      JsonLines out;
      if (purpose == RecordPlan::Purpose::kShow) WriteRecords(**plan, batch, out);
      Printed(batch);
      return Ok();
    }).IgnoreError();
  }
}

}  // namespace dbe
