dbe_folder(config USES dbe_cache dbe_records)
