package main

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/streambed/streambed/bench/nexmark"
)

// startFlink starts a JVM that holds a whole cluster. Its compilers' threads are told to
// stay, so that their time can be left out.
func startFlink(ctx context.Context, p *javaProgram) (*child, error) {
	return p.startJVM(ctx, "-Xms4g", "-Xmx4g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch",
		"-XX:-UseDynamicNumberOfCompilerThreads", "-Djava.net.preferIPv4Stack=true", "-Duser.timezone=UTC")
}

// writeEvents writes a file for each of the workload's topics, with the columns of flink/tables.sql.
func writeEvents(dir string, w nexmark.Workload) (err error) {
	var people, auctions, bids, sideInput eventFile
	for name, f := range map[string]*eventFile{"people": &people, "auctions": &auctions, "bids": &bids, "side-input": &sideInput} {
		if f.file, err = os.Create(filepath.Join(dir, name)); err != nil {
			return err
		}
		defer closing(f, &err)
	}
	const sideInputRows = 10_000
	for key := range int64(sideInputRows) {
		sideInput.number(key).text(strconv.FormatInt(key, 10)).endRow()
	}
	for event := range w.All() {
		switch p, a, b := event.Person, event.Auction, event.Bid; {
		case p != nil:
			people.number(p.ID).text(p.Name, p.EmailAddress, p.CreditCard, p.City, p.State).time(p.DateTime).text(p.Extra).endRow()
		case a != nil:
			auctions.number(a.ID).text(a.ItemName, a.Description).number(a.InitialBid, a.Reserve).time(a.DateTime).time(a.Expires)
			auctions.number(a.Seller, a.Category).text(a.Extra).endRow()
		default:
			bids.number(b.Auction, b.Bidder, b.Price).text(b.Channel, b.URL).time(b.DateTime).text(b.Extra).endRow()
		}
	}
	return nil
}

// An eventFile is a series of blocks, each of which begins with its length and its number of rows, in 4 bytes each.
// A number or a time takes 8 bytes, and a text follows its length in 2. All are big-endian.
type eventFile struct {
	file  *os.File
	block []byte
	rows  uint32
	err   error
}

func (f *eventFile) number(numbers ...int64) *eventFile {
	for _, n := range numbers {
		f.block = binary.BigEndian.AppendUint64(f.block, uint64(n))
	}
	return f
}

func (f *eventFile) time(t time.Time) *eventFile { return f.number(t.UnixMilli()) }

func (f *eventFile) text(texts ...string) *eventFile {
	for _, s := range texts {
		f.block = binary.BigEndian.AppendUint16(f.block, uint16(len(s)))
		f.block = append(f.block, s...)
	}
	return f
}

func (f *eventFile) endRow() {
	const blockBytes = 256 << 10
	f.rows++
	if len(f.block) >= blockBytes {
		f.endBlock()
	}
}

func (f *eventFile) endBlock() {
	if f.rows > 0 && f.err == nil {
		header := binary.BigEndian.AppendUint32(nil, uint32(len(f.block)))
		header = binary.BigEndian.AppendUint32(header, f.rows)
		_, f.err = f.file.Write(append(header, f.block...))
	}
	f.block = f.block[:0]
	f.rows = 0
}

// Close returns the first error of any write.
func (f *eventFile) Close() error {
	f.endBlock()
	return errors.Join(f.err, f.file.Close())
}
