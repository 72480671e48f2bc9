dbe_folder(platform USES absl::statusor absl::strings absl::time absl::flat_hash_map absl::flat_hash_set
  Boost::filesystem PkgConfig::OPENSSL spdlog::spdlog Threads::Threads)
