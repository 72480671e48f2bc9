dbe_folder(filter USES dbe_audit PkgConfig::RE2 PkgConfig::OPENSSL ${PG_QUERY})
