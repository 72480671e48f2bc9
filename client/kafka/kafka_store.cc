#include "client/kafka/kafka_store.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#include <librdkafka/rdkafka.h>

#include <array>

#include "client/envelopes.h"

namespace dbe {
namespace {

using Settings = std::map<std::string, std::string>;
using Handle = std::unique_ptr<rd_kafka_t, decltype(&rd_kafka_destroy)>;

constexpr int kPatienceMs = 20'000;
constexpr int kCommitPatienceMs = 120'000;  // A full queue must drain first.
constexpr int kPollMs = 5;
constexpr char kPositionKey[] = "position";
constexpr std::string_view kDataSetKey = "dataset:";

Status Outcome(rd_kafka_error_t* error) {
  if (error == nullptr) return Ok();
  const absl::Cleanup destroy = [&] { rd_kafka_error_destroy(error); };
  const rd_kafka_resp_err_t code = rd_kafka_error_code(error);
  if (code == RD_KAFKA_RESP_ERR__FENCED) return Refused("Kafka: another sync has taken this target over");
  const bool lasts = code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR_INVALID_RECORD ||
                     code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
  const bool passes = rd_kafka_error_is_retriable(error) != 0 ||
                      (rd_kafka_error_txn_requires_abort(error) != 0 && !lasts) ||
                      code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT;
  return Error(passes ? StatusCode::kUnavailable : StatusCode::kFailedPrecondition, "Kafka: {}",
               rd_kafka_error_string(error));
}

StatusOr<Handle> Connect(rd_kafka_type_t type, Settings settings, const Settings& given) {
  for (const auto& [name, value] : given) settings[name] = value;
  std::array<char, 512> problem = {};
  std::unique_ptr<rd_kafka_conf_t, decltype(&rd_kafka_conf_destroy)> config(rd_kafka_conf_new(),
                                                                            &rd_kafka_conf_destroy);
  for (const auto& [name, value] : settings) {
    if (rd_kafka_conf_set(config.get(), name.c_str(), value.c_str(), problem.data(), problem.size()) !=
        RD_KAFKA_CONF_OK) {
      return Invalid("--to: Kafka has no setting {}, or it cannot take that value", name);
    }
  }
  Handle handle(rd_kafka_new(type, config.get(), problem.data(), problem.size()), &rd_kafka_destroy);
  if (!handle) return Invalid("Kafka: {}", problem.data());
  std::ignore = config.release();
  return handle;
}

class KafkaStore final : public EventStore {
 public:
  KafkaStore(Settings settings, const std::string& prefix)
      : settings_(std::move(settings)),
        prefix_(prefix),
        state_topic_(std::string(kOwnTablePrefix) + prefix),
        envelopes_(prefix) {}

  std::string name() const override { return fmt::format("kafka://{}/{}", settings_.at("bootstrap.servers"), prefix_); }
  bool commits_data_sets_apart() const override { return false; }

  Status Begin(bool /*lock*/) override {
    if (!producer_) DBE_TRY(Open());
    DBE_TRY(Outcome(rd_kafka_begin_transaction(producer_.get())));
    open_ = true;
    return Ok();
  }

  StatusOr<std::optional<Position>> ReadPosition() override { return position_; }
  StatusOr<DataSetStates> ReadDataSets() override { return datasets_; }

  Status WritePosition(const Position& position) override {
    position_ = position;
    pb::Position stored;
    position.To(&stored);
    return Produce(state_topic_, kPositionKey, stored.SerializeAsString());
  }

  Status WriteDataSet(const std::string& dataset, const pb::TargetDataSet* state) override {
    if (state == nullptr) {
      datasets_.erase(dataset);
      return Produce(state_topic_, std::string(kDataSetKey) + dataset, std::nullopt);
    }
    return Produce(state_topic_, std::string(kDataSetKey) + dataset, (datasets_[dataset] = *state).SerializeAsString());
  }

  Status Commit() override {
    DBE_TRY(Outcome(rd_kafka_commit_transaction(producer_.get(), kCommitPatienceMs)));
    open_ = false;
    return Ok();
  }

