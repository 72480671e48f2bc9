dbe_folder(rpc USES dbe_config ${GRPC_REFLECTION} PkgConfig::GRPC)
