package main

import (
	"context"
	"net"
	"strings"
)

// Tasks that only Java has.
const (
	taskServe task = "serve" // be the broker
	taskClear task = "clear" // delete every topic
)

// A cluster is the Kafka broker that all rows share, and the means to start its clients.
type cluster struct {
	*javaProgram
	address string
	broker  *child
}

// startCluster fetches the jars into Maven's own cache, compiles the programs into dir
// and starts the broker there.
func startCluster(ctx context.Context, dir string) (*cluster, error) {
	program, err := buildJava(ctx, "java", "kafka-clients", dir)
	if err != nil {
		return nil, err
	}
	k := &cluster{javaProgram: program}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	// The heap and collector are those of Kafka's start script.
	if k.broker, err = k.startJVM(ctx, "-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35"); err != nil {
		return nil, err
	}
	k.address = addresses[0]
	_, err = k.broker.do(job{Task: taskServe, Dir: dir, Broker: strings.Join(addresses, ",")})
	return k, err
}

func (k *cluster) startClient(ctx context.Context) (*child, error) {
	return k.startJVM(ctx, "-Xms1g", "-Xmx3g", "-XX:+UseParallelGC")
}

// clear gives back the disk space of a row's topics.
func (k *cluster) clear(ctx context.Context) error {
	c, err := k.startClient(ctx)
	if err != nil {
		return err
	}
	defer c.kill()
	_, err = c.do(job{Task: taskClear, Broker: k.address})
	return err
}

// freeAddresses returns n different loopback addresses that nothing listens on.
func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		l, listenErr := net.Listen("tcp", "127.0.0.1:0")
		if listenErr != nil {
			return nil, listenErr
		}
		defer closing(l, &err)
		addresses = append(addresses, l.Addr().String())
	}
	return addresses, nil
}
