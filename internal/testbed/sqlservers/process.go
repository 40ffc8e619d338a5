package sqlservers

import (
	"os/exec"
	"strconv"
	"syscall"

	"github.com/fencepost/fencepost/internal/testbed/child"
)

// watchdog waits on its input, which only this process holds open. The end
// of the input means that this process has died.
// Unlike a parent-death signal, this works beyond Linux and removes the data.
const watchdog = `
trap '' INT TERM HUP QUIT PIPE
read -r nothing
kill "-$1" "$2"
for i in 1 2 3 4 5; do kill -0 "$2" && sleep 1; done
rm -rf "$3"
`

// A process is a server and the watchdog that ends it if we cannot.
type process struct {
	*child.Process
	crash     syscall.Signal
	dismissed chan struct{}
}

func startProcess(cmd *exec.Cmd, crash syscall.Signal, dir string) (*process, error) {
	server, err := child.Start(cmd)
	if err != nil {
		return nil, err
	}
	cmd = exec.Command("/bin/sh", "-c", watchdog, "watchdog", strconv.Itoa(int(crash)), strconv.Itoa(server.Pid()), dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{} // it must outlive this process
	dog, err := child.Start(cmd)
	p := &process{Process: server, crash: crash, dismissed: make(chan struct{})}
	go func() {
		defer close(p.dismissed)
		<-server.Exited()
		if server.Kill(); dog != nil {
			// The process id may now be reused, so the watchdog must not outlive it.
			dog.Kill()
		}
	}()
	if err != nil {
		p.end()
		return nil, err
	}
	return p, nil
}

func (p *process) end() {
	_ = p.Signal(p.crash) // fails only if it has exited already
	<-p.dismissed
}
