package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed java flink
var javaSources embed.FS

var (
	javaTools = []string{"java", "javac", "mvn"}
	errNoJava = errors.New("needs java, javac and mvn")
)

// A javaProgram is one of the directories of Java sources, compiled.
type javaProgram struct {
	dir, classpath string
	version        string // of its main jar, and of Java
}

// buildJava fetches the jars of a directory of sources into Maven's own cache, and compiles it into dir.
func buildJava(ctx context.Context, sources, mainJar, dir string) (*javaProgram, error) {
	for _, tool := range javaTools {
		if _, err := exec.LookPath(tool); err != nil {
			return nil, errNoJava
		}
	}
	files, err := fs.Sub(javaSources, sources)
	if err != nil {
		return nil, err
	}
	classes := filepath.Join(dir, "java")
	if err := os.CopyFS(classes, files); err != nil {
		return nil, err
	}
	list := filepath.Join(dir, "classpath")
	if _, err := output(ctx, "mvn", "-B", "-q", "-f", classes, "dependency:build-classpath", "-Dmdep.outputFile="+list); err != nil {
		return nil, err
	}
	jars, err := os.ReadFile(list)
	if err != nil {
		return nil, err
	}
	p := &javaProgram{dir: dir, classpath: classes + string(os.PathListSeparator) + string(jars)}
	if err := p.compile(ctx, files, classes); err != nil {
		return nil, err
	}
	java, err := output(ctx, "java", "--version")
	if err != nil {
		return nil, err
	}
	java, _, _ = strings.Cut(java, "\n")
	release := regexp.MustCompile(mainJar + `-([\d.]+)\.jar`).FindSubmatch(jars)
	if release == nil {
		return nil, fmt.Errorf("mvn listed no %s jar", mainJar)
	}
	p.version = fmt.Sprintf("%s, on %s", release[1], java)
	return p, nil
}

func (p *javaProgram) compile(ctx context.Context, files fs.FS, classes string) error {
	names, err := fs.Glob(files, "*.java")
	if err != nil {
		return err
	}
	args := []string{"-proc:none", "-cp", p.classpath}
	for _, name := range names {
		args = append(args, filepath.Join(classes, name))
	}
	_, err = output(ctx, "javac", args...)
	return err
}

// startJVM gives the JVM a temporary directory of ours, since one that is killed leaves
// its native libraries there.
func (p *javaProgram) startJVM(ctx context.Context, flags ...string) (*child, error) {
	flags = append(flags, "-XX:-UsePerfData", "-Djava.io.tmpdir="+p.dir,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", p.classpath, "Main")
	return startChild(command(ctx, "java", flags...))
}

func output(ctx context.Context, name string, args ...string) (string, error) {
	out, err := command(ctx, name, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return string(out), nil
}
