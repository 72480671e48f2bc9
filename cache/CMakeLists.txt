dbe_folder(cache USES dbe_audit)
