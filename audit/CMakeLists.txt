dbe_folder(audit USES dbe_proto dbe_sql PkgConfig::ZSTD)
