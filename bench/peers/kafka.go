package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed java/*.java java/pom.xml
var javaSources embed.FS

// Tasks that only Java has.
const (
	taskServe task = "serve" // be the broker
	taskClear task = "clear" // delete every topic
)

var errNoJava = errors.New("needs java, javac and mvn")

// A cluster is the Kafka broker that all rows share, and the means to start its clients.
type cluster struct {
	dir, classpath   string
	version, address string
	broker           *child
}

// startCluster fetches the jars into Maven's own cache, compiles the programs into dir
// and starts the broker there.
func startCluster(ctx context.Context, dir string) (*cluster, error) {
	for _, tool := range []string{"java", "javac", "mvn"} {
		if _, err := exec.LookPath(tool); err != nil {
			return nil, errNoJava
		}
	}
	k := &cluster{dir: dir}
	if err := k.build(ctx); err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	// The heap and collector are those of Kafka's start script.
	if k.broker, err = k.startJVM(ctx, "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35"); err != nil {
		return nil, err
	}
	k.address = addresses[0]
	_, err = k.broker.do(job{Task: taskServe, Dir: dir, Broker: strings.Join(addresses, ",")})
	return k, err
}

func (k *cluster) build(ctx context.Context) error {
	if err := os.CopyFS(k.dir, javaSources); err != nil {
		return err
	}
	sources := filepath.Join(k.dir, "java")
	list := filepath.Join(k.dir, "classpath")
	if _, err := output(ctx, "mvn", "-B", "-q", "-f", sources, "dependency:build-classpath", "-Dmdep.outputFile="+list); err != nil {
		return err
	}
	jars, err := os.ReadFile(list)
	if err != nil {
		return err
	}
	k.classpath = sources + string(os.PathListSeparator) + string(jars)
	if _, err := output(ctx, "javac", "-proc:none", "-cp", k.classpath, filepath.Join(sources, "Main.java")); err != nil {
		return err
	}
	java, err := output(ctx, "java", "--version")
	if err != nil {
		return err
	}
	java, _, _ = strings.Cut(java, "\n")
	release := regexp.MustCompile(`kafka-clients-([\d.]+)\.jar`).FindSubmatch(jars)
	if release == nil {
		return errors.New("mvn listed no kafka-clients jar")
	}
	k.version = fmt.Sprintf("%s, on %s", release[1], java)
	return nil
}

func (k *cluster) startClient(ctx context.Context) (*child, error) {
	return k.startJVM(ctx, "-Xmx3g", "-XX:+UseParallelGC")
}

// startJVM gives the JVM a temporary directory of ours, since one that is killed leaves
// its native libraries there.
func (k *cluster) startJVM(ctx context.Context, flags ...string) (*child, error) {
	flags = append(flags, "-Xms1g", "-XX:-UsePerfData", "-Djava.io.tmpdir="+k.dir,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", k.classpath, "Main")
	return startChild(command(ctx, "java", flags...))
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

func output(ctx context.Context, name string, args ...string) (string, error) {
	out, err := command(ctx, name, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return string(out), nil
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
