#include "enumdisk/survey.h"

#include <absl/strings/str_join.h>

#include <boost/filesystem/operations.hpp>

#include "audit/json.h"
#include "cli/output.h"
#include "platform/deadline.h"
#include "platform/text.h"
#include "rpc/direct_feed.h"
#include "rpc/remote_source.h"

namespace dbe {
namespace {

constexpr absl::Duration kPatience = absl::Seconds(2);

Path Real(const Path& path) {
  boost::system::error_code error;
  const Path real = boost::filesystem::canonical(path, error).make_preferred();
  return error ? path : real;
}

// Our own host need not run for this. Another is asked, with no owner token, whose making would be a write.
std::optional<TrailFolder> DirectFolderOf(const Config& config, const SourceConfig& base) {
  const UpstreamConfig& upstream = base.upstream;
  if (const HostSourceConfig* own = config.OwnUpstreamOf(base)) {
    const std::optional<Tip> tip = TrailFolder(own->folder).ReadTip().value_or(std::nullopt);
    return tip && own->filter->changes_nothing()
               ? DirectFolder(upstream, {.end = tip->end, .audit_folder = own->folder.string()})
               : std::nullopt;
  }
  const auto facts = WithinTime(kPatience, [upstream] {
    return RemoteSource({upstream.endpoint, upstream.key, upstream.ca, upstream.tls}, upstream.source, "").Describe();
  });
  return facts && facts->ok() ? DirectFolder(upstream, **facts) : std::nullopt;
}

std::vector<Path> FoldersOf(const Config& config, Survey& survey) {
  std::vector<Path> folders;
  const auto add = [&](const Path& folder, const RetentionPolicy& retention) {
    folders.push_back(folder);
    folders.insert(folders.end(), retention.offload.folders.begin(), retention.offload.folders.end());
  };
  for (const auto& [name, source] : config.host.value_or(HostConfig()).sources) add(source.folder, source.retention);
  for (const auto& [name, source] : config.sources) {
    if (source.cache) add(source.cache->folder, source.cache->retention);
    if (const std::optional<TrailFolder> direct = source.is_local() ? std::nullopt : DirectFolderOf(config, source)) {
      survey.direct_readers[Real(direct->path())].push_back(name);
      folders.push_back(direct->path());
    }
  }
  return folders;
}

std::vector<std::string> ReadersOf(const Survey& survey, const Path& folder) {
  return survey.direct_readers.contains(folder) ? survey.direct_readers.at(folder) : std::vector<std::string>();
}

}  // namespace

Survey TakeSurvey(const std::optional<Config>& config, const std::vector<std::string>& folders) {
  Survey survey;
  const auto add = [&](const Search& search) {
    for (const FoundTrail& trail : search.trails) survey.trails[trail.folder] = trail;
  };
  for (const Path& folder : config ? FoldersOf(*config, survey) : std::vector<Path>()) {
    if (folders.empty()) add(SearchForTrails(Real(folder), {}, kPatience));
  }
  for (const std::string& given : folders) {
    const Path folder = Real(given);
    const Status readable = Exists(folder) ? ListDirectory(folder).status() : NotFound("there is no such folder");
    if (readable.ok()) {
      add(SearchForTrails(folder, {}, absl::InfiniteDuration()));
    } else {
      add(Search{{{.folder = folder, .problem = readable}}});
    }
  }

  const std::vector<Volume> volumes = ListVolumes();
  std::set<Path> mounts;
  for (const Path& folder : SystemFolders()) mounts.insert(folder);
  for (const Volume& volume : volumes) mounts.insert(volume.mount);
  std::vector<std::future<std::optional<std::pair<StatusOr<VolumeSpace>, Search>>>> looks;
  looks.reserve(volumes.size());
  for (const Volume& volume : volumes) {
    const auto look = [volume, mounts, searches = folders.empty()] {
      return std::pair(SpaceOf(volume), searches ? SearchForTrails(volume.mount, mounts, kPatience) : Search());
    };
    looks.push_back(std::async(std::launch::async, [look] { return WithinTime(2 * kPatience, look); }));
  }
  for (size_t i = 0; i < volumes.size(); ++i) {
    const auto [space, search] =
        looks[i].get().value_or(std::pair(StatusOr<VolumeSpace>(Unavailable("it does not answer")), Search()));
    survey.volumes.push_back({volumes[i], space, !search.complete});
    add(search);
  }
  return survey;
}

void PrintSurvey(const Survey& survey) {
  std::vector<std::vector<std::string>> rows = {{"DEVICE", "MOUNT", "TYPE", "SIZE", "FREE"}};
  for (const auto& [volume, space, searched_in_part] : survey.volumes) {
    rows.push_back({volume.device, volume.mount.string(), volume.type, space.ok() ? FormatBytes(space->bytes) : "-",
                    space.ok() ? FormatBytes(space->free_bytes) : "-",
                    searched_in_part ? "searched in part; name a folder to search it whole" : Message(space.status())});
  }
  PrintTable(rows);
  PrintLine("{}", survey.trails.empty() ? "\nNo audit trail was found." : "");
  rows = {{"TRAIL", "KIND", "HOST", "SOURCE", "IDENTITY", "AFN", "SIZE", "READ DIRECTLY BY"}};
  for (const auto& [folder, trail] : survey.trails) {
    const std::string readers = absl::StrJoin(ReadersOf(survey, folder), ", ");
    rows.push_back({folder.string(), trail.kind, trail.label.host(), trail.label.source(),
                    trail.identity.lineage + (trail.identity.filter.empty() ? "" : "/") + trail.identity.filter,
                    fmt::format("{}-{}", trail.first_afn, trail.last_afn), FormatBytes(trail.bytes),
                    readers.empty() ? "-" : readers});
    if (!trail.problem.ok()) rows.back() = {folder.string(), "-", "-", "-", "-", "-", "-", Message(trail.problem)};
  }
  if (!survey.trails.empty()) PrintTable(rows);
}

Status PrintSurveyAsJson(const Survey& survey) {
  JsonLines out;
  const auto path = [&](std::string_view key, const Path& value) {
    out.Key(key).Value(Cell::Bytes(Tag::kText, value.string()));
  };
  const auto volume = [&](const Survey::VolumeRow& row) {
    out.Key("device").Text(row.volume.device);
    path("mount", row.volume.mount);
    out.Key("type").Text(row.volume.type);
    if (!row.space.ok()) return out.Key("problem").Text(Message(row.space.status()));
    out.Key("bytes").Unsigned(row.space->bytes);
    out.Key("free_bytes").Unsigned(row.space->free_bytes);
    out.Key("searched_in_part").Boolean(row.searched_in_part);
  };
  const auto trail = [&](const FoundTrail& found) {
    path("folder", found.folder);
    if (!found.problem.ok()) return out.Key("problem").Text(Message(found.problem));
    out.Key("kind").Text(found.kind);
    out.Key("host").Text(found.label.host());
    out.Key("source").Text(found.label.source());
    out.Key("lineage").Text(found.identity.lineage);
    out.Key("filter").Text(found.identity.filter);
    out.Key("first_afn").Unsigned(found.first_afn);
    out.Key("last_afn").Unsigned(found.last_afn);
    out.Key("bytes").Unsigned(found.bytes);
    out.Key("read_directly_by").Array(ReadersOf(survey, found.folder), [&](const std::string& name) {
      out.Text(name);
    });
  };
  out.Object([&] {
    out.Key("volumes").Array(survey.volumes, [&](const auto& row) { out.Object([&] { volume(row); }); });
    out.Key("trails").Array(survey.trails, [&](const auto& entry) { out.Object([&] { trail(entry.second); }); });
  });
  out.EndLine();
  return WriteOutput(out.text());
}

}  // namespace dbe
