dbe_folder(host USES dbe_transfer PROGRAM dbserver)
