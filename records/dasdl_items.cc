#include "records/dasdl_items.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <bit>

#include "platform/text.h"
#include "sql/quote.h"

namespace dbe {
namespace {

using Kind = Item::Kind;

constexpr int kWord = 6 * kDigitsPerByte;
constexpr int kWordBits = 48;
constexpr int kMaxNumberDigits = 23;
constexpr uint8_t kAllBits = 0xFF;
constexpr uint8_t kBlank = 0x40;
// The order of a record.
constexpr std::string_view kSections[] = {"count", "record type", "population", "data", "filler", "link"};

const Syntax* TypeOf(const Syntax& item) {
  for (const char* kind : {"alpha", "packed", "real", "boolean", "field", "group", "population", "count", "record type",
                           "aggregate", "link", "filler"}) {
    if (const Syntax* type = item.Find(kind)) return type;
  }
  return nullptr;
}

std::string_view SectionOf(const Syntax& item) {
  const Syntax* type = TypeOf(item);
  return type != nullptr && (type->kind == "aggregate" || std::ranges::count(kSections, type->kind) > 0) ? type->kind
                                                                                                         : "data";
}

int NumberIn(const Syntax& type, int otherwise, size_t skip = 0) {
  for (const Syntax& child : type.children) {
    if (child.kind == "number" && skip-- == 0) return child.Number();
  }
  return otherwise;
}

bool StartsOnByte(const Item& item) {
  return item.kind == Kind::kText || item.kind == Kind::kDmsReal || (item.kind == Kind::kGroup && item.digits == 0);
}

void Move(Item& item, int by) {
  item.offset += by;
  for (Item& child : item.children) Move(child, by);
}

void Align(Item& group, int unit) { group.size = (group.size + unit - 1) / unit * unit; }

// Items are made at offset 0, and moved as they join their groups.
class Arranger {
 public:
  explicit Arranger(const LayoutText& code) : code_(code) {}

  StatusOr<RecordDescription> Run(const Syntax& dataset, const std::vector<Item>& master_key, bool extended) const {
    RecordDescription record = {.name = ColumnName(dataset.Find("name")->text)};
    Item& root = record.root;
    for (Item item : master_key) {
      Move(item, -item.offset);
      DBE_TRY(Join(std::move(item), root));
    }
    Align(root, kWord);
    root.size += extended ? 2 * kWord : 0;
    DBE_TRY(AddSections(dataset, root));
    DBE_TRY(AddParts(dataset, record));
    Align(root, kWord);
    if (root.size == 0) return code_.ErrorAt(dataset.offset, "this data set has no item");
    return record;
  }

 private:
  Status AddSections(const Syntax& list, Item& group) const {
    for (const std::string_view section : kSections) {
      if (section == "data" || section == "filler") Align(group, kDigitsPerByte);
      for (const Syntax& entry : list.children) {
        if (entry.kind != "item" || SectionOf(entry) != section) continue;
        if (section == "link") Align(group, kWord);
        DBE_ASSIGN(Item item, Read(entry));
        DBE_TRY(Join(std::move(item), group));
      }
    }
    return Ok();
  }

  // Type 0 is the fixed part alone.
  Status AddParts(const Syntax& dataset, RecordDescription& record) const {
    if (dataset.Find("part") == nullptr) return Ok();
    const auto selector = std::ranges::find_if(dataset.children, [](const Syntax& entry) {
      return entry.kind == "item" && SectionOf(entry) == "record type";
    });
    if (selector == dataset.children.end())
      return code_.ErrorAt(dataset.Find("part")->offset, "a variable format needs a RECORD TYPE item");
    Item& root = record.root;
    Align(root, kDigitsPerByte);
    const int start = root.size;
    const auto add = [&](int type, Item part) {
      part.name = std::to_string(type);
      part.redefines = type != 0;
      root.size = start;
      record.types.emplace_back(part.name,
                                fmt::format("{} = {}", QuoteName(ColumnName(selector->Find("name")->text)), type));
      return Join(std::move(part), root);
    };
    DBE_TRY(add(0, {}));
    int end = start;
    for (const Syntax& entry : dataset.children) {
      if (entry.kind != "part") continue;
      Item part = {.place = code_.PlaceAt(entry.offset)};
      DBE_TRY(AddSections(entry, part));
      DBE_TRY(add(NumberIn(entry, 0), std::move(part)));
      end = std::max(end, root.size);
    }
    root.size = end;
    return Ok();
  }

  static Status Join(Item item, Item& group) {
    if (StartsOnByte(item)) Align(group, kDigitsPerByte);
    if (group.size + int64_t{item.size} * std::max(item.occurs, 1) > kMaxRecordFileBytes * kDigitsPerByte) {
      return Invalid("{}: the record grows past the limit of {}", item.place, FormatBytes(kMaxRecordFileBytes));
    }
    Move(item, group.size);
    group.size += item.extent();
    group.children.push_back(std::move(item));
    return Ok();
  }

