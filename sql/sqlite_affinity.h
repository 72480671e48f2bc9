#pragma once

#include "platform/text.h"

namespace dbe::sqlite {

enum class Affinity { kInteger, kText, kBlob, kReal, kNumeric };

// How SQLite converts what is stored in a column of this declared type.
inline Affinity AffinityOf(std::string_view declared) {
  const auto has = [lower = Lower(declared)](const char* part) { return lower.contains(part); };
  if (has("int")) return Affinity::kInteger;
  if (has("char") || has("clob") || has("text")) return Affinity::kText;
  if (has("blob") || declared.empty()) return Affinity::kBlob;
  return has("real") || has("floa") || has("doub") ? Affinity::kReal : Affinity::kNumeric;
}

}  // namespace dbe::sqlite
