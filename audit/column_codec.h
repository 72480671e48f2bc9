// Columns to and from their Protobuf form. The form is chosen so that decoding is a few straight loops.
#pragma once

#include <span>
#include <vector>

#include "audit/column.h"
#include "audit/location.h"

namespace dbe {

void EncodeWords(std::span<const int64_t> words, pb::Words& out);
// Fills all of `words`. False if `stored` is malformed.
bool DecodeWords(const pb::Words& stored, std::span<int64_t> words);

void EncodeColumn(const Column& column, pb::ColumnData& out);
// Takes the bytes out of `stored`. False if it is malformed.
bool DecodeColumn(pb::ColumnData& stored, size_t rows, Column& column);

}  // namespace dbe
