// How a writer tells capture whose updates it makes, with no special rights.
//
// On PostgreSQL, by transactional logical messages with these prefixes. On SQLite, by a row in the capture log whose
// kind is LogKind::kWriter or kOrigin, which holds until the next such row.
#pragma once

#include <string_view>

namespace dbe {

// A name, for the rest of the transaction.
inline constexpr std::string_view kWriterPrefix = "dbenterprise.writer";
// A serialized Origin, which gets the transaction's next number, from 0. Updates without a stamp, such as
// a foreign key's cascade, are the database's own.
inline constexpr std::string_view kOriginPrefix = "dbenterprise.origin";
// "NUMBER VERSION", for the update just before it. A RETURNING clause can send one for each row of a set.
inline constexpr std::string_view kStampPrefix = "dbe.stamp";
// A table's OID, and then a line of "NUMBER VERSION" for each of its next creates. It goes before a COPY.
inline constexpr std::string_view kStampsPrefix = "dbe.stamps";

}  // namespace dbe
