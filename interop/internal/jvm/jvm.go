//go:build linux

package jvm

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
)

//go:embed pom.xml
var kafkaPOM string

// Start runs the class main until the test ends. It is one of Kafka's, or else source has
// its text. The JVM is set to start quickly. What Kafka logs is shown if the test fails.
func Start(t testing.TB, source, main string, args ...string) *child.Process {
	t.Helper()
	return StartWith(t, kafkaPOM, source, main, args...)
}

// StartWith is Start with the jars that the text of another pom.xml names, in place of Kafka's.
func StartWith(t testing.TB, pom, source, main string, args ...string) *child.Process {
	t.Helper()
	classPath := prepareWith(t, pom, source, main)
	scratch := t.TempDir()
	logFile := filepath.Join(scratch, "log")
	t.Cleanup(func() {
		if logged, _ := os.ReadFile(logFile); t.Failed() && len(logged) > 0 {
			t.Logf("%s logged:\n%s", main, child.Tail(string(logged)))
		}
	})
	return child.Start(t, "java", slices.Concat([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms128m", "-Xmx512m", "-XX:-UsePerfData",
		"-Djava.io.tmpdir=" + scratch, // a JVM that is killed leaves its native libraries there
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.logFile=" + logFile,
		"-cp", classPath, main,
	}, args)...)
}

func prepare(t testing.TB, source, main string) {
	t.Helper()
	prepareWith(t, kafkaPOM, source, main)
}

// prepareWith returns the class path, after making what the cache lacks.
func prepareWith(t testing.TB, pom, source, main string) string {
	t.Helper()
	for _, program := range []string{"java", "javac", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("%s is not on PATH; run interop/install.sh", program)
		}
	}
	cache, err := os.UserCacheDir()
	expect.OK(t, err)
	dir := filepath.Join(cache, "streambed", "jvm-"+digest(pom))
	expect.OK(t, os.MkdirAll(dir, 0o755))
	lock, err := os.Create(filepath.Join(dir, "lock")) // packages are tested at the same time
	expect.OK(t, err)
	defer func() { expect.OK(t, lock.Close()) }()
	expect.OK(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	jars := resolve(t, pom, dir)
	if source == "" {
		return jars
	}
	classes := filepath.Join(dir, main+"-"+digest(source))
	if missing(classes) {
		draft := classes + ".draft"
		file := filepath.Join(dir, main+".java")
		expect.OK(t, os.WriteFile(file, []byte(source), 0o644))
		run(t, "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "--release", "17", "-cp", jars, "-d", draft, file)
		expect.OK(t, os.Rename(draft, classes))
	}
	return classes + ":" + jars
}

// resolve asks Maven only if there is no list yet, or Maven's own cache was emptied since.
func resolve(t testing.TB, pom, dir string) string {
	t.Helper()
	list := filepath.Join(dir, "classpath")
	jars, err := os.ReadFile(list)
	if err != nil || slices.ContainsFunc(strings.Split(string(jars), ":"), missing) {
		expect.OK(t, os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o644))
		run(t, "mvn", "-B", "-q", "-f", dir, "dependency:build-classpath", "-Dmdep.outputFile="+list)
		jars, err = os.ReadFile(list)
		expect.OK(t, err)
	}
	return string(jars)
}

func run(t testing.TB, name string, args ...string) {
	t.Helper()
	if said, err := child.Command(name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, said)
	}
}

func digest(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

func missing(path string) bool {
	_, err := os.Stat(path)
	return err != nil
}
