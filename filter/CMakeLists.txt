dbe_folder(filter USES dbe_audit PkgConfig::RE2 ${PG_QUERY})
