dbe_folder(enumdisk USES dbe_cli PROGRAM enumdisk)
