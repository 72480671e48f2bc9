#include "client/library/dbenterprise/client.h"

#include <absl/strings/str_split.h>

#include "audit/value_text.h"
#include "client/subscription.h"

namespace dbe {
namespace {

namespace api = dbenterprise;

api::Value ValueOf(const Cell& cell) {
  if (cell.tag == Tag::kNull) return {};
  if (cell.tag == Tag::kNotSent) return api::NotSent();
  if (cell.tag == Tag::kBoolean) return cell.word != 0;
  if (cell.tag == Tag::kInteger) return cell.word;
  if (IsFloat(cell.tag)) return cell.real();
  if (cell.tag == Tag::kText) return cell.bytes;
  if (cell.tag == Tag::kBytes) return api::Bytes{cell.bytes};
  if (cell.tag >= Tag::kLongDecimal) return api::Decimal{ToText(cell)};
  return api::Time{ToText(cell)};
}

class UpdateView final : public api::Update {
 public:
  UpdateView(const Batch& batch, const dbe::Update& update)
      : batch_(batch), update_(update), images_(batch.images[update.images]) {}

  Type type() const override { return static_cast<Type>(update_.type); }
  std::string_view dataset() const override { return images_.layout->dataset(); }
  std::string location() const override { return batch_.LocationOf(update_).ToString(); }
  size_t column_count() const override { return images_.layout->columns_size(); }
  std::string_view column_name(size_t column) const override {
    return images_.layout->columns().at(static_cast<int>(column)).name();
  }
  bool is_key(size_t column) const override { return IsKey(*images_.layout, static_cast<uint32_t>(column)); }
  api::Value before(size_t column) const override {
    return HasBefore(update_.type) ? ValueOf(images_.columns.at(column).At(update_.before_row())) : api::NotSent();
  }
  api::Value after(size_t column) const override {
    return HasAfter(update_.type) ? ValueOf(images_.columns.at(column).At(update_.after_row())) : api::NotSent();
  }

 private:
  const Batch& batch_;
  const dbe::Update& update_;
  const Images& images_;
};

class HandlerConsumer final : public Consumer {
 public:
  explicit HandlerConsumer(api::Handler& handler) : handler_(handler) {}

  Status Take(const Batch& batch, std::span<const Update> updates) override {
    for (const Update& update : updates) handler_.Take(UpdateView(batch, update));
    return Ok();
  }

  Status Commit(const Position& position) override {
    handler_.Commit(fmt::format("{}/{}/{}", position.identity.lineage, position.identity.filter, position.location));
    return Ok();
  }

 private:
  api::Handler& handler_;
};

StatusOr<Position> ParsePosition(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, '/');
  if (parts.size() != 3) return Invalid("a position is the text that Commit was given");
  DBE_ASSIGN(const Location location, Location::Parse(parts[2]));
  return Position{{parts[0], parts[1]}, location};
}

Status Read(const api::Options& options, const std::string& position, api::Handler& handler,
            const std::stop_token& stop) {
  RemoteAddress address = {.key = Secret(options.key, ".")};
  DBE_ASSIGN(address.endpoint, Endpoint::Parse(options.server));
  if (!options.ca.empty()) address.ca = options.ca;
  if (!options.certificate.empty()) address.identity = {options.certificate, options.certificate_key};
  Remote remote(std::move(address));
  Subscription subscription(remote,
                            {.source = options.source,
                             .reader = options.reader,
                             .once = options.once,
                             .patience = options.once ? kUsualRetryPatience : absl::InfiniteDuration()},
                            stop);
  HandlerConsumer consumer(handler);
  DBE_TRY(subscription.Begin());
  DBE_ASSIGN(const Position from, position.empty() ? subscription.Clone(consumer) : ParsePosition(position));
  return subscription.Follow(from, consumer);
}

}  // namespace
}  // namespace dbe

void dbenterprise::Follow(const Options& options, const std::string& position, Handler& handler,
                          const std::stop_token& stop) {
  const dbe::Status status = dbe::Read(options, position, handler, stop);
  if (!status.ok() && !stop.stop_requested()) throw Error(static_cast<int>(status.code()), dbe::Message(status));
}
