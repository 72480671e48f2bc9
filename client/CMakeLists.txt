dbe_folder(client USES dbe_cli PROGRAM dbclient)
