package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
)

const (
	// folderName begins with a dot, so the store takes no notice of it.
	folderName = ".admin"
	socketName = "socket"
	// formatFile is in every database, and belongs to the database's owner.
	formatFile = "STREAMBED"
	// maxAddressBytes is the longest path of a socket that every system takes.
	maxAddressBytes = 103
)

var errNoListener = errors.New("nothing listens on the socket")

func isNoListener(err error) bool {
	return errors.Is(err, errNoListener) || errors.Is(err, fs.ErrNotExist) || isRefused(err)
}

// A socket is a listener in the private folder of a database's directory.
type socket struct {
	listener    *net.UnixListener
	dir, folder *os.Root
}

// listenSocket makes the folder and the socket. It borrows dir until the socket is closed.
func listenSocket(dir *os.Root) (*socket, error) {
	// The caller has locked the directory, so whatever has the folder's name is stale.
	// RemoveAll removes a link, and does not follow it.
	if err := dir.RemoveAll(folderName); err != nil {
		return nil, err
	}
	if err := dir.Mkdir(folderName, 0o700); err != nil {
		return nil, err
	}
	giveToOwner(dir, folderName)
	folder, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	s := &socket{dir: dir, folder: folder}
	err = withAddress(folder, func(address string) (err error) {
		s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
		return err
	})
	if err != nil {
		return nil, errors.Join(err, s.remove())
	}
	s.listener.SetUnlinkOnClose(false) // the address may lead elsewhere by then
	giveToOwner(dir, filepath.Join(folderName, socketName))
	return s, nil
}

func (s *socket) close() error {
	_ = s.listener.Close() // it is closed already if accepting has failed
	return s.remove()
}

// remove leaves what it cannot remove, as on a failed disk. The next listener replaces that.
func (s *socket) remove() error {
	_ = s.folder.Remove(socketName)
	err := s.folder.Close()
	_ = s.dir.Remove(folderName)
	return err
}

func dialSocket(ctx context.Context, path string) (conn net.Conn, _ error) {
	dir, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }() // it was only read
	folder, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	err = withAddress(folder, func(address string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	return conn, err
}

// openFolder opens the socket's folder, unless someone but the database's owner could enter it.
func openFolder(dir *os.Root) (*os.Root, error) {
	info, err := dir.Lstat(folderName)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir.Name(), folderName)
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is a link or a file, where the socket needs a folder; restart the program", path)
	}
	if err := checkPrivate(dir, info); err != nil {
		return nil, fmt.Errorf("%s %w; put that right, or restart the program", path, err)
	}
	folder, err := dir.OpenRoot(folderName)
	if err != nil {
		return nil, err
	}
	if opened, err := folder.Stat("."); err != nil || !os.SameFile(info, opened) {
		return nil, errors.Join(fmt.Errorf("%s was replaced while it was being opened; try again", path), folder.Close())
	}
	return folder, nil
}

// withAddress calls use with a path of the socket that is short enough to be an address.
func withAddress(folder *os.Root, use func(address string) error) error {
	if runtime.GOOS == "linux" {
		// A descriptor names the very folder that was checked, however long its path is.
		handle, err := folder.Open(".")
		if err != nil {
			return err
		}
		defer func() { _ = handle.Close() }() // it was only read
		alias := "/proc/self/fd/" + strconv.Itoa(int(handle.Fd()))
		if _, err := os.Stat(alias); err == nil {
			return withoutAddress(use(filepath.Join(alias, socketName)))
		}
	}
	return withAddressByName(folder.Name(), use)
}

// withAddressByName reaches a folder with a long path through a link. Only the link lies in
// temporary space, in a private folder, and only while use runs.
func withAddressByName(folder string, use func(address string) error) error {
	if address := filepath.Join(folder, socketName); len(address) <= maxAddressBytes {
		return withoutAddress(use(address))
	}
	private, err := os.MkdirTemp("", "streambed")
	if err != nil {
		return fmt.Errorf("%s is too long for a socket, and no shorter link to it can be made: %v", folder, err)
	}
	defer func() { _ = os.RemoveAll(private) }() // it removes the link, and does not follow it
	alias := filepath.Join(private, "to")
	if err := os.Symlink(folder, alias); err != nil {
		return fmt.Errorf("%s is too long for a socket, and no shorter link to it can be made: %v", folder, err)
	}
	return withoutAddress(use(filepath.Join(alias, socketName)))
}

// withoutAddress takes the address out of an error, since it may be an alias that means nothing to the user.
func withoutAddress(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err
	}
	return err
}
