dbe_folder(client USES dbe_host PkgConfig::RDKAFKA PROGRAM dbclient)
