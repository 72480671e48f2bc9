// Direct disk: reading a host's audit files rather than having it send them.
#pragma once

#include "cache/trail_folder.h"
#include "config/config.h"
#include "rpc/source.h"

namespace dbe {

inline constexpr std::string_view kDirectTier = "direct disk";

// The host's audit folder, if this machine can read it and it has the identity that the host says.
std::optional<TrailFolder> DirectFolder(const UpstreamConfig& upstream, const SourceFacts& host);

// The host only says how far its files are durable. After any trouble with them, the frames come from it as usual.
// Unlike other feeds, it may wait for a call to the host.
FeedPtr FollowDirectly(Source& host, const TrailFolder& folder, const Position& from, Feed::Wake wake);

}  // namespace dbe
