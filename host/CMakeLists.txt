dbe_folder(host USES dbe_cli PROGRAM dbserver)
