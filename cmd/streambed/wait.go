package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
)

const (
	retryEvery = 25 * time.Millisecond
	// sayWaitingAfter is how long a program may be silent before the command says that it waits.
	sayWaitingAfter = 2 * time.Second
	// completionTimeout is how long a shell's completion waits for a program.
	completionTimeout = time.Second
	// lastCallTimeout is how long an interrupted command waits for a program to commit its last work.
	lastCallTimeout = 3 * time.Second
)

// retryFor is how long a command waits for another to end, or for a program to start. Tests shorten it.
var retryFor = 2 * time.Second

var errNobodyListens = errors.New("no program listens")

func retryWhileNobodyListens(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(retryFor)
	for {
		if err := try(); !errors.Is(err, errNobodyListens) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryEvery):
		}
	}
}

func (c *cli) dialOnce(ctx context.Context, dir string) (*admin.Service, error) {
	defer c.sayIfSlow(dir)()
	service, err := admin.Dial(ctx, dir)
	if errors.Is(err, streambed.ErrNotFound) {
		return nil, errNobodyListens
	}
	return service, err
}

// sayIfSlow says that the command is waiting, unless stop is called soon.
func (c *cli) sayIfSlow(dir string) (stop func()) {
	said := make(chan struct{})
	timer := time.AfterFunc(sayWaitingAfter, func() {
		defer close(said)
		c.say("Waiting for the program that has %s open, which does not answer. It may be stopped.", dir)
	})
	return func() {
		if !timer.Stop() {
			<-said
		}
	}
}

// watchProgram tells the user whenever the program stops answering, until stop is called.
// It pings, since the command's own calls may take long for good reasons.
func (c *cli) watchProgram(ctx context.Context, service *admin.Service) (stop func()) {
	return inBackground(ctx, func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(sayWaitingAfter):
			}
			answered := c.sayIfSlow(conn(service).Dir())
			_ = conn(service).Ping(ctx) // the command's own calls report a program that is gone
			answered()
		}
	})
}

// inBackground runs work on a goroutine. Calling stop ends its context, and waits for it.
func inBackground(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var working sync.WaitGroup
	working.Go(func() { work(ctx) })
	return func() {
		cancel()
		working.Wait()
	}
}

// pastInterruption returns a context for the calls that an interrupted command still makes.
// It ends some time after ctx if they go to another process, which may have stalled.
func pastInterruption(ctx context.Context, service *admin.Service) context.Context {
	if !isHeld(service) {
		return context.WithoutCancel(ctx)
	}
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(lastCallTimeout, cancel) })
	return later
}