  // The next producer reads the state again.
  void RollBack() override {
    if (!std::exchange(open_, false)) return;
    Outcome(rd_kafka_abort_transaction(producer_.get(), kPatienceMs)).IgnoreError();
    producer_.reset();
  }

  Status Touch(const Layout& layout) override { return TopicFor(layout).status(); }

  Status Append(const Batch& batch, const Update& update, int64_t commit_time) override {
    const Images& images = batch.images[update.images];
    DBE_ASSIGN(const std::string* topic, TopicFor(*images.layout));
    for (const Envelopes::Event& event : Envelopes::EventsOf(batch, update)) {
      key_.Clear();
      value_.Clear();
      const std::optional<uint32_t> row = event.after ? event.after : event.before;
      if (row && !images.layout->key().empty()) key_.Object([&] { Envelopes::KeyMembers(images, *row, key_); });
      value_.Object([&] { envelopes_.ValueMembers(batch, update, event, commit_time, value_); });
      const std::optional<std::string_view> key = key_.text().empty() ? std::nullopt : std::optional(key_.text());
      Status status = Produce(*topic, key, value_.text());
      // The tombstone lets compaction forget the key.
      if (status.ok() && key && !event.after) status = Produce(*topic, key, std::nullopt);
      if (!status.ok()) return Rejection(batch, update, status);
    }
    return Ok();
  }

 private:
  Status Open() {
    DBE_ASSIGN(Handle producer, Connect(RD_KAFKA_PRODUCER,
                                        {{"transactional.id", state_topic_},
                                         {"transaction.timeout.ms", "900000"},
                                         {"compression.type", "lz4"},
                                         {"partitioner", "murmur2_random"},
                                         {"queue.buffering.max.kbytes", "65536"},
                                         {"retry.backoff.ms", "10"}},
                                        settings_));
    // This also fences an earlier producer and ends its transaction, so the state that we then read is final.
    DBE_TRY(Within(name(), Outcome(rd_kafka_init_transactions(producer.get(), kPatienceMs))));
    DBE_TRY(CreateTopic(producer.get(), state_topic_, /*for_state=*/true));
    DBE_TRY(ReadState());
    producer_ = std::move(producer);
    return Ok();
  }

  static Status CreateTopic(rd_kafka_t* producer, const std::string& name, bool for_state) {
    rd_kafka_NewTopic_t* topic = rd_kafka_NewTopic_new(name.c_str(), for_state ? 1 : -1, -1, nullptr, 0);
    if (for_state) rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "compact");
    rd_kafka_queue_t* queue = rd_kafka_queue_new(producer);
    rd_kafka_CreateTopics(producer, &topic, 1, nullptr, queue);
    rd_kafka_event_t* event = rd_kafka_queue_poll(queue, kPatienceMs);
    const absl::Cleanup destroy = [&] {
      rd_kafka_event_destroy(event);
      rd_kafka_queue_destroy(queue);
      rd_kafka_NewTopic_destroy(topic);
    };
    if (event == nullptr || rd_kafka_event_error(event) != RD_KAFKA_RESP_ERR_NO_ERROR)
      return Unavailable("Kafka did not answer");
    size_t count = 0;
    const rd_kafka_topic_result_t* result =
        *rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &count);
    const rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    // Without the right to create topics, an administrator may have made them.
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS ||
        code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
      return Ok();
    return Refused("Kafka: cannot create the topic {}: {}", name, rd_kafka_topic_result_error_string(result));
  }

  Status TakeState(const rd_kafka_message_t& message) {
    const std::string key(static_cast<const char*>(message.key), message.key_len);
    const auto parse = [&](auto& into) { return into.ParseFromArray(message.payload, static_cast<int>(message.len)); };
    if (pb::Position stored; key == kPositionKey && parse(stored)) {
      position_ = Position::From(stored);
    } else if (key.starts_with(kDataSetKey) && message.payload == nullptr) {
      datasets_.erase(key.substr(kDataSetKey.size()));
    } else if (!key.starts_with(kDataSetKey) || !parse(datasets_[key.substr(kDataSetKey.size())])) {
      return DataLoss("Kafka: the topic {} holds a record that is not ours", state_topic_);
    }
    return Ok();
  }

