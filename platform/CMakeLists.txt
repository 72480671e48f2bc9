dbe_folder(platform USES absl::statusor absl::strings absl::time absl::flat_hash_map absl::flat_hash_set
  Boost::filesystem spdlog::spdlog Threads::Threads)