  StatusOr<Item> Read(const Syntax& entry) const {
    const Syntax* type = TypeOf(entry);
    if (type == nullptr) return code_.ErrorAt(entry.offset, "this item needs a type, such as ALPHA(10)");
    Item item = {.declared = absl::AsciiStrToUpper(Trimmed(type->text)),
                 .place = code_.PlaceAt(entry.offset),
                 .null_fill = kAllBits};
    if (!IsControlItem(entry)) item.name = ColumnName(entry.Find("name")->text);
    DBE_TRY(type->kind == "group" || type->Find("item") != nullptr ? ReadGroup(*type, item)
                                                                   : ReadElementary(*type, item));
    // A group's options may stand before its items or after them.
    const auto option = [&](std::string_view kind) {
      return entry.Find(kind) != nullptr ? entry.Find(kind) : type->Find(kind);
    };
    if (const Syntax* occurs = option("occurs"); occurs != nullptr && (item.occurs = NumberIn(*occurs, 0)) == 0)
      return code_.ErrorAt(occurs->offset, "OCCURS needs a count of 1 or more");
    if (const Syntax* depending = option("depending"); depending != nullptr && item.occurs > 0)
      item.depending_on = {ColumnName(depending->Find("name")->text)};
    // Every pattern of bits is a value of such an item.
    if ((option("required") != nullptr && item.kind >= Kind::kBits) || type->kind == "record type")
      item.null_fill.reset();
    if (const Syntax* null = option("null")) ReadNull(std::string(null->Find("constant")->text), item);
    return item;
  }

  static void ReadNull(const std::string& constant, Item& item) {
    const std::string word = Lower(constant);
    if (word.starts_with("high-value")) return;
    item.null_fill.reset();
    if (word.starts_with("low-value")) {
      item.null_fill = 0;
    } else if (word.starts_with("blank")) {
      item.null_fill = kBlank;
    } else if (constant.starts_with('"')) {
      item.null_value = std::string(absl::StripTrailingAsciiWhitespace(constant.substr(1, constant.size() - 2)));
    } else {
      item.null_value = word.substr(word.starts_with('+') ? 1 : 0);
    }
  }

  Status ReadGroup(const Syntax& type, Item& group) const {
    const bool of_booleans = type.kind == "field";
    const auto count = static_cast<int>(std::ranges::count(type.children, "item", &Syntax::kind));
    if (of_booleans && count > kWordBits) return code_.ErrorAt(type.offset, "a field has at most 48 booleans");
    for (const Syntax& entry : type.children) {
      if (entry.kind != "item") continue;
      if (of_booleans) {
        group.digits = count;
        group.size = (count + 3) / 4;
        group.children.push_back({.name = ColumnName(entry.Find("name")->text),
                                  .declared = "BOOLEAN",
                                  .place = code_.PlaceAt(entry.offset),
                                  .kind = Kind::kFlag,
                                  .size = group.size,
                                  .digits = 1,
                                  .scale = count - 1 - static_cast<int>(group.children.size())});
      } else {
        DBE_ASSIGN(Item item, Read(entry));
        DBE_TRY(Join(std::move(item), group));
      }
    }
    if (!of_booleans) Align(group, kDigitsPerByte);
    return Ok();
  }

  Status ReadElementary(const Syntax& type, Item& item) const {
    const int number = NumberIn(type, type.kind == "real" ? 0 : 1);
    bool valid = number > 0;
    if (type.kind == "alpha" || type.kind == "filler") {
      item.kind = Kind::kText;
      item.size = number * kDigitsPerByte;
    } else if (type.kind == "packed" || type.kind == "real") {
      item.kind = type.kind == "real" ? Kind::kDmsReal : Kind::kPacked;
      item.digits = number;
      item.scale = NumberIn(type, 0, 1);
      item.sign = type.Find("signed") != nullptr ? Item::Sign::kLeading : Item::Sign::kNone;
      item.sign_separate = item.sign != Item::Sign::kNone;
      item.size = type.kind == "real" ? kWord : number + (item.sign_separate ? 1 : 0);
      valid = item.size > 0 && number <= kMaxNumberDigits && item.scale <= number;
    } else if (type.kind == "link") {
      item.size = (type.Find("guarded") != nullptr ? 2 : 1) * kWord;
    } else {
      item.kind = type.kind == "boolean" ? Kind::kFlag : Kind::kBits;
      // The number of a count, a population or a record type is its greatest value.
      item.digits =
          type.kind == "field" || type.kind == "boolean"
              ? number
              : static_cast<int>(
                    std::bit_width(static_cast<unsigned>(NumberIn(type, type.kind == "record type" ? 254 : 1))) + 3) /
                    4 * 4;
      item.size = (item.digits + 3) / 4;
      valid = valid && item.digits <= kWordBits;
    }
    return valid ? Ok() : code_.ErrorAt(type.offset, "this size is out of range");
  }

  const LayoutText& code_;
};

}  // namespace

bool IsControlItem(const Syntax& item) {
  const std::string_view section = SectionOf(item);
  return section != "data" && section != "record type";
}

StatusOr<RecordDescription> ArrangeDmsRecord(const LayoutText& code, const Syntax& dataset,
                                             const std::vector<Item>& master_key, bool extended) {
  return Arranger(code).Run(dataset, master_key, extended);
}

}  // namespace dbe