  Status ReadState() {
    DBE_ASSIGN(const Handle consumer, Connect(RD_KAFKA_CONSUMER,
                                              {{"isolation.level", "read_committed"},
                                               {"enable.partition.eof", "true"},
                                               {"fetch.wait.max.ms", "10"},
                                               {"topic.metadata.refresh.fast.interval.ms", "20"}},
                                              settings_));
    rd_kafka_topic_t* topic = rd_kafka_topic_new(consumer.get(), state_topic_.c_str(), nullptr);
    rd_kafka_consume_start(topic, 0, RD_KAFKA_OFFSET_BEGINNING);
    const absl::Cleanup stop = [&] {
      rd_kafka_consume_stop(topic, 0);
      rd_kafka_topic_destroy(topic);
    };
    position_.reset();
    datasets_.clear();
    while (true) {
      const std::unique_ptr<rd_kafka_message_t, decltype(&rd_kafka_message_destroy)> message(
          rd_kafka_consume(topic, 0, kPatienceMs), &rd_kafka_message_destroy);
      if (message && message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) return Ok();
      if (!message || message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return Unavailable("Kafka: cannot read {}: {}", state_topic_,
                           message ? rd_kafka_message_errstr(message.get()) : "no answer");
      }
      DBE_TRY(TakeState(*message));
    }
  }

  StatusOr<const std::string*> TopicFor(const Layout& layout) {
    if (const auto known = topics_.find(layout.dataset()); known != topics_.end()) return &known->second;
    const std::string topic = envelopes_.Topic(layout);
    for (const auto& [dataset, taken] : topics_) {
      if (taken == topic)
        return Refused("{} and {} would share the Kafka topic {}; leave one out with a filter", dataset,
                       layout.dataset(), topic);
    }
    DBE_TRY(CreateTopic(producer_.get(), topic, /*for_state=*/false));
    return &(topics_[layout.dataset()] = topic);
  }

  Status Produce(const std::string& topic, std::optional<std::string_view> key, std::optional<std::string_view> value) {
    const auto start = [](std::optional<std::string_view> bytes) {
      return bytes ? const_cast<char*>(bytes->data()) : nullptr;
    };
    for (int waited_ms = 0; waited_ms < kCommitPatienceMs; waited_ms += kPollMs) {
      const rd_kafka_resp_err_t code =
          rd_kafka_producev(producer_.get(), RD_KAFKA_V_TOPIC(topic.c_str()), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                            RD_KAFKA_V_KEY(start(key), key.value_or("").size()),
                            RD_KAFKA_V_VALUE(start(value), value.value_or("").size()), RD_KAFKA_V_END);
      if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return Ok();
      // An earlier record has failed the transaction, and only its end tells why.
      if (code == RD_KAFKA_RESP_ERR__STATE) DBE_TRY(Outcome(rd_kafka_commit_transaction(producer_.get(), 0)));
      if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL) return Refused("Kafka: {}", rd_kafka_err2str(code));
      rd_kafka_poll(producer_.get(), kPollMs);
    }
    return Unavailable("Kafka takes no records");
  }

  const Settings settings_;
  const std::string prefix_;
  const std::string state_topic_;
  const Envelopes envelopes_;
  Handle producer_{nullptr, &rd_kafka_destroy};
  bool open_ = false;
  std::optional<Position> position_;
  DataSetStates datasets_;
  std::map<std::string, std::string> topics_;  // By data set.
  JsonLines key_;
  JsonLines value_;
};

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenKafkaStore(const std::string& url, const std::string& source) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(url.substr(url.find("//") + 2), absl::MaxSplits('?', 1));
  Settings settings = {{"bootstrap.servers", parts.first}, {"log_level", "0"}, {"prefix", source}};
  for (const absl::string_view item : absl::StrSplit(parts.second, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> setting = absl::StrSplit(item, absl::MaxSplits('=', 1));
    settings[setting.first] = setting.second;
  }
  if (parts.first.empty()) return Invalid("--to: expected kafka://HOST:PORT[,HOST:PORT...]");
  const std::string prefix = settings.extract("prefix").mapped();
  return std::make_unique<KafkaStore>(std::move(settings), prefix);
}

}  // namespace dbe
