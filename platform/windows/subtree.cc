// The folders on the way are held open, so that none can be swapped for a link while a path through them is used.
#include "platform/subtree.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <set>

#include "platform/native.h"
#include "platform/text.h"
#include "platform/windows/names.h"

namespace dbe {
namespace {

using win32::Outcome;

// Others would name a device, a stream, another folder or another file.
bool IsPlainName(const std::string& name) {
  const std::string stem = Lower(name.substr(0, name.find('.')));
  const bool is_port =
      stem.size() == 4 && (stem.starts_with("com") || stem.starts_with("lpt")) && absl::ascii_isdigit(stem[3]);
  return name.find_first_of(R"(\:*?"<>|)") == std::string::npos && std::ranges::none_of(name, absl::ascii_iscntrl) &&
         !name.ends_with('.') && !name.ends_with(' ') && !is_port && stem != "con" && stem != "prn" && stem != "aux" &&
         stem != "nul" && !win32::IsStandIn(name) && win32::narrow(win32::widen(name)) == name;
}

Descriptor OpenItself(const Path& path, DWORD access, DWORD disposition, DWORD sharing = win32::kShareAll) {
  return win32::Open(path, access, disposition, FILE_FLAG_OPEN_REPARSE_POINT, sharing);
}

bool IsLink(const Descriptor& file) {
  FILE_ATTRIBUTE_TAG_INFO facts = {};
  return !::GetFileInformationByHandleEx(win32::HandleOf(file), FileAttributeTagInfo, &facts, sizeof facts) ||
         (facts.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0;
}

StatusOr<Descriptor> Hold(const Path& folder, const std::string& shown) {
  Descriptor held = OpenItself(folder, FILE_LIST_DIRECTORY | FILE_READ_ATTRIBUTES, OPEN_EXISTING,
                               win32::kShareAll & ~FILE_SHARE_DELETE);
  DBE_TRY(Outcome(held.valid(), "open", shown));
  if (IsLink(held) || !win32::FactsOf(held, shown).value_or(FileFacts()).is_folder)
    return native::NotFollowed("open", shown);
  return held;
}

}  // namespace

struct Subtree::Walk {
  StatusOr<Path> Reach(const std::string& path) {
    if (path.empty()) return root;
    DBE_ASSIGN(const std::vector<std::string> names, native::NamesIn(path));
    if (!std::ranges::all_of(names, IsPlainName)) return Invalid("Windows cannot give a file the name \"{}\"", path);
    const std::string parent = path.substr(0, path.size() - names.back().size());
    if (parent != last_path) {
      std::vector<Descriptor> folders;
      Path folder = root;
      for (size_t depth = 0; depth + 1 < names.size(); ++depth) {
        DBE_ASSIGN(Descriptor next, Hold(folder /= names[depth], parent));
        folders.push_back(std::move(next));
      }
      held = std::move(folders);
      last_path = parent;
    }
    return root / Path(path).make_preferred();
  }

  Path root;
  std::string last_path;  // Files mostly come a folder at a time.
  std::vector<Descriptor> held;
  std::set<Path> unsynced_files;
  std::set<Path> unsynced_folders;
};

StatusOr<Subtree> Subtree::Open(const Path& root) {
  DBE_TRY(Outcome(win32::Open(root, FILE_LIST_DIRECTORY).valid(), "open the folder", root));
  return Subtree(std::make_shared<Walk>(Walk{root}));
}

StatusOr<FileFacts> Subtree::Inspect(const std::string& path) {
  if (path.empty()) return dbe::Inspect(walk_->root);
  DBE_ASSIGN(const Path full, walk_->Reach(path));
  const Descriptor file = OpenItself(full, FILE_READ_ATTRIBUTES, OPEN_EXISTING);
  return file.valid() && IsLink(file) ? FileFacts() : win32::FactsOf(file, path);
}

StatusOr<std::vector<std::string>> Subtree::List(const std::string& path) {
  DBE_ASSIGN(const Path full, walk_->Reach(path));
  DBE_ASSIGN(const Descriptor held, path.empty() ? Descriptor() : Hold(full, path));
  return ListDirectory(full);
}

StatusOr<File> Subtree::OpenFile(const std::string& path, File::Mode mode) {
  DBE_ASSIGN(const Path full, walk_->Reach(path));
  const bool writes = mode != File::Mode::kRead;
  File file;
  file.path_ = path;
  file.descriptor_ =
      OpenItself(full, GENERIC_READ | (writes ? GENERIC_WRITE : 0), writes ? OPEN_ALWAYS : OPEN_EXISTING);
  DBE_TRY(Outcome(file.is_open(), "open", path));
  if (IsLink(file.descriptor_)) return native::NotFollowed("open", path);
  DBE_ASSIGN(const FileFacts facts, file.Facts());
  if (!facts.is_regular) return Refused("{} is not a file", path);
  if (writes) walk_->unsynced_files.insert(full);
  return file;
}

Status Subtree::MakeFolder(const std::string& path, uint32_t /*mode*/) {
  if (path.empty()) return Ok();
  DBE_ASSIGN(const Path full, walk_->Reach(path));
  DBE_TRY(native::MakeDirectory(full));
  walk_->unsynced_folders.insert(full.parent_path());
  return Hold(full, path).status();
}

Status Subtree::Rename(const std::string& from, const std::string& to) {
  DBE_ASSIGN(const Path source, walk_->Reach(from));
  DBE_ASSIGN(const Path target, walk_->Reach(to));
  // Two files of another system may differ only in letter case.
  WIN32_FIND_DATAW present = {};
  HANDLE search = ::FindFirstFileW(win32::LongName(target).c_str(), &present);
  if (search != INVALID_HANDLE_VALUE && ::FindClose(search) && target.filename() != present.cFileName)
    return Refused("{} would replace {}, which Windows takes for the same name", to, win32::narrow(present.cFileName));
  walk_->unsynced_folders.insert(target.parent_path());
  return native::Rename(source, target);
}

Status Subtree::RemoveFile(const std::string& path) {
  DBE_ASSIGN(const Path full, walk_->Reach(path));
  return Remove(full);
}

Status Subtree::SyncFolderOf(const std::string& path) {
  DBE_ASSIGN(const Path full, walk_->Reach(path));
  return SyncDirectory(full.parent_path());
}

Status Subtree::SyncAll() {
  for (const Path& path : std::exchange(walk_->unsynced_files, {})) {
    const Descriptor file = OpenItself(path, GENERIC_WRITE, OPEN_EXISTING);
    const Status synced = Outcome(file.valid() && ::FlushFileBuffers(win32::HandleOf(file)), "sync", path);
    if (!absl::IsNotFound(synced)) DBE_TRY(synced);
  }
  for (const Path& folder : std::exchange(walk_->unsynced_folders, {})) DBE_TRY(SyncDirectory(folder));
  return Ok();
}

}  // namespace dbe
