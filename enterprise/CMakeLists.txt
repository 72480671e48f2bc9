dbe_folder(enterprise USES dbe_host PROGRAM dbenterprise)
