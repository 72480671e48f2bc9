dbe_folder(sql USES dbe_platform SQLite::SQLite3 PostgreSQL::PostgreSQL)
