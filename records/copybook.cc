#include "records/copybook.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "platform/text.h"
#include "records/copybook_grammar.h"
#include "records/picture.h"

namespace dbe {
namespace {

using Kind = Item::Kind;
using Sign = Item::Sign;
using Dialect = CobolPlatform::Dialect;

constexpr int kRecordLevel = 1;
constexpr int kLoneLevel = 77;
constexpr int kConstantLevel = 78;

// The usages that need no picture.
struct FixedUsage {
  int bytes = 0;
  Kind kind = Kind::kBinary;
};
const std::map<std::string, FixedUsage> kFixedUsages = {{"COMP-1", {4, Kind::kFloat}},
                                                        {"FLOAT-SHORT", {4, Kind::kFloat}},
                                                        {"COMP-2", {8, Kind::kFloat}},
                                                        {"FLOAT-LONG", {8, Kind::kFloat}},
                                                        {"BINARY-CHAR", {1}},
                                                        {"BINARY-SHORT", {2}},
                                                        {"BINARY-LONG", {4}},
                                                        {"BINARY-INT", {4}},
                                                        {"BINARY-DOUBLE", {8}},
                                                        {"BINARY-LONG-LONG", {8}},
                                                        {"SIGNED-SHORT", {2}},
                                                        {"SIGNED-INT", {4}},
                                                        {"SIGNED-LONG", {8}},
                                                        {"UNSIGNED-SHORT", {2}},
                                                        {"UNSIGNED-INT", {4}},
                                                        {"UNSIGNED-LONG", {8}},
                                                        {"INDEX", {4}},
                                                        {"POINTER", {4}}};

// The clauses that a group passes down.
struct Inherited {
  std::string usage = "DISPLAY";
  bool leading = false;
  bool separate = false;
  bool sync = false;
};

int DigitsIn(int bytes, bool is_signed) {
  return static_cast<int>(std::ceil((8 * bytes - (is_signed ? 1 : 0)) * std::log10(2)));
}

int RoundUp(int value, int unit) { return (value + unit - 1) / unit * unit; }

class CopybookCompiler {
 public:
  CopybookCompiler(const LayoutText& code, const CobolPlatform& platform) : code_(code), platform_(platform) {}

  StatusOr<RecordDescription> Run(const Syntax& tree) {
    for (const Syntax& entry : tree.children) {
      if (entry.kind != "entry") continue;
      const int level = entry.Find("level")->Number();
      if (level == kConstantLevel && entry.Find("name") != nullptr && entry.Find("value") != nullptr) {
        constants_[ColumnName(entry.Find("name")->text)] =
            ParseNumber<int>(Trimmed(entry.Find("value")->text)).value_or(0);
      } else if (level == 0 || (level >= kMaxItemDepth && level != kLoneLevel)) {
        return code_.ErrorAt(entry.offset, "expected a level from 01 to 49, or 66 with RENAMES, or 88 with VALUE");
      } else {
        entries_.push_back(&entry);
      }
    }
    if (entries_.empty()) return code_.ErrorAt(0, "it describes no item");
    RecordDescription record;
    DBE_TRY(AddChildren(0, {}, record.root).status());
    return record;
  }

 private:
  int LevelOf(size_t entry) const {
    const int level = entry < entries_.size() ? entries_[entry]->Find("level")->Number() : 0;
    return level == kLoneLevel ? kRecordLevel : level;
  }

  // Returns the strictest alignment among them.
  StatusOr<int> AddChildren(int level, const Inherited& inherited, Item& group) {
    int alignment = 1;
    int end = group.offset;
    size_t family = 0;  // The item that the latest ones redefine.
    while (LevelOf(next_) > level) {
      const bool is_record = LevelOf(next_) == kRecordLevel;
      const Syntax& entry = *entries_[next_];
      const Syntax* target = entry.Find("redefines");
      const auto is_target = [&](const Item& other) { return other.name == NameOf(*target); };
      if (target != nullptr && !is_record &&
          std::none_of(group.children.begin() + static_cast<int>(family), group.children.end(), is_target)) {
        return code_.ErrorAt(target->offset, "REDEFINES must name the item just before it at its level");
      }
      Item item = {.redefines = !group.children.empty() && (target != nullptr || is_record)};
      item.offset = is_record ? 0 : item.redefines ? group.children[family].offset : end;
      if (!item.redefines) family = group.children.size();
      DBE_ASSIGN(const int needed, Read(inherited, item));
      alignment = std::max(alignment, needed);
      if (item.offset + int64_t{item.size} * std::max(item.occurs, 1) > kMaxRecordFileBytes * kDigitsPerByte) {
        return code_.ErrorAt(entry.offset,
                             fmt::format("the record grows past the limit of {}", FormatBytes(kMaxRecordFileBytes)));
      }
      end = std::max(end, item.offset + item.extent());
      group.children.push_back(std::move(item));
    }
    group.size = end - group.offset;
    return alignment;
  }

