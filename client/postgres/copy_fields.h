// Cells as the fields of a COPY. The binary form spares the server most of its parsing, but only some types have one
// that we know.
#pragma once

#include <optional>

#include "audit/batch.h"
#include "client/postgres/postgres_table.h"

namespace dbe {

void AppendTextField(const Cell& cell, std::string& out);

// As PostgreSQL reads a value. The result may be a view of `storage`, which must be empty.
std::string_view InputText(const Cell& cell, std::string& storage);

class BinaryRowFormat {
 public:
  static constexpr std::string_view kHeader{"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0", 19};
  static constexpr std::string_view kTrailer = "\xFF\xFF";

  // Empty unless each column has the same type as at the source, and a known form.
  static std::optional<BinaryRowFormat> For(const TargetTable& table);

  void Append(const Images& images, uint32_t row, std::string& out) const;

 private:
  struct Field {
    uint32_t source;
    void (*append)(const Cell&, std::string&);
  };

  std::vector<Field> fields_;
};

}  // namespace dbe
