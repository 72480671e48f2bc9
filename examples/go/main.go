// Prints all of a source's audit that is kept. Usage: DBENTERPRISE_KEY=... ./run.sh HOST:PORT SOURCE
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	pb "example/pb"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	connection := must(grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer connection.Close()
	client, source := pb.NewReplicationClient(connection), os.Args[2]
	ctx := metadata.AppendToOutgoingContext(context.Background(), "authorization", "Bearer "+os.Getenv("DBENTERPRISE_KEY"))

	now := must(client.Barrier(ctx, &pb.SourceRequest{Source: source}))
	start := &pb.FollowRequest_Origin_{Origin: pb.FollowRequest_ORIGIN_EARLIEST}
	stream := must(client.Follow(ctx, &pb.FollowRequest{Source: source, Start: start, Until: now.Location}))
	for {
		delivery, err := stream.Recv()
		if err == io.EOF {
			return
		}
		for _, update := range must(delivery, err).Updates {
			fmt.Println(update.Type, update.Dataset, update.After["id"].GetInteger())
		}
	}
}