  static std::string NameOf(const Syntax& holder) {
    const std::string name = holder.Find("name") == nullptr ? "" : ColumnName(holder.Find("name")->text);
    return name == "filler" ? "" : name;
  }

  // Returns its alignment.
  StatusOr<int> Read(Inherited inherited, Item& item) {
    const int level = LevelOf(next_);
    const Syntax& entry = *entries_[next_++];
    for (const char* once : {"picture", "usage", "occurs"}) {
      if (std::ranges::count(entry.children, once, &Syntax::kind) > 1)
        return code_.ErrorAt(entry.offset, fmt::format("this item has a second {}", once));
    }
    if (const Syntax* usage = entry.Find("usage"))
      inherited.usage = absl::StrReplaceAll(absl::AsciiStrToUpper(Absl(usage->text)), {{"COMPUTATIONAL", "COMP"}});
    if (entry.Find("leading") != nullptr || entry.Find("trailing") != nullptr || entry.Find("separate") != nullptr) {
      inherited.leading = entry.Find("leading") != nullptr;
      inherited.separate = entry.Find("separate") != nullptr;
    }
    inherited.sync |= entry.Find("sync") != nullptr;
    int alignment = 1;
    if (LevelOf(next_) > level) {
      if (entry.Find("picture") != nullptr)
        return code_.ErrorAt(entries_[next_]->offset, "the item above has a picture, so nothing can lie under it");
      DBE_ASSIGN(alignment, AddChildren(level, inherited, item));
    } else {
      DBE_ASSIGN(Item value, ReadElementary(entry, inherited));
      if (inherited.sync && (value.kind == Kind::kBinary || value.kind == Kind::kFloat) && !item.redefines)
        alignment = AlignmentOf(value);
      value.redefines = item.redefines;
      value.offset = RoundUp(item.offset, alignment);
      item = std::move(value);
    }
    item.name = NameOf(entry);
    item.place = code_.PlaceAt(entry.offset);
    DBE_TRY(ReadOccurs(entry, item));
    // Slack bytes keep every occurrence aligned.
    if (item.occurs > 0) item.size = RoundUp(item.size, alignment);
    return alignment;
  }

  int AlignmentOf(const Item& item) const {
    const int bytes = item.size / kDigitsPerByte;
    if (bytes != 2 && bytes != 4 && bytes != 8) return 1;
    return (platform_.dialect == Dialect::kIbm && item.kind == Kind::kBinary ? std::min(bytes, 4) : bytes) *
           kDigitsPerByte;
  }

  Status ReadOccurs(const Syntax& entry, Item& item) {
    const Syntax* occurs = entry.Find("occurs");
    const Syntax* depending = entry.Find("depending");
    if (occurs == nullptr)
      return depending == nullptr ? Ok() : code_.ErrorAt(depending->offset, "DEPENDING ON needs OCCURS");
    const Syntax& most = occurs->children.back();
    item.occurs = most.kind == "count" ? most.Number() : constants_[ColumnName(most.text)];
    if (item.occurs <= 0) return code_.ErrorAt(most.offset, "OCCURS needs a greatest count of 1 or more");
    if (depending != nullptr) {
      for (const Syntax& name : depending->children) item.depending_on.push_back(ColumnName(name.text));
    }
    return Ok();
  }

