// Reads a dbenterprise source. docs/libraries.md has an example.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>

#pragma GCC visibility push(default)
namespace dbenterprise {

struct Options {
  std::string server = "127.0.0.1:8099";
  std::string source;
  std::string key = {};  // Itself, env:NAME or file:PATH.
  std::string ca = {};   // A certificate file to trust; turns TLS on.
  std::string certificate = {};
  std::string certificate_key = {};
  std::string reader = {};  // A name has the server keep the audit that is not committed yet.
  bool once = false;        // End when all that the database had committed is delivered.
};

struct NotSent {};
struct Bytes {
  std::string_view data;
};
struct Decimal {
  std::string digits;
};
struct Time {
  std::string iso_8601;
};
// The first is null.
using Value = std::variant<std::monostate, NotSent, bool, int64_t, double, std::string_view, Bytes, Decimal, Time>;

// It and its views are valid during the call that gives it.
class Update {
 public:
  // As UpdateType in audit.proto.
  enum class Type { kExtract = 1, kCreate, kModify, kDelete, kPurge, kLayout, kDrop };

  virtual ~Update() = default;

  virtual Type type() const = 0;
  virtual std::string_view dataset() const = 0;
  virtual std::string location() const = 0;
  virtual size_t column_count() const = 0;
  virtual std::string_view column_name(size_t column) const = 0;
  virtual bool is_key(size_t column) const = 0;
  // NotSent if its type has no such image.
  virtual Value before(size_t column) const = 0;
  virtual Value after(size_t column) const = 0;
};

class Handler {
 public:
  virtual ~Handler() = default;

  // Each update comes once and in order, across lost connections.
  virtual void Take(const Update& update) = 0;
  // Store the position in one transaction with all that was taken before it.
  virtual void Commit(const std::string& position) = 0;
};

class Error : public std::runtime_error {
 public:
  Error(int code, const std::string& message) : std::runtime_error(message), code_(code) {}

  int code() const { return code_; }  // One of gRPC's, as in docs/protocol.md.
  bool needs_clone() const { return code_ == kOutOfRange; }

 private:
  static constexpr int kOutOfRange = 11;
  int code_;
};

// Goes on from a stored position or, if that is empty, from a clone. Returns under `once`, or on a stop.
// Throws Error, or what the handler does; then drop what is not committed.
void Follow(const Options& options, const std::string& position, Handler& handler, const std::stop_token& stop = {});

}  // namespace dbenterprise
#pragma GCC visibility pop
