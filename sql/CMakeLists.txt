dbe_folder(sql USES dbe_platform SQLite3::SQLite3 PostgreSQL::PostgreSQL)