  StatusOr<Item> ReadElementary(const Syntax& entry, const Inherited& inherited) const {
    const std::string& usage = inherited.usage;
    if (const auto fixed = kFixedUsages.find(usage); fixed != kFixedUsages.end()) {
      const auto [bytes, kind] = fixed->second;
      const bool is_signed = entry.Find("unsigned") == nullptr && !usage.starts_with("UNSIGNED") && usage != "POINTER";
      const bool ibm_float = kind == Kind::kFloat && platform_.ibm_floats;
      return Item{.declared = usage,
                  .kind = kind,
                  .size = bytes * kDigitsPerByte,
                  .digits = DigitsIn(bytes, is_signed),
                  .sign = is_signed ? Sign::kLeading : Sign::kNone,
                  .little_endian = platform_.little_endian && !ibm_float,
                  .ibm_float = ibm_float};
    }
    const Syntax* picture = entry.Find("picture");
    if (picture == nullptr) return code_.ErrorAt(entry.offset, "this item needs a PICTURE, or items under it");
    std::string symbols = Lower(picture->text);
    for (const auto& [name, value] : constants_)
      absl::StrReplaceAll({{"(" + name + ")", fmt::format("({})", value)},
                           {"(" + absl::StrReplaceAll(name, {{"_", "-"}}) + ")", fmt::format("({})", value)}},
                          &symbols);
    StatusOr<Item> item = ReadPicture(absl::AsciiStrToUpper(symbols), platform_.decimal_comma);
    const Status status = item.ok() ? ApplyUsage(inherited, *item) : item.status();
    if (!status.ok()) return code_.ErrorAt(picture->offset, Message(status));
    item->blank_is_zero |= entry.Find("blank") != nullptr;
    item->declared = "PIC " + absl::AsciiStrToUpper(symbols) + (usage == "DISPLAY" ? "" : " " + usage) + item->declared;
    return item;
  }

  Status ApplyUsage(const Inherited& inherited, Item& item) const {
    const std::string& usage = inherited.usage;
    const bool is_signed = item.sign != Sign::kNone;
    if (usage == "DISPLAY" || (usage == "NATIONAL" && item.kind == Kind::kNational)) {
      if (!is_signed) return Ok();
      item.sign = inherited.leading ? Sign::kLeading : Sign::kTrailing;
      item.sign_separate = inherited.separate;
      item.size += inherited.separate ? kDigitsPerByte : 0;
      item.declared = fmt::format("{}{}", inherited.leading ? " LEADING" : "", inherited.separate ? " SEPARATE" : "");
      return Ok();
    }
    const bool compact = usage == "COMP-X" || usage == "COMP-N";
    const bool in_bytes = item.kind == Kind::kText && (compact || usage == "COMP-5") && item.size <= 8 * kDigitsPerByte;
    if (usage == "NATIONAL") return Invalid("only PIC N is read as NATIONAL");
    if (item.kind != Kind::kZoned && !in_bytes) return Invalid("this picture cannot have the usage {}", usage);
    if (usage == "COMP-3" || usage == "PACKED-DECIMAL" || usage == "COMP-6") {
      item.kind = Kind::kPacked;
      item.sign_separate = usage != "COMP-6" || is_signed;
      item.size = RoundUp(item.digits + (item.sign_separate ? 1 : 0), kDigitsPerByte);
      return Ok();
    }
    item.kind = Kind::kBinary;
    item.little_endian = usage == "COMP-5" && platform_.little_endian;
    if (!in_bytes) item.size = BinaryBytes(item.digits, is_signed, compact) * kDigitsPerByte;
    // These use every bit, whatever the picture says.
    if (compact || usage == "COMP-5") item.digits = DigitsIn(item.size / kDigitsPerByte, is_signed);
    return Ok();
  }

  int BinaryBytes(int digits, bool is_signed, bool compact) const {
    int least = 1;
    while (DigitsIn(least, is_signed) <= digits && least < 16) ++least;
    if (compact || platform_.dialect == Dialect::kMicroFocus) return least;
    if (digits <= 2 && platform_.dialect == Dialect::kGnuCobol) return 1;
    return digits <= 4 ? 2 : digits <= 9 ? 4 : digits <= 18 ? 8 : 16;
  }

  const LayoutText& code_;
  const CobolPlatform& platform_;
  std::vector<const Syntax*> entries_;
  std::map<std::string, int> constants_;
  size_t next_ = 0;
};

}  // namespace

StatusOr<RecordDescription> ReadCopybook(const std::string& file, std::string_view text,
                                         const CobolPlatform& platform) {
  std::optional<LayoutText> code;
  DBE_ASSIGN(const Syntax tree, ParseCopybookSyntax(file, text, code));
  return CopybookCompiler(*code, platform).Run(tree);
}

}  // namespace dbe
