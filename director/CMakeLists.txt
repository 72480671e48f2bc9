dbe_folder(director USES dbe_enterprise PROGRAM dbdirector)
