// dbclient sources and describe.
#include <absl/time/clock.h>

#include <algorithm>

#include "audit/json.h"
#include "cli/output.h"
#include "client/commands.h"
#include "platform/text.h"

namespace dbe {

Status ListSources(Remote& remote, bool json) {
  StatusOr<pb::ListSourcesResponse> listed;
  DBE_TRY(Retry(kUsualRetryPatience, {}, [&] { return (listed = remote.ListSources()).status(); }));
  JsonLines out;
  for (const pb::ListSourcesResponse::Source& source : listed->sources()) {
    if (!json) PrintLine("{}", Printable(source.name()));
    out.Object([&] {
      out.Key("name").Text(source.name());
      if (!source.base().empty()) out.Key("base").Text(source.base());
    });
    out.EndLine();
  }
  return json ? WriteOutput(out.text()) : Ok();
}

Status DescribeSource(Remote& remote, const std::string& source, bool json) {
  pb::SourceInfo info;
  LayoutList layouts;
  DBE_TRY(Retry(kUsualRetryPatience, {}, [&]() -> Status {
    // It makes the host look at the tables now. Without one, what the server last knew is still worth showing.
    remote.Barrier(source, [deadline = absl::Now() + absl::Seconds(2)] { return absl::Now() > deadline; })
        .status()
        .IgnoreError();
    DBE_ASSIGN(info, remote.Describe(source));
    DBE_ASSIGN(layouts, remote.Layouts(source));
    return Ok();
  }));
  std::ranges::sort(layouts, {}, &Layout::dataset);
  const Position earliest = Position::From(info.earliest());
  const Location end = Location::From(info.end());
  if (json) {
    JsonLines out;
    out.Object([&] {
      out.Key("source").Text(Lower(source));
      out.Key("lineage").Text(earliest.identity.lineage);
      out.Key("filter").Text(earliest.identity.filter);
      out.Key("earliest").Text(earliest.location.ToString());
      out.Key("end").Text(end.ToString());
      out.Key("before_images").Boolean(info.before_images());
      out.Key("datasets").Array(layouts, [&](const LayoutPtr& layout) {
        out.Object([&] { out.LayoutMembers(*layout); });
      });
    });
    out.EndLine();
    return WriteOutput(out.text());
  }
  PrintLine("{}: {}, audit from {} to {}{}", Lower(source), Count(layouts.size(), "data set"), earliest.location, end,
            info.before_images() ? "" : ", without before-images");
  for (const LayoutPtr& layout : layouts) {
    PrintLine("\n{}{}", Printable(layout->dataset()), layout->key().empty() ? " (no key)" : "");
    std::vector<std::vector<std::string>> rows;
    for (const pb::Column& column : layout->columns()) {
      rows.push_back({column.name(), column.declared_type(),
                      IsKey(*layout, static_cast<uint32_t>(rows.size())) ? "key"
                      : column.not_null()                                ? "not null"
                                                                         : ""});
      if (column.size_bits() == 0) continue;
      rows.back().insert(rows.back().end(),
                         {TypeName(column.type()),
                          fmt::format("offset {}, size {}", column.offset_bits() / 8.0, column.size_bits() / 8.0)});
    }
    PrintTable(rows, "  ");
  }
  return Ok();
}

}  // namespace dbe
