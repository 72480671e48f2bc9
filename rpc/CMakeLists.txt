dbe_folder(rpc USES dbe_config PkgConfig::OPENSSL ${GRPC_REFLECTION})
