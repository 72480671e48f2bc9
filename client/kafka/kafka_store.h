#pragma once

#include "client/store.h"

namespace dbe {

// A topic for each data set. The target's state goes to a compacted topic, in the same Kafka transactions.
// `url` is kafka://BROKERS[?NAME=VALUE&...], with librdkafka's settings and `prefix`, which replaces the source's
// name in those of the topics.
StatusOr<std::unique_ptr<Store>> OpenKafkaStore(const std::string& url, const std::string& source);

}  // namespace dbe
