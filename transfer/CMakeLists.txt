dbe_folder(transfer USES dbe_cli)
