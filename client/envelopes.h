// Updates as Debezium's PostgreSQL connector gives them through the JSON converter without schemas, with
// decimal.handling.mode=string.
#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>

#include "audit/json.h"

namespace dbe {

class Envelopes {
 public:
  struct Event {
    char operation = 'c';
    std::optional<uint32_t> before;  // Rows of the update's images.
    std::optional<uint32_t> after;
  };

  explicit Envelopes(std::string name) : name_(std::move(name)) {}

  // A modify that changes the key is a delete and a create; a layout or a drop is nothing.
  static absl::InlinedVector<Event, 2> EventsOf(const Batch& batch, const Update& update);

  std::string Topic(const Layout& layout) const;
  static void KeyMembers(const Images& images, uint32_t row, JsonLines& out);
  void ValueMembers(const Batch& batch, const Update& update, const Event& event, int64_t commit_time,
                    JsonLines& out) const;

 private:
  const std::string name_;
};

}  // namespace dbe
