// One end of a copy: a file or folder, on this machine or in a host's share.
#pragma once

#include <absl/functional/function_ref.h>

#include <functional>
#include <span>
#include <vector>

#include "dbenterprise/v1/transfer.pb.h"
#include "platform/status.h"

namespace dbe {

namespace pb = ::dbenterprise::v1;

using TakePieces = absl::FunctionRef<Status(pb::Pieces&)>;

// Files are made durable a batch at a time, and each stays open until then.
inline constexpr size_t kMostBatchFiles = 2000;

class FileEnd {
 public:
  virtual ~FileEnd() = default;

  // As List in transfer.proto. A file that has partly arrived is listed with `resume_at` under the name that it awaits.
  virtual StatusOr<std::vector<pb::Entry>> List(bool deep) = 0;
  virtual Status Send(std::span<const pb::Entry> entries, TakePieces take) = 0;
  // `send` is to pass it the pieces. Each file replaces its namesake only when it is whole, checked and durable.
  // kAborted means that a file has changed, or what had arrived of it earlier has; another attempt starts it anew.
  virtual Status Receive(absl::FunctionRef<Status(TakePieces)> send) = 0;
};

}  // namespace dbe
